//! Device memory: CUDA's, and that of any registered probe.

mod gpu;
mod history;
mod probe;
mod registry;
mod sampler;
mod selection;
mod visit;
mod window;

pub(crate) use self::gpu::list as list_cuda;
pub use self::probe::{Probe, ProbeError, Reading};
pub use self::registry::register_probe;
pub(crate) use self::selection::{Selection, read_all};
pub(crate) use self::window::DeviceWindow;
