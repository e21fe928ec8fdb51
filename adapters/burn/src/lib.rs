//! [memtrace] for [burn]: a device's memory in every scope, and the size of a module.
//!
//! burn caches device memory, so a driver cannot tell what is in use. A [`BurnProbe`] asks burn.
//!
//! ```no_run
//! use burn::tensor::{Device, Tensor};
//! use memtrace_burn::BurnProbe;
//!
//! let device = Device::default();
//! memtrace::register_probe(BurnProbe::new(&device));
//!
//! let (_ones, report) = memtrace::measure("ones", || Tensor::<2>::ones([1024, 1024], &device));
//! println!("{report}");
//! ```
//!
//! With burn-train, call [`install_experiment_log`] too.

mod capture;
mod experiment_log;
mod probe;
mod size;

pub use experiment_log::install_experiment_log;
pub use probe::BurnProbe;
pub use size::model_size;
