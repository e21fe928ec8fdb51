//! [memtrace] for [tch]: libtorch's tensors in every scope, and the size of a `VarStore`.
//!
//! libtorch has allocators of its own, so a driver sees a cache grow and never a tensor.
//! [`track_tensors`] gives each tensor an owner. On a CUDA device, a [`TchProbe`] also makes a scope's
//! time cover libtorch's queued work.
//!
//! ```
//! use tch::{Device, Kind, Tensor};
//!
//! memtrace_tch::track_tensors()?;
//! let device = Device::cuda_if_available();
//!
//! let ones = || Tensor::ones([1024, 1024], (Kind::Float, device));
//! let (_ones, report) = memtrace::measure("ones", ones);
//! assert_eq!(report.devices.last().unwrap().vram_delta_bytes, Some(4 << 20));
//! # Ok::<(), tch::TchError>(())
//! ```

mod cuda;
mod probe;
mod size;
mod tensors;

pub use probe::TchProbe;
pub use size::var_store_size;
pub use tensors::{track_cpu_tensors, track_tensors};
