//! Reads a Metal device.

use candle_core::{Device, MetalDevice};
use memtrace::{Probe, ProbeError, Reading};

/// Gives every scope what Metal has allocated on a device, as a share of the working set that Apple
/// recommends, and makes its time cover the work that candle queued. Pass it to
/// [`memtrace::register_probe`].
///
/// candle keeps freed buffers for reuse, and Metal counts those as allocated. It keeps no peak, so a
/// scope's is sampled, and labelled a lower bound.
///
/// It is type-checked, and has never been run.
#[derive(Clone, Debug)]
pub struct MetalProbe(MetalDevice);

impl MetalProbe {
    /// A probe named `metal`.
    ///
    /// # Errors
    ///
    /// When the device is not Metal's.
    pub fn new(device: &Device) -> candle_core::Result<Self> {
        device.as_metal_device().cloned().map(Self)
    }
}

impl Probe for MetalProbe {
    fn name(&self) -> &'static str {
        "metal"
    }

    fn read(&self) -> Result<Reading, ProbeError> {
        let device = self.0.metal_device();
        let total = device.recommended_max_working_set_size() as u64;
        Ok(Reading::new(device.current_allocated_size() as u64).with_total(total))
    }

    fn sync(&self) -> Result<bool, ProbeError> {
        self.0.wait_until_completed()?;
        Ok(true)
    }

    fn allows_sampling(&self) -> bool {
        true
    }
}
