//! Device memory: CUDA's, and that of any registered probe.

mod beside;
mod card;
mod gpu;
mod history;
mod present;
mod probe;
mod process_figures;
mod registry;
mod sampler;
mod selection;
mod timing;
mod visit;
mod window;

pub(crate) use self::gpu::list as list_cuda;
pub(crate) use self::history::labels;
pub(crate) use self::present::{last_known_beside, levels_in_background, read_all};
pub use self::probe::{Probe, ProbeError, Reading};
pub use self::registry::register_probe;
pub(crate) use self::selection::Selection;
pub(crate) use self::timing::{DeviceTimer, Timed};
pub(crate) use self::window::DeviceWindow;
