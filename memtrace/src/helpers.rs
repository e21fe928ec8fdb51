//! The everyday helpers, on the same meters as the scopes.

mod device_info;
mod error;
mod log;
mod model_size;
mod monitor;
mod snapshot;

pub use self::device_info::{DeviceInfo, devices};
pub use self::error::InvalidArgument;
pub use self::log::log_gpu_memory;
pub use self::model_size::ModelSize;
pub use self::monitor::Monitor;
pub use self::snapshot::{DeviceSnapshot, Snapshot, SnapshotDiff};
