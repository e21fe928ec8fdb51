//! The end of a run.

use std::io;

use crate::base::guard::Unmetered;
use crate::base::{env, last_words, rank, sys};
use crate::layer::{Recorder, Spans, Summary, out_of_memory};
use crate::publish::device_times;

/// Ends the recording and prints the summary when it is dropped. See [`init`](crate::init()).
#[derive(Debug)]
#[must_use = "the summary prints when this is dropped: bind it, as in `let _memtrace = ...`"]
pub struct InitGuard(pub(super) Option<Ending>);

#[derive(Debug)]
pub(super) struct Ending {
    pub(super) summary: Summary,
    pub(super) recorder: Option<Recorder>,
    pub(super) spans: Option<Spans>,
    pub(super) color: Option<bool>,
}

impl Drop for InitGuard {
    fn drop(&mut self) {
        let Some(Ending { summary, recorder, spans, color }) = &self.0 else { return };
        device_times::publish_the_rest(None);
        let _unmetered = Unmetered::begin();
        spans.as_ref().inspect(|spans| spans.warn_if_none_was_chosen());
        let present = out_of_memory::present();
        recorder.as_ref().inspect(|recorder| recorder.finish_at(&present));
        let (overview, prefix) = (summary.overview_with(present.records()), rank::prefix());
        let text = if !rank::prints() {
            overview
                .leaks
                .iter()
                .map(|leak| format!("{prefix}{leak}\n"))
                .collect::<Vec<_>>()
                .concat()
        } else if overview.scopes.is_empty() && overview.out_of_memory.iter().all(|it| it.recovered)
        {
            return;
        } else {
            // The summary says whatever they would.
            last_words::withdraw();
            let heading = if prefix.is_empty() { "" } else { "summary\n" };
            let color = color.unwrap_or_else(|| env::wants_color(&io::stderr()));
            format!("\n{prefix}{heading}{}\n", overview.styled(color))
        };
        sys::write_stderr(&text);
    }
}
