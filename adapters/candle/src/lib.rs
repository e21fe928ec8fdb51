//! [memtrace] for [candle](candle_core): the size of a model, and opening a listed device.
//!
//! On the CPU candle's tensors are on the heap, and on CUDA they come from the memory pool that
//! memtrace reads, so scopes need nothing from this crate. On Metal they need its `MetalProbe`.
//!
//! ```
//! use candle_core::DType;
//! use candle_nn::{VarBuilder, VarMap};
//!
//! let chosen: memtrace::DeviceInfo = "cpu".parse()?; // or "cuda:1"
//! let device = memtrace_candle::device(&chosen)?;
//!
//! let variables = VarMap::new();
//! candle_nn::linear(784, 10, VarBuilder::from_varmap(&variables, DType::F32, &device))?;
//! let size = memtrace_candle::var_map_size("Classifier", &variables);
//! assert_eq!((size.parameters(), size.bytes()), (7850, Some(31_400)));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod coverage;
#[cfg(feature = "metal")]
mod metal;
mod size;

use candle_core::Device;
use memtrace::DeviceInfo;

#[cfg(feature = "metal")]
pub use metal::MetalProbe;
pub use size::{Weight, model_size, var_map_size};

/// Opens one of [`memtrace::devices`] in candle.
///
/// # Errors
///
/// For a GPU, when candle was built without its `cuda` feature or cannot open the device.
pub fn device(info: &DeviceInfo) -> candle_core::Result<Device> {
    info.ordinal().map_or(Ok(Device::Cpu), Device::new_cuda)
}
