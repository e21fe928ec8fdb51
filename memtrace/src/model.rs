//! The data that the other modules pass to one another.

pub(crate) mod budget;
pub(crate) mod call_stacks;
pub(crate) mod ending;
pub(crate) mod error;
pub(crate) mod event_fields;
pub(crate) mod fields;
pub(crate) mod held;
pub(crate) mod holdings;
pub(crate) mod record;
pub(crate) mod report;
pub(crate) mod resource;
pub(crate) mod self_type;
pub(crate) mod source;
pub(crate) mod spec;
