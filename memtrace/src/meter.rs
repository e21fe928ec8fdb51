//! The meters, which know nothing of scopes, events or layers.

pub(crate) mod call_stacks;
pub(crate) mod device;
#[cfg(target_os = "macos")]
mod footprint;
pub(crate) mod high_water;
mod holdings;
pub(crate) mod host;
pub(crate) mod limits;
pub(crate) mod loaded;
mod malloc;
mod modules;
mod peaks;
pub(crate) mod present;
pub(crate) mod process;
pub(crate) mod refusals;
pub(crate) mod space;
mod status;
