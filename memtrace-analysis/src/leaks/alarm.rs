//! When a rise is clear enough to warn of during the run.
//!
//! A warning interrupts and cannot be taken back, so it is a verdict that has also lasted longer.

use std::collections::HashSet;

use memtrace_format::space::SpaceId;

use super::group;
use super::limits::{MIB, URGENT_CALLS};
use super::verdict::{Cause, Leak, StillLive, Word};
use super::work::Work;
use crate::counts::{Facts, Row};
use crate::families::fold_where;
use crate::latest::Latest;
use crate::names::Names;

/// How many reports a rise must span: more than a small cache takes to fill.
const MIN_REPORTS: u64 = 31;
/// How many calls a rise must span during its parent's first call, when the scope may only be running
/// a model's layers.
const MIN_CALLS_IN_FIRST_CALL: u64 = 256;
/// How long a rise must last within one call, which may only be loading a model.
const MIN_TIMED_NS: u64 = 30_000_000_000;
/// A rise that is over in a moment, as when a server takes on its first requests, must be larger.
const BRIEF_NS: u64 = 1_000_000_000;
const BRIEF_MIN_BYTES: u64 = 32 * MIB;
/// A run with more has been warned enough.
const MAX_WARNINGS: usize = 1024;

/// Warns once of each rise.
#[derive(Debug, Default)]
pub struct Alarm {
    /// The loops and the owners that have been named, without their numbers.
    warned: HashSet<(SpaceId, String)>,
}

impl Alarm {
    /// The rises that are clear, and have not been warned of.
    pub fn news(&mut self, facts: &Facts, latest: &Latest) -> Vec<Leak> {
        let (work, mut news) = (Work::new(facts, latest), Vec::new());
        for mut leak in group::verdicts(&work).0 {
            let space = SpaceId::new(leak.resource, leak.device.as_deref());
            let owners = leak.still_live.iter().map(StillLive::label);
            let named = owners.chain(leak.still_live.is_empty().then(|| (&leak.path).into()));
            let keys: Vec<_> =
                named.map(|path| (space.clone(), fold_where(&path, |_, _| true))).collect();
            let is_new = !keys.iter().any(|key| self.warned.contains(key));
            if is_new && is_clear(&leak, &work) && self.warned.len() < MAX_WARNINGS {
                self.warned.extend(keys);
                leak.word = Word::Rising;
                leak.show_as(&Names::of(facts));
                news.push(leak);
            }
        }
        news
    }
}

fn is_clear(leak: &Leak, work: &Work<'_>) -> bool {
    // The parent's first call may just have returned its activations, which are about to be freed.
    // And rows are read before histories, so a loop that has only just begun may have none.
    let is_in_first_call = work.row(&leak.path).is_none_or(|row| {
        let is_first = |it: &Row| it.totals.calls == 1 && it.last_end_ns() >= row.last_end_ns();
        row.parent_path().is_some_and(|parent| work.row(parent).is_none_or(is_first))
    });
    let has_lasted = if leak.calls == 0 {
        leak.lasted_ns >= MIN_TIMED_NS
            || (leak.cause == Cause::OutsideScopes && work.facts.rows.is_empty())
    } else {
        leak.calls / leak.every >= MIN_REPORTS
            && (leak.calls >= MIN_CALLS_IN_FIRST_CALL || !is_in_first_call)
    };
    let is_a_blip = leak.lasted_ns < BRIEF_NS
        && leak.to_bytes.saturating_sub(leak.from_bytes) < BRIEF_MIN_BYTES;
    let is_urgent = leak.calls_left.is_some_and(|calls| calls <= URGENT_CALLS);
    leak.word == Word::Leak && !leak.given_back && (is_urgent || (has_lasted && !is_a_blip))
}
