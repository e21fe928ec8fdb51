//! What the macros say about a scope.

use tracing::Level;

use crate::base::env::{self, SyncLimit};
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
    pub sync: Waiting,
    /// Whether to measure only time and heap.
    pub fast: bool,
    /// The limits in `budget(...)`.
    pub budget: Budget,
}

impl Spec {
    /// Whether it is `fast`, has a fixed name, and has no other option that takes any work.
    #[inline]
    pub(crate) const fn is_plain(&self) -> bool {
        self.fast
            && !self.name.is_empty()
            && self.fields.is_empty()
            && self.every == 1
            && !self.budget.has_limits()
    }
}

/// The values of the `sync` option.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Waiting {
    /// `false`.
    Never,
    /// `true`: at entry and at exit.
    AtEdges,
    /// `deferred`: never, and the device's time follows once it is known.
    Deferred,
}

impl Waiting {
    /// What `MEMTRACE_SYNC` leaves of it.
    pub(crate) fn as_allowed(self) -> Self {
        match (self, env::sync_limit()) {
            (Self::Never, _) | (_, Some(SyncLimit::None)) => Self::Never,
            (_, Some(SyncLimit::Deferred)) => Self::Deferred,
            (asked, None) => asked,
        }
    }
}
