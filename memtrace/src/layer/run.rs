//! Tells one run from the next in a process that has several, as a test suite does.
//!
//! Ledgers are the whole process's. What they have seen of each owner is forgotten when a layer that
//! judges or records it is made while there is no other.

use memtrace_core::base::guard::Unmetered;
use memtrace_core::base::sync::Lock;
use memtrace_core::context::ledger;

static RUN: Lock<Run> = Lock::new(Run { layers: 0, summaries: 0 });

#[derive(Default)]
struct Run {
    layers: usize,
    /// How many there have been.
    summaries: usize,
}

/// A layer's part in the current run.
#[derive(Debug)]
pub(super) struct Part(());

impl Part {
    pub(super) fn new() -> Self {
        let (_unmetered, mut run) = (Unmetered::begin(), RUN.lock());
        if run.layers == 0 {
            ledger::begin_run();
            crate::meter::host::begin_run();
            run.summaries = 0;
        }
        run.layers += 1;
        Self(())
    }

    pub(super) fn of_a_summary() -> Self {
        let part = Self::new();
        RUN.lock().summaries += 1;
        part
    }
}

impl Drop for Part {
    fn drop(&mut self) {
        let mut run = RUN.lock();
        run.layers = run.layers.saturating_sub(1);
    }
}

/// Whether some owners may be of another summary's scopes.
pub(super) fn has_several_summaries() -> bool {
    RUN.lock().summaries > 1
}
