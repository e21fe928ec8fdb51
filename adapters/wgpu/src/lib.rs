//! [memtrace] for [wgpu]: a device's memory in every scope, and its largest buffers at the peak.
//!
//! ```no_run
//! # fn example(device: &wgpu::Device) {
//! memtrace::register_probe(memtrace_wgpu::WgpuProbe::new("gpu:0", device).with_waiting());
//! # }
//! ```

use memtrace::{Probe, ProbeError, Reading};
use wgpu::{AllocatorReport, Device, PollType};

/// Gives every scope what wgpu's allocator has in use and reserved on one device. Pass it to
/// [`memtrace::register_probe`].
///
/// - wgpu has these figures on Vulkan and DirectX 12. Elsewhere they are absent, with one warning.
/// - It keeps no peak. A scope's is the highest reading while it was open, about one a millisecond,
///   and is labelled a lower bound.
/// - The peak lists the largest buffers and textures by their labels, unless the instance has
///   `InstanceFlags::DISCARD_HAL_LABELS`.
/// - A buffer that has been dropped is in use until the device has been polled.
/// - It keeps the device open.
#[derive(Clone, Debug)]
pub struct WgpuProbe {
    name: String,
    device: Device,
    waits: bool,
    total_bytes: Option<u64>,
}

impl WgpuProbe {
    /// A probe for `device`, whose reports have this name.
    pub fn new(name: impl Into<String>, device: &Device) -> Self {
        Self { name: name.into(), device: device.clone(), waits: false, total_bytes: None }
    }

    /// Has scopes wait for the work that was submitted, so that their time covers it.
    ///
    /// This is off by default because waiting polls the device, which runs the program's callbacks.
    #[must_use]
    pub fn with_waiting(self) -> Self {
        Self { waits: true, ..self }
    }

    /// States the device's capacity, which wgpu does not report. Without it percentages are absent.
    #[must_use]
    pub fn with_total(self, bytes: u64) -> Self {
        Self { total_bytes: Some(bytes), ..self }
    }

    /// What wgpu has taken from the driver, in use or not. `None` where it does not say.
    pub fn reserved_bytes(&self) -> Option<u64> {
        Some(self.report()?.total_reserved_bytes)
    }

    fn report(&self) -> Option<AllocatorReport> {
        self.device.generate_allocator_report()
    }
}

impl Probe for WgpuProbe {
    fn name(&self) -> &str {
        &self.name
    }

    fn read(&self) -> Result<Reading, ProbeError> {
        let report = self.report().ok_or("wgpu reports memory only on Vulkan and DirectX 12")?;
        let reading =
            Reading::new(report.total_allocated_bytes).with_reserved(report.total_reserved_bytes);
        Ok(self.total_bytes.map_or(reading, |total| reading.with_total(total)))
    }

    fn sync(&self) -> Result<bool, ProbeError> {
        if self.waits {
            self.device.poll(PollType::wait_indefinitely())?;
        }
        Ok(self.waits)
    }

    fn allows_sampling(&self) -> bool {
        true
    }

    fn buffers(&self) -> Vec<(String, u64)> {
        let blocks = self.report().into_iter().flat_map(|report| report.allocations);
        blocks.map(|block| (block.name, block.size)).collect()
    }
}
