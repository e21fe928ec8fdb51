//! The CUDA driver, loaded at run time.

pub(crate) mod driver;
pub(crate) mod library;
