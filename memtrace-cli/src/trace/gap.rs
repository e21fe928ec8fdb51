//! The stretches of time for which a recording's records are missing.

use std::ops::Range;

use crate::timeline::Calls;
use memtrace_analysis::observation::end_ns;
use memtrace_format::record::{Dropped, Record};
use memtrace_format::units::Bytes;

/// Beyond this the last gap grows to take in the next.
const MAX_GAPS: usize = 64;

/// The gaps that no checkpoint has filled yet.
#[derive(Default)]
pub struct Gaps {
    /// In order. The last has no end until a call's end is on record after it.
    unfilled: Vec<Range<u64>>,
    latest_ns: u64,
    dropped: Dropped,
}

impl Gaps {
    pub fn add(&mut self, record: Record<'_>) {
        // Not an opening: those after a gap are older than its end.
        let at_ns = match record {
            Record::Report(report) => end_ns(report),
            Record::Close(closing) => closing.at_ns,
            Record::Sample(sample) => sample.at_ns,
            Record::Dropped(dropped) => return self.begin(*dropped),
            _ => return,
        };
        if let Some(gap) = self.unfilled.last_mut().filter(|gap| gap.end == u64::MAX) {
            gap.end = at_ns;
        }
        self.latest_ns = self.latest_ns.max(at_ns.saturating_add(1));
    }

    fn begin(&mut self, dropped: Dropped) {
        self.dropped = self.dropped.or_more(dropped);
        let last = (self.unfilled.len() == MAX_GAPS).then(|| self.unfilled.pop()).flatten();
        self.unfilled.push(last.map_or(self.latest_ns, |last| last.start)..u64::MAX);
    }

    pub fn contain(&self, at_ns: u64) -> bool {
        self.unfilled.iter().any(|gap| gap.contains(&at_ns))
    }

    /// Whether any of the calls may have ended in a gap, and so have no record.
    pub fn lack_one_of(&self, calls: &Calls) -> bool {
        let earliest_end_ns = if calls.count == 1 { calls.end_ns } else { calls.start_ns };
        self.unfilled.iter().any(|gap| earliest_end_ns < gap.end && gap.start <= calls.end_ns)
    }

    pub fn note_checkpoint(&mut self) {
        self.unfilled.clear();
    }

    /// What the trace lacks, a sentence for each reason.
    pub fn notes(&self) -> impl Iterator<Item = String> {
        let effect = if self.unfilled.is_empty() { ", and are shown thinned" } else { "" };
        let reasons = [
            ("older records were dropped at the size cap", self.dropped.bytes),
            ("some records could not be written", self.dropped.unwritten_bytes),
        ];
        let reasons = reasons.into_iter().filter(|&(_, bytes)| bytes > 0);
        reasons.map(move |(reason, bytes)| format!("{reason} ({}){effect}", Bytes(bytes)))
    }
}
