//! When a leak is clear enough to warn of during the run.
//!
//! A warning interrupts and cannot be taken back, so it waits for more than a verdict does.

use super::leak::{self, MIB, MIN_BYTES, Suspect};
use super::overview::Leak;
use super::row::Row;

/// How many points a rise must span: more than a cache usually takes to fill.
const MIN_POINTS: usize = 32;
/// How many calls a rise must span during its parent's first call, when the scope may only be
/// loading a model's layers.
const MIN_CALLS_IN_FIRST_CALL: u64 = 256;
/// A rise that is over in a moment, as when a server takes on its first requests, must be larger.
const BRIEF_NS: u64 = 1_000_000_000;
const BRIEF_MIN_BYTES: u64 = 32 * MIB;
const MAX_WARNINGS: u32 = 4;

/// Warns once of each rise. One that ends, such as a model being loaded, does not use up the
/// warning for a leak that begins later.
#[derive(Clone, Debug, Default)]
pub(super) struct Alarm {
    warnings: u32,
    /// The latest time at which the rise last warned of was still going on.
    known_until_ns: Option<u64>,
}

impl Alarm {
    /// Whether one of the row's floors has risen enough since it was last judged to be judged again.
    #[inline]
    pub(super) fn is_due(&self, row: &mut Row) -> bool {
        let mut due = false;
        for floor in row.floors.iter_mut().filter(|floor| floor.latest > floor.judge_above) {
            floor.judge_above = floor.latest.saturating_add(MIN_BYTES / 16);
            due = true;
        }
        due && self.warnings < MAX_WARNINGS
    }

    /// The leaks to warn of, if `row` clearly shows a new one.
    pub(super) fn judge(
        &mut self,
        row: &Row,
        in_parents_first_call: bool,
        rows: &[Row],
    ) -> Vec<Leak> {
        let min_calls = if in_parents_first_call { MIN_CALLS_IN_FIRST_CALL } else { 0 };
        let mut is_clear = false;
        for suspect in Suspect::all_of(row) {
            let growth = suspect.growth;
            if Some(growth.began_ns) <= self.known_until_ns {
                self.known_until_ns = self.known_until_ns.max(Some(growth.until_ns));
                return Vec::new();
            }
            let is_a_blip = growth.lasted_ns() < BRIEF_NS && growth.bytes() < BRIEF_MIN_BYTES;
            is_clear |= suspect.is_urgent()
                || (growth.points >= MIN_POINTS && growth.calls >= min_calls && !is_a_blip);
        }
        if !is_clear {
            return Vec::new();
        }

        let mut verdicts = leak::verdicts(rows);
        verdicts.retain(|(_, growth)| Some(growth.began_ns) > self.known_until_ns);
        if !verdicts.is_empty() {
            self.warnings += 1;
            self.known_until_ns = Some(row.totals.last_end_ns);
        }
        verdicts.into_iter().map(|(leak, _)| leak).collect()
    }
}
