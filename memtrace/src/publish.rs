//! Takes a record to the `tracing` event and to the sinks.

pub(crate) mod callsite;
pub(crate) mod event;
pub(crate) mod hook;
pub(crate) mod values;
