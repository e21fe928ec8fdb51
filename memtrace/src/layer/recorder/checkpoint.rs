//! What a run's records add up to, written into its recording to stand in for those that are gone.

use memtrace_analysis::counts::Facts;
use memtrace_format::record::MAX_LINE_BYTES;
use memtrace_format::wire::{self, write_line};

use crate::meter::present;

/// No checkpoint's lines come to more.
const MAX_BYTES: u64 = 64 << 20;
/// More than it takes of the heap to write one, unless there are very many scopes.
pub(super) const MEMORY: usize = 1 << 20;

/// A checkpoint that has yet to be put into lines.
#[derive(Debug)]
pub(super) struct Checkpoint {
    pub(super) facts: Facts,
    /// The lines of the last peaks, failed allocations and sample.
    pub(super) latest: Vec<u8>,
}

impl Checkpoint {
    /// Its lines, with as many of the owners' histories as fit. Empty if the rest is over `max_bytes`.
    pub(super) fn into_lines(self, max_bytes: u64) -> Vec<u8> {
        let (max_bytes, mut lines) = (max_bytes.min(MAX_BYTES) as usize, Vec::new());
        let facts: Vec<_> = self.facts.into_lines().collect();
        write_line(
            &mut lines,
            "checkpoint",
            &wire::Checkpoint { version: wire::Checkpoint::VERSION, facts: facts.len() },
        );
        for fact in facts {
            let start = lines.len();
            write_line(&mut lines, "fact", &fact);
            if lines.len() + self.latest.len() > max_bytes || lines.len() - start > MAX_LINE_BYTES {
                return Vec::new();
            }
        }
        lines.extend(self.latest);
        let mut histories = present::histories();
        histories.sort_by_key(|history| std::cmp::Reverse(history.bytes));
        let max_bytes = lines.len().midpoint(max_bytes);
        for history in histories {
            let start = lines.len();
            write_line(&mut lines, "history", &history);
            if lines.len() > max_bytes {
                lines.truncate(start);
                break;
            }
        }
        lines
    }
}
