//! The end of a run.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::layer::background::{self, Registration, Task};
use crate::layer::{Recorder, Spans, Summary, out_of_memory};
use crate::publish::device_times;
use crate::scope;
use memtrace_analysis::overview::Overview;
use memtrace_analysis::peak::Peak;
use memtrace_analysis::text::Layout;
use memtrace_core::base::guard::Unmetered;
use memtrace_core::base::{env, fork, last_words, rank, shutdown, stderr};
use memtrace_format::ending::Ending;
use memtrace_format::holdings::{MEMTRACE, Owner};

/// A peak outside scopes is worth a summary from this size on.
const NOTABLE_BYTES: u64 = 16 << 20;

/// Ends the recording and prints the summary when it is dropped. If the process exits or gets a
/// fatal signal first, that happens then. See [`init`](crate::init()).
#[derive(Debug)]
#[must_use = "the summary prints when this is dropped: bind it, as in `let _memtrace = ...`"]
pub struct InitGuard(Option<(Arc<Run>, Registration)>);

/// The layers that have something to do when the run ends.
#[derive(Debug)]
pub(super) struct Run {
    pub(super) summary: Summary,
    pub(super) recorder: Option<Recorder>,
    pub(super) spans: Option<Spans>,
    color: Option<bool>,
    fork_generation: u32,
    has_ended: AtomicBool,
}

impl Run {
    pub(super) fn new(
        recorder: Option<Recorder>,
        spans: Option<Spans>,
        color: Option<bool>,
    ) -> Self {
        let (summary, fork_generation) = (Summary::new(), fork::generation());
        Self { summary, recorder, spans, color, fork_generation, has_ended: false.into() }
    }

    /// Call it once the layers are sure to be used, since it claims the recording's name.
    pub(super) fn begin(self) -> InitGuard {
        if env::is_off() {
            return InitGuard::none();
        }
        scope::warn_if_opened_too_early();
        self.recorder.as_ref().inspect(|recorder| recorder.begin());
        let run = Arc::new(self);
        let registration = background::register(Arc::<Self>::downgrade(&run));
        InitGuard(Some((run, registration)))
    }

    /// A program that only printed its usage, say, has none.
    fn has_a_summary(&self, overview: &Overview) -> bool {
        let is_a_scope = |owner: &Owner| !owner.path.is_empty() && owner.path != MEMTRACE;
        let is_news = |peak: &Peak| {
            peak.owners.iter().any(is_a_scope)
                || (!peak.owners.is_empty() && peak.program_bytes() >= NOTABLE_BYTES)
        };
        !overview.scopes.is_empty()
            || !overview.leaks.is_empty()
            || overview.out_of_memory.iter().any(|failure| !failure.recovered)
            || (self.fork_generation == fork::generation() && overview.peaks.iter().any(is_news))
    }
}

impl Task for Run {
    fn has_an_end(&self) -> bool {
        true
    }

    fn end(&self, ending: Ending) {
        if self.has_ended.swap(true, Ordering::Relaxed) {
            return;
        }
        self.spans.as_ref().inspect(|spans| spans.warn_if_none_was_chosen());
        let present = out_of_memory::present(ending);
        self.recorder.as_ref().inspect(|recorder| recorder.finish_at(&present));
        let (overview, prefix) = (self.summary.overview_with(present.records()), rank::prefix());
        if self.recorder.is_some() && env::is_launched() {
            // `memtrace run` prints it, with the lines that allocated.
            last_words::withdraw();
        } else if !rank::prints() {
            overview.leaks.iter().for_each(|leak| stderr::write(&format!("{prefix}{leak}\n")));
        } else if self.has_a_summary(&overview) {
            // The summary says whatever they would.
            last_words::withdraw();
            let heading = if prefix.is_empty() { "" } else { "summary\n" };
            let color = self.color.unwrap_or_else(|| env::wants_color(&io::stderr()));
            let how =
                if ending.is_success() { String::new() } else { format!("\nthe run {ending}\n") };
            let for_all_rows = (!env::wants_all_rows()).then_some("set MEMTRACE_ROWS=all");
            let summary = overview.styled(Layout { color, for_all_rows });
            stderr::write(&format!("\n{prefix}{heading}{summary}\n{how}"));
        }
    }
}

impl InitGuard {
    /// The guard of a run that did not begin.
    pub(super) fn none() -> Self {
        Self(None)
    }
}

impl Drop for InitGuard {
    fn drop(&mut self) {
        let Some((run, _)) = &self.0 else { return };
        shutdown::wait_if_signalled();
        device_times::publish_the_rest(None);
        let _unmetered = Unmetered::begin();
        background::read_the_host();
        run.summary.stop();
        let ending = Ending::here();
        background::contained(|| run.end(ending));
    }
}
