//! NVIDIA's libraries, opened at run time. A build without the `cuda` feature, or for another
//! system than Linux, never finds one.

pub(crate) mod api;
pub(crate) mod driver;
pub(crate) mod library;
pub(crate) mod loader;
pub(crate) mod types;
