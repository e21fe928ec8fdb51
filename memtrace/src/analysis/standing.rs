//! What became of a rise, by what the other scopes did. `docs/leaks.md` explains it to users.

use std::collections::BTreeMap;

use super::holding::Manner;
use super::pile::{Pile, Source};
use super::row::Row;
use super::set_up::{self, MAX_LAYERS};
use super::verdict::MIN_CALLS;
use crate::model::resource::Resource;

/// A loop of this many calls that is all that a scope does may be the program's main loop.
const MIN_MAIN_LOOP_CALLS: u64 = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Standing {
    /// It went on for as long as there is any news.
    Rising,
    /// The run went on without its scope, and nothing gave it back.
    Stopped,
    GivenBack,
    /// It is memory in use: a model, a full cache, calls in flight.
    InUse,
}

/// What a run is judged by.
#[derive(Clone, Copy)]
pub(super) struct Run<'a> {
    pub(super) rows: &'a [Row],
    /// Whether some paths have no row.
    pub(super) has_other_names: bool,
    /// The bytes that each path had live at the end, if that is known.
    pub(super) live_at_end: Option<&'a BTreeMap<String, u64>>,
}

pub(super) fn of(pile: &Pile<'_>, lap: &Row, run: Run<'_>) -> Standing {
    let rows = run.rows;
    let is_given_back = |row: &Row| {
        if row.encloses(pile.row) {
            was_freed_by(pile, row, run) && !is_the_program(pile, row, rows)
        } else {
            was_gone_by(pile, lap, row)
        }
    };
    if rows.iter().any(is_given_back) {
        return Standing::GivenBack;
    }
    // Calls that overlap each see at entry what the others are still using.
    let is_a_burst = pile.growth.lasted_ns() / 2 < lap.totals.median_ns().unwrap_or(0);
    let will_be_given_back = |row: &Row| row.encloses(pile.row) && usually_frees(pile, row);
    if is_a_burst
        || rows.iter().any(|row| will_be_given_back(row) || goes_on_without(pile, row))
        || (set_up::is_named(lap, rows) && rows.iter().any(|row| row.follows(lap)))
    {
        return Standing::InUse;
    }
    if !rows.iter().any(|row| outlasts(pile, row)) {
        Standing::Rising
    } else if set_up::looks_like_it(lap, pile, rows) {
        Standing::InUse
    } else {
        Standing::Stopped
    }
}

/// Whether the last call of `outer` freed the pile before it ended, as a request frees its cache.
fn was_freed_by(pile: &Pile<'_>, outer: &Row, run: Run<'_>) -> bool {
    let Some(floor) = outer.floors.of(pile.floor.space()) else { return false };
    if outer.totals.last_end_ns < pile.row.totals.last_end_ns {
        return false;
    }
    let half = pile.growth.bytes() / 2;
    if pile.owner().is_none() {
        let start = pile.floor.level.floor_since(pile.growth.began_ns);
        return floor
            .latest_exit
            .zip(start)
            .is_some_and(|(exit, start)| exit.saturating_sub(start) < half);
    }
    let before_its_call = pile.series.floor_since(outer.floors.last_start_ns);
    let in_its_call = before_its_call.map_or(0, |before| pile.growth.to.saturating_sub(before));
    // A few layers' results may be returned, and then freed where no scope sees it.
    let was_returned = || {
        let is_gone =
            |live: &BTreeMap<String, u64>| live.get(&pile.row.path).is_none_or(|&it| it < half);
        pile.floor.resource == Resource::Heap
            && pile.source == Source::Own(Manner::Large)
            && pile.growth.calls < MIN_MAIN_LOOP_CALLS
            && run.live_at_end.is_some_and(is_gone)
    };
    // What the call kept in all may be low because it freed something else.
    let has_room_for_it = |live: u64| live.saturating_add(half) >= pile.growth.to;
    let is_of_large_blocks = pile.floor.resource == Resource::Heap && !pile.is_small();
    let is_gone = match outer.totals.heap_live().filter(|_| is_of_large_blocks) {
        Some(live) if !has_room_for_it(live) => true,
        _ => floor.latest_net.unsigned_abs() < in_its_call / 4,
    };
    in_its_call >= half && (is_gone || was_returned())
}

/// Whether `outer` stands for the whole program, which frees even its leaks on its way out.
fn is_the_program(pile: &Pile<'_>, outer: &Row, rows: &[Row]) -> bool {
    if outer.totals.reports > 1 {
        return false;
    }
    let is_other_work = |row: &Row| {
        let is_a_load = || {
            !row.is_twin_of(pile.row)
                && (set_up::is_named(row, rows) || set_up::looks_like_it(row, pile, rows))
        };
        row.is_twin_of(outer)
            || (row.totals.calls >= MIN_CALLS
                && (row.follows(outer) || (outer.follows(row) && !is_a_load())))
    };
    let afterwards_ns = outer.totals.last_end_ns.saturating_sub(pile.row.totals.last_end_ns);
    let has_other_stages = || {
        let is_a_stage = |row: &Row| outer.encloses(row) && row.follows(pile.row);
        rows.iter().any(is_a_stage) && afterwards_ns > pile.growth.lasted_ns() / 4
    };
    let is_its_main_loop = pile.growth.calls >= MAX_LAYERS
        || (pile.growth.calls >= MIN_MAIN_LOOP_CALLS && !has_other_stages());
    outer.name() == "main" || (is_its_main_loop && !rows.iter().any(is_other_work))
}

/// Whether a call of `later`, after the pile's last, found the process lower by as much.
fn was_gone_by(pile: &Pile<'_>, lap: &Row, later: &Row) -> bool {
    let ended_ns = pile.row.totals.last_end_ns;
    let floor = later.floors.of(pile.floor.space());
    let Some(floor) = floor.filter(|_| later.floors.last_start_ns >= ended_ns) else {
        return false;
    };
    // Inside the lap, the level has the lap's passing memory in it.
    let level = &lap.floors.of(pile.floor.space()).unwrap_or(pile.floor).level;
    let Some(start) = level.floor_since(pile.growth.began_ns) else { return false };
    let bytes = pile.growth.bytes();
    // A fall by much more, or from much higher, is some other memory's.
    let is_gone = |level: u64| match pile.source {
        Source::Level => level < start.saturating_add(bytes / 2),
        Source::Mapped | Source::Native | Source::OurShare => false,
        _ => level.abs_diff(start) < bytes / 8 || level < pile.growth.to.saturating_sub(bytes / 2),
    };
    floor.level.floor_since(ended_ns).into_iter().chain(floor.latest_exit).any(is_gone)
}

/// Whether the pile is within an unfinished call of `outer`, whose earlier calls freed theirs.
fn usually_frees(pile: &Pile<'_>, outer: &Row) -> bool {
    let freed = pile.series.fall_before(pile.growth.began_ns);
    let kept = outer.floors.of(pile.floor.space()).map(|floor| floor.latest_net);
    outer.totals.last_end_ns <= pile.growth.began_ns
        && freed >= pile.growth.bytes() / 16
        && kept.is_some_and(|kept| kept < (freed / 2) as i64)
        && !pile.is_urgent()
}

/// How many calls `other` has had since the pile's scope was last called.
fn calls_since(pile: &Pile<'_>, other: &Row) -> f64 {
    let clock = &other.floors.clock;
    clock.calls_by(u64::MAX) - clock.calls_by(pile.row.totals.last_end_ns).floor()
}

/// Whether the loop that called the pile's scope goes on without it, as it does once a cache is full.
fn goes_on_without(pile: &Pile<'_>, other: &Row) -> bool {
    if other.totals.last_end_ns <= pile.row.totals.last_end_ns {
        return false;
    }
    let (since, meanwhile) = (calls_since(pile, other), pile.calls_of(other));
    // A scope that is called now and then is not missed until it is long overdue.
    let is_overdue = since >= MIN_CALLS as f64 * (meanwhile / pile.growth.calls as f64).max(1.0);
    let is_the_same_loop = meanwhile > pile.growth.calls as f64 / 2.0 && since >= meanwhile / 4.0;
    is_overdue && (other.encloses(pile.row) || is_the_same_loop)
}

/// Whether `other` has gone on after the pile for longer than that lasted.
fn outlasts(pile: &Pile<'_>, other: &Row) -> bool {
    let afterwards_ns = other.totals.last_end_ns.saturating_sub(pile.row.totals.last_end_ns);
    afterwards_ns > pile.growth.lasted_ns() && calls_since(pile, other) >= MIN_CALLS as f64
}
