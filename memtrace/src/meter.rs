//! The meters, which know nothing of scopes, events or layers.

pub(crate) mod clock;
pub(crate) mod device;
pub(crate) mod heap;
mod peaks;
pub(crate) mod process;
pub(crate) mod system;
