//! Whether a rise was freed again: by a census where there is one, or else by the totals.

use std::collections::BTreeMap;

use super::holding::Manner;
use super::pile::{Pile, Source};
use super::row::{Row, Run};
use super::set_up::{self, MAX_LAYERS};
use super::verdict::MIN_CALLS;
use crate::model::resource::Resource;

/// A loop of this many calls that is all that a scope does may be the program's main loop.
const MIN_MAIN_LOOP_CALLS: u64 = 32;

/// What is left of a pile.
#[derive(Clone, Copy, Debug)]
pub(super) struct Left {
    /// From 0 to 1.
    pub(super) share: f64,
    /// Whether a later epoch freed the rest, as it does when it evicts from a cache.
    pub(super) was_replaced: bool,
}

pub(super) fn left_of(pile: &Pile<'_>, lap: &Row, run: Run<'_>) -> Left {
    let rows = run.rows;
    let is_given_back = |row: &Row| {
        if row.encloses(pile.row) {
            was_freed_by(pile, row, run) && !is_the_program(pile, row, rows)
        } else {
            was_gone_by(pile, lap, row)
        }
    };
    let counted = by_census(pile, rows);
    let is_gone = rows.iter().any(is_given_back);
    let left = counted.unwrap_or(Left { share: 1.0, was_replaced: false });
    if is_gone { Left { share: 0.0, ..left } } else { left }
}

fn by_census(pile: &Pile<'_>, rows: &[Row]) -> Option<Left> {
    let path = pile.owner()?;
    let owner = rows.iter().find(|row| row.path == path)?;
    let has_a_later_twin = rows.iter().any(|row| row.is_twin_of(owner) && row.follows(owner));
    let seen = owner.remains.since(pile.row.totals.last_end_ns).filter_map(|it| {
        let closer = rows.get(it.seen_by).filter(|row| !is_the_program(pile, row, rows))?;
        let held = if pile.floor.resource == Resource::Heap { it.heap } else { it.vram };
        let bytes = if pile.is_small() { held.small_bytes } else { held.large_bytes };
        let share =
            bytes.saturating_sub(pile.growth.from) as f64 / pile.growth.bytes().max(1) as f64;
        let is_around = closer.encloses(pile.row) || closer.path == pile.row.path;
        let was_replaced = !is_around && has_a_later_twin;
        // Once a loop ends its calls in flight are gone too, which says nothing of the pile.
        if pile.growth.has_fallen && !is_around && !was_replaced {
            return None;
        }
        Some(Left { share: share.min(1.0), was_replaced })
    });
    seen.min_by(|a, b| a.share.total_cmp(&b.share))
}

/// Whether the last call of `outer` freed the pile before it ended, as a request frees its cache.
fn was_freed_by(pile: &Pile<'_>, outer: &Row, run: Run<'_>) -> bool {
    let Some(floor) = outer.floors.of(pile.floor.space()) else { return false };
    if outer.totals.last_end_ns < pile.row.totals.last_end_ns {
        return false;
    }
    let half = pile.growth.bytes() / 2;
    if pile.owner().is_none() {
        let kept_in = |space| {
            let start = pile.row.floors.of(space)?.level.floor_since(pile.growth.began_ns)?;
            Some(outer.floors.of(space)?.latest_exit? as f64 - start as f64)
        };
        // The resident set also moves with Rust's heap.
        let heap = kept_in((Resource::Heap, None)).filter(|_| pile.source == Source::Native);
        let kept = kept_in(pile.floor.space()).map(|kept| kept - heap.unwrap_or(0.0).min(0.0));
        return kept.is_some_and(|kept| kept < half as f64);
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
    let was_counted = outer.census_ns == Some(outer.totals.last_end_ns);
    // Beneath what a call gathers and frees there may be a leak from the calls before it.
    let is_all_its_own =
        before_its_call.is_some_and(|it| it.saturating_sub(pile.growth.from) < half);
    is_all_its_own && ((is_gone && !was_counted) || was_returned())
}

/// Whether `outer` stands for the whole program, which frees even its leaks on its way out.
fn is_the_program(pile: &Pile<'_>, outer: &Row, rows: &[Row]) -> bool {
    if outer.totals.reports > 1 || !outer.encloses(pile.row) {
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
    let ended_ns = pile.row.totals.last_end_ns.max(lap.totals.last_end_ns);
    let floor = later.floors.of(pile.floor.space());
    let Some(floor) = floor.filter(|_| later.floors.last_start_ns >= ended_ns) else {
        return false;
    };
    // Inside the lap, the level has the lap's passing memory in it.
    let level = &lap.floors.of(pile.floor.space()).unwrap_or(pile.floor).level;
    let Some(start) = level.floor_since(pile.growth.began_ns) else { return false };
    let bytes = pile.growth.bytes();
    // Not from the pile's last figure, which may have a call's passing memory in it.
    let is_too_low = |level: u64| level < pile.growth.from.saturating_add(bytes / 2);
    // A fall by much more, or from much higher, is some other memory's.
    let is_gone = |level: u64| match pile.source {
        Source::Level => level < start.saturating_add(bytes / 2),
        Source::Mapped | Source::Native | Source::OurShare => false,
        // A census tells more of an owner than a fall of the same size does.
        _ if pile.owner().is_some() && later.census_ns.is_some() => is_too_low(level),
        _ => level.abs_diff(start) < bytes / 8 || is_too_low(level),
    };
    floor.level.floor_since(ended_ns).into_iter().chain(floor.latest_exit).any(is_gone)
}
