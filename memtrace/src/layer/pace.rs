//! Decides at which beats memtrace's thread judges the run. That takes longer the more scopes there are.

use memtrace_core::base::sys;

/// The thread rests this many times as long as an update took, and so uses at most 2% of a core.
const REST_FACTOR: u64 = 50;
/// An update that was merely held up must not silence the thread for long.
const MAX_REST_NS: u64 = 10_000_000_000;
/// About twice what a busy scope's row takes.
const ROW_BYTES: usize = 64 << 10;
/// For the rest of the update, and for rows that are new since the last.
const SPARE_ROWS: usize = 32;

#[derive(Debug, Default)]
pub(super) struct Pace {
    rests_until_ns: u64,
    rows: usize,
}

impl Pace {
    /// Not while memory is short, since an allocation that failed here would abort the program.
    pub(super) fn allows_update(&self, now_ns: u64) -> bool {
        now_ns >= self.rests_until_ns && sys::has_spare_bytes((self.rows + SPARE_ROWS) * ROW_BYTES)
    }

    pub(super) fn note_update(&mut self, start_ns: u64, end_ns: u64, rows: usize) {
        let rest_ns = end_ns.saturating_sub(start_ns).saturating_mul(REST_FACTOR);
        *self = Self { rests_until_ns: end_ns + rest_ns.min(MAX_REST_NS), rows };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rest_is_in_proportion_to_the_update_and_at_most_ten_seconds() {
        const MS: u64 = 1_000_000;
        let mut pace = Pace::default();
        for (took_ms, due_ms) in [(1, 51), (40, 2040), (60_000, 70_000)] {
            pace.note_update(0, took_ms * MS, 10);
            assert!(!pace.allows_update(due_ms * MS - 1) && pace.allows_update(due_ms * MS));
        }
    }
}
