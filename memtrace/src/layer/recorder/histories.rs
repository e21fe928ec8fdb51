//! Which owners' histories are worth a line before the run's end, in case it never gets there.

use std::collections::HashMap;

use memtrace_core::base::clock;
use memtrace_format::history::{History, Size};
use memtrace_format::space::SpaceId;

use crate::layer::pace::Pace;
use crate::meter::present;

/// What a point takes in a line, and the rest of the line.
const POINT_BYTES: u64 = 64;
const LINE_BYTES: u64 = 256;
/// Histories take this much of a recording a second, on average, or a sixteenth of its cap.
const BYTES_A_SECOND: u64 = 32 << 10;
/// What they may take ahead of that.
const CREDIT_NS: u64 = 8_000_000_000;

#[derive(Debug, Default)]
pub(super) struct Histories {
    /// The bytes and the ticks of the last that was written of each owner.
    written: HashMap<(SpaceId, String, Size), (u64, u64)>,
    paid_off_at_ns: u64,
    pace: Pace,
}

impl Histories {
    /// Gives `write` those that have changed much, in a recording with this cap.
    pub(super) fn take_news(&mut self, max_bytes: u64, mut write: impl FnMut(&History)) {
        let start_ns = clock::now_ns();
        if self.paid_off_at_ns > start_ns + CREDIT_NS || !self.pace.allows_update(start_ns) {
            return;
        }
        let (all, mut line_bytes) = (present::histories(), 0);
        for history in all.iter().filter(|history| self.is_news(history)) {
            line_bytes += LINE_BYTES + POINT_BYTES * history.series.points().len() as u64;
            write(history);
        }
        let rate = BYTES_A_SECOND.min(max_bytes / 16).max(1);
        self.paid_off_at_ns = self.paid_off_at_ns.max(start_ns) + line_bytes * 1_000_000_000 / rate;
        self.pace.note_update(start_ns, clock::now_ns(), all.len());
    }

    /// A level that has stayed the same for long is news too: it takes a verdict back.
    fn is_news(&mut self, history: &History) -> bool {
        const MIN_CHANGE_BYTES: u64 = 32 << 10;
        const MUCH_BYTES: u64 = 2 << 20;

        let points = history.series.points();
        let ticks = history.now.tick
            - points.first().map_or(0, |first| first.first_tick).min(history.now.tick);
        let key = (history.space.clone(), history.label(), history.size);
        let (bytes_then, ticks_then) = self.written.get(&key).copied().unwrap_or_default();
        let has_moved = history.bytes.abs_diff(bytes_then)
            >= (bytes_then / 16).clamp(MIN_CHANGE_BYTES, MUCH_BYTES);
        let is_news = points.len() > 2
            && (has_moved || (bytes_then > 0 && ticks > ticks_then + ticks_then / 8));
        if is_news {
            self.written.insert(key, (history.bytes, ticks));
        }
        is_news
    }
}
