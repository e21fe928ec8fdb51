//! Reads a CUDA device through libtorch.

use memtrace::{Probe, ProbeError, Reading};
use tch::{Device, Kind, TchError, Tensor};

use crate::cuda;

/// Gives every scope the memory that libtorch has allocated and reserved on one CUDA device, with
/// an exact peak, and makes its time cover the work queued there. Pass it to [`memtrace::register_probe`].
///
/// The figures are those of `torch.cuda.memory_allocated()`, `memory_reserved()` and
/// `max_memory_allocated()`, and take the place of memtrace's own reading of that card. Scopes
/// reset libtorch's peak, so other code in the process cannot rely on it.
#[derive(Clone, Debug)]
pub struct TchProbe {
    device: i8,
    name: String,
}

impl TchProbe {
    /// A probe for `Device::Cuda(ordinal)`, named `cuda:N`. It has libtorch open the device, as the
    /// first tensor there would.
    ///
    /// # Errors
    ///
    /// When libtorch was built or linked without CUDA, or has no such device.
    pub fn cuda(ordinal: usize) -> Result<Self, TchError> {
        let device = i8::try_from(ordinal).map_err(|_| {
            TchError::Torch(format!("there is no cuda:{ordinal}: libtorch counts to {}", i8::MAX))
        })?;
        // libtorch starts its allocator at the first tensor. If that fails, so does the reading.
        drop(Tensor::f_empty([0], (Kind::Uint8, Device::Cuda(ordinal))));
        cuda::read(device)?;
        Ok(Self { device, name: format!("cuda:{ordinal}") })
    }
}

impl Probe for TchProbe {
    fn name(&self) -> &str {
        &self.name
    }

    fn read(&self) -> Result<Reading, ProbeError> {
        let bytes = cuda::read(self.device)?;
        Ok(Reading::new(bytes.allocated).with_reserved(bytes.reserved).with_peak(bytes.peak))
    }

    fn sync(&self) -> Result<bool, ProbeError> {
        Ok(cuda::synchronize(self.device)?)
    }

    fn reset_peak(&self) -> Result<(), ProbeError> {
        Ok(cuda::reset_peak(self.device)?)
    }
}
