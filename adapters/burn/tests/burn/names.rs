//! Probes are named without opening the device, so these need no hardware.

use burn::cubecl;
use burn::tensor::{Device, DeviceKind};
use memtrace::Probe;
use memtrace_burn::BurnProbe;
use test_support::isolated;

fn name(device: &Device) -> String {
    BurnProbe::new(device).name().to_owned()
}

#[test]
#[expect(clippy::default_trait_access, reason = "only the `cuda` backend exports the type")]
fn a_cuda_device_has_the_name_that_replaces_the_drivers_reading() {
    let mut device = cubecl::Device::Cuda(Default::default());
    if let cubecl::Device::Cuda(cuda) = &mut device {
        cuda.index = 12;
    }
    let device = Device::new(device);
    assert_eq!(name(&device), "cuda:12");
    assert_eq!(name(&device.autodiff()), "cuda:12");
}

#[test]
fn other_devices_are_numbered_and_keep_their_numbers() {
    isolated(|| {
        let [first, second] = [0, 1].map(|index| Device::wgpu(DeviceKind::DiscreteGpu(index)));
        let devices = [first.clone(), second, first.autodiff(), Device::flex()];
        assert_eq!(devices.each_ref().map(name), ["burn:0", "burn:1", "burn:0", "burn:2"]);
    });
}
