//! The adapter on real burn backends. One binary, because each takes seconds to link.

mod example;
mod probe;
mod size;

use burn::tensor::{Device, DeviceKind, DeviceType};

/// The default wgpu device. Without one the calling test is skipped, except in CI.
fn wgpu_device() -> Option<Device> {
    if !Device::enumerate(DeviceType::Wgpu).is_empty() {
        return Some(Device::wgpu(DeviceKind::DefaultDevice));
    }
    let reason = "wgpu finds no device; mesa-vulkan-drivers has one that needs no GPU";
    assert!(std::env::var_os("CI").is_none_or(|ci| ci != "true"), "{reason}");
    test_support::skip(reason);
    None
}
