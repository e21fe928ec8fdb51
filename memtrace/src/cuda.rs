//! NVIDIA's libraries, opened at run time. A build without the `cuda` feature, or for another
//! system than Linux, never finds one.

pub(crate) mod api;
mod captures;
mod cupti;
pub(crate) mod driver;
pub(crate) mod events;
mod gate;
mod library;
pub(crate) mod listener;
pub(crate) mod loader;
pub(crate) mod nvml;
mod search;
pub(crate) mod types;
pub(crate) mod wait;
