//! What the macros say about a scope.

use tracing::Level;

pub use memtrace_core::base::env::Waiting;
use memtrace_format::budget::Budget;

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
    /// For a scope that has its function's name: the `type_name` of a type declared in that function.
    pub place: Option<fn() -> &'static str>,
    /// The line of an `#[instrument]` on the same function.
    pub instrumented_at: Option<u32>,
    /// The names in `fields(...)`.
    pub fields: &'static [&'static str],
    /// One call in this many reports.
    pub every: u64,
    /// Whether to wait for the device.
    pub sync: Waiting,
    /// Whether to measure only time and heap.
    pub fast: bool,
    /// Whether it is meant to keep what it allocates.
    pub retains: bool,
    /// The limits in `budget(...)`.
    pub budget: Budget,
}

impl Spec {
    /// A default scope with a name that is only known at run time, and no place in the source.
    pub(crate) const BLANK: Self = Self {
        name: "",
        level: Level::INFO,
        module: "",
        file: "",
        line: 0,
        place: None,
        instrumented_at: None,
        fields: &[],
        every: 1,
        sync: Waiting::AtEdges,
        fast: false,
        retains: false,
        budget: Budget::new(),
    };

    /// Whether it is `fast`, has a fixed name, and has no other option that takes any work.
    #[inline]
    pub(crate) const fn is_plain(&self) -> bool {
        self.fast
            && !self.name.is_empty()
            && self.fields.is_empty()
            && self.every == 1
            && !self.retains
            && self.instrumented_at.is_none()
            && !self.budget.has_limits()
    }
}
