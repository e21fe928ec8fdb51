//! NVIDIA's libraries, opened at run time. A build without the `driver` feature, or for another
//! system than Linux, never finds one.
//!
//! Programs use it through the `memtrace` crate, and nothing here is public API.

#![expect(clippy::missing_errors_doc, reason = "each error is the driver's own")]

pub mod api;
mod captures;
mod cupti;
pub mod driver;
pub mod events;
mod gate;
mod library;
pub mod listener;
pub mod loader;
pub mod nvml;
mod search;
pub mod types;
pub mod wait;

// What a caller of the driver needs, as the doctor is.
pub use self::api::*;
pub use self::listener::{Silence, pool_bytes, status};
pub use self::loader::load;
pub use self::nvml::Tenants;
pub use self::types::*;
