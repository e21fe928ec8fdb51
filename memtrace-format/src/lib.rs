//! The data that memtrace's parts pass to one another: reports, records, and the lines of a
//! recording.
//!
//! Programs use it through the `memtrace` crate. Only what that re-exports is public API.
#![forbid(unsafe_code)]

pub mod budget;
pub mod call_stacks;
pub mod ending;
pub mod fields;
pub mod history;
pub mod holdings;
pub mod host;
mod line;
pub mod record;
pub mod report;
pub mod self_type;
pub mod series;
pub mod source;
pub mod space;
pub mod units;
pub mod wire;
