//! The adapter on real burn backends. One binary, because each takes seconds to link.

mod capture;
mod example;
mod learner;
mod probe;
mod size;

use burn::tensor::{Device, DeviceKind, DeviceType};

/// The default wgpu device. Without one the calling test is skipped.
fn wgpu_device() -> Option<Device> {
    if !Device::enumerate(DeviceType::Wgpu).is_empty() {
        return Some(Device::wgpu(DeviceKind::DefaultDevice));
    }
    test_support::skip("wgpu finds no device; mesa-vulkan-drivers has one that needs no GPU");
    None
}
