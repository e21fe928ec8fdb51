//! A library that knows memtrace by another name, has no `std` prelude, and re-exports memtrace.

#![no_std]

pub use monitor;

/// Adds one, in a scope and a nested one.
#[monitor::track_resources(crate = monitor, fields(number), budget(time = "1 h"))]
pub fn increment(number: u8) -> u8 {
    monitor::resource_scope!("add", { number + 1 })
}

/// Adds one, in a future.
#[monitor::track_resources(crate = crate::monitor)]
pub async fn increment_later(number: u8) -> u8 {
    core::future::ready(number + 1).await
}

/// Defines a tracked function in a crate that may not depend on memtrace at all.
#[macro_export]
macro_rules! define_tracked {
    ($name:ident) => {
        #[$crate::monitor::track_resources(crate = $crate::monitor)]
        fn $name() {}
    };
}
