//! When a leak is clear enough to warn of during the run.
//!
//! A warning interrupts and cannot be taken back, so it is a verdict that has also lasted longer.

use std::collections::VecDeque;

use super::case::Case;
use super::pile::{MIB, Pile, URGENT_CALLS};
use super::row::{Row, contains};
use super::set_up;
use super::verdict::Leak;
use crate::model::resource::Resource;

/// How many reports a rise must span: more than a small cache takes to fill.
const MIN_REPORTS: u64 = 31;
/// How many calls a rise must span during its parent's first call, when the scope may only be
/// running a model's layers.
const MIN_CALLS_IN_FIRST_CALL: u64 = 256;
/// A rise that is over in a moment, as when a server takes on its first requests, must be larger.
const BRIEF_NS: u64 = 1_000_000_000;
const BRIEF_MIN_BYTES: u64 = 32 * MIB;
/// A row is looked at this often even without a new high, which a warm-up may have set.
const REPORTS_A_LOOK: u64 = 256;
/// The oldest warning is forgotten for a new one, so none is ever held back for lack of room.
const MAX_REMEMBERED: usize = 64;

/// Warns once of each rise. Its state has no effect on an overview.
#[derive(Clone, Debug, Default)]
pub(super) struct Alarm {
    warned: VecDeque<Warned>,
    /// For each row, how many reports it will have had when it is next looked at.
    next_looks: Vec<NextLook>,
    /// Judging takes time for each row, so this many reports go by before it is done again.
    reports_to_wait: usize,
}

#[derive(Clone, Copy, Debug, Default)]
struct NextLook {
    earliest: u64,
    latest: u64,
}

#[derive(Clone, Debug)]
struct Warned {
    resource: Resource,
    device: Option<String>,
    /// The scope that it named, if any.
    owner: Option<String>,
    bytes_per_ns: f64,
    /// The latest time at which it was seen to go on.
    until_ns: u64,
}

impl Warned {
    fn of(case: &Case<'_>) -> Self {
        Self {
            resource: case.leak.resource,
            device: case.leak.device.clone(),
            owner: case.leak.still_live.first().map(|owner| owner.path.clone()),
            bytes_per_ns: case.growth.bytes() as f64 / case.growth.lasted_ns().max(1) as f64,
            until_ns: case.growth.until_ns,
        }
    }

    fn covers(&self, case: &Case<'_>) -> bool {
        let new = Self::of(case);
        let is_the_same = if let (Some(owner), Some(_)) = (&self.owner, &new.owner) {
            case.owners.iter().any(|it| contains(owner, it))
        } else {
            (0.25..4.0).contains(&(new.bytes_per_ns / self.bytes_per_ns))
        };
        (self.resource, &self.device) == (new.resource, &new.device)
            && is_the_same
            && case.earliest_ns <= self.until_ns
    }
}

impl Alarm {
    /// Whether the latest report of the row at `index` is a reason to judge the run.
    #[inline]
    pub(super) fn is_due(&mut self, index: usize, rows: &mut [Row]) -> bool {
        self.reports_to_wait = self.reports_to_wait.saturating_sub(1);
        self.next_looks.resize(rows.len(), NextLook::default());
        let (row, next) = (&mut rows[index], &mut self.next_looks[index]);
        let reports = row.totals.reports;
        if reports < if row.floors.has_risen { next.earliest } else { next.latest }
            || self.reports_to_wait > 0
        {
            return false;
        }
        row.floors.has_risen = false;
        let every = row.totals.calls_a_report().max(1);
        let spanned = |pile: &Pile<'_>| pile.growth.calls / every;
        let piles = Pile::all_of(row);
        let clear = piles.iter().filter(|pile| spanned(pile) >= MIN_REPORTS || pile.is_urgent());
        // The longer a rise has been known, the less there is to learn from the next call.
        let longest = clear.map(spanned).max();
        let wait = longest.map_or((reports / 64).min(8), |reports| reports / 16);
        let earliest = reports.saturating_add(wait);
        *next = NextLook { earliest, latest: earliest.saturating_add(REPORTS_A_LOOK) };
        if longest.is_some() {
            self.reports_to_wait = rows.len();
        }
        longest.is_some()
    }

    /// The leaks that are clear, and have not been warned of.
    pub(super) fn news(&mut self, cases: Vec<Case<'_>>, rows: &[Row]) -> Vec<Leak> {
        let mut news = Vec::new();
        for case in cases {
            if let Some(known) = self.warned.iter_mut().find(|known| known.covers(&case)) {
                *known = Warned::of(&case);
            } else if is_clear(&case, rows) {
                self.warned.truncate(MAX_REMEMBERED - 1);
                self.warned.push_front(Warned::of(&case));
                news.push(case.leak);
            }
        }
        news
    }
}

fn is_clear(Case { leak, lap, growth, .. }: &Case<'_>, rows: &[Row]) -> bool {
    let is_in_first_call =
        lap.parent_path().is_some_and(|parent| !rows.iter().any(|row| row.path == parent));
    let is_a_blip = growth.lasted_ns() < BRIEF_NS && growth.bytes() < BRIEF_MIN_BYTES;
    leak.calls_left.is_some_and(|calls| calls <= URGENT_CALLS)
        || (growth.calls / leak.every.max(1) >= MIN_REPORTS
            && (growth.calls >= MIN_CALLS_IN_FIRST_CALL || !is_in_first_call)
            && !is_a_blip
            && !set_up::is_named(lap, rows))
}
