//! [memtrace] for [tch]: libtorch's tensors in every scope, and the size of a `VarStore`.
//!
//! libtorch has allocators of its own. On the CPU, [`track_cpu_tensors`] puts its tensors on Rust's
//! heap. On a CUDA device, a [`TchProbe`] reads its cache's books.
//!
//! ```
//! use tch::{Device, Kind, Tensor};
//!
//! #[global_allocator]
//! static ALLOC: memtrace::Allocator = memtrace::Allocator::system();
//!
//! fn main() -> Result<(), tch::TchError> {
//!     memtrace_tch::track_cpu_tensors();
//!     let device = Device::cuda_if_available();
//!     if let Device::Cuda(ordinal) = device {
//!         memtrace::register_probe(memtrace_tch::TchProbe::cuda(ordinal)?);
//!     }
//!
//!     let ones = || Tensor::ones([1024, 1024], (Kind::Float, device));
//!     let (_ones, report) = memtrace::measure("ones", ones);
//!     println!("{report}");
//!     Ok(())
//! }
//! ```

mod cpu;
mod cuda;
mod probe;
mod size;

pub use cpu::track_cpu_tensors;
pub use probe::TchProbe;
pub use size::var_store_size;
