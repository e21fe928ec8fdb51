//! What the macros say about a scope.

use tracing::Level;

use crate::model::budget::Budget;

/// A scope's options, as they were written.
#[derive(Debug)]
pub struct Spec {
    /// Empty if the name is only known at run time.
    pub name: &'static str,
    /// The level of its event.
    pub level: Level,
    /// The module that it is in.
    pub module: &'static str,
    /// The file that it is in.
    pub file: &'static str,
    /// Its line in that file.
    pub line: u32,
    /// The names in `fields(...)`.
    pub fields: &'static [&'static str],
    /// One call in this many reports.
    pub every: u64,
    /// Whether to wait for the device.
    pub sync: bool,
    /// Whether to measure only time and heap.
    pub fast: bool,
    /// The limits in `budget(...)`.
    pub budget: Budget,
}
