//! From rises to verdicts. `docs/verdicts.md` explains the rules to users.
//!
//! Each row shows some [`Pile`]s. What the other scopes did gives each its [`Standing`], and the
//! other piles its [`Reading`]. Those that are one leak make a [`Case`].

use std::cmp::Reverse;

use super::case::{Case, Suspect};
use super::culprit;
use super::floor::Floor;
use super::growth::Growth;
use super::pile::{MIN_BYTES, MIN_RSS_BYTES, Pile, Source};
use super::reading::{Evidence, Reading};
use super::release::{self, Left};
use super::row::{Row, Run, contains};
use super::standing::{self, Standing};
use super::verdict::{Finding, FindingKind, MIN_CALLS};
use crate::model::resource::Resource;

/// With less than this left of it, a pile has been given back.
const MIN_SHARE_LEFT: f64 = 1.0 / 16.0;

/// One case for each leak, the most urgent first, and the rises that are none.
pub(super) struct Judgement<'a> {
    pub(super) cases: Vec<Case<'a>>,
    pub(super) findings: Vec<Finding>,
}

pub(super) fn judge(run: Run<'_>) -> Judgement<'_> {
    let rows = run.rows;
    let piles: Vec<_> = rows.iter().flat_map(Pile::all_of).collect();
    let evidence = Evidence::new(&piles, rows, run.has_other_names);
    let (mut suspects, mut findings) = (Vec::new(), Vec::new());
    for Held { pile, lap, has_stopped } in best_witnesses(still_held(&piles, run), rows) {
        match evidence.read(&pile) {
            Reading::Leak(cause) => suspects.push(Suspect { pile, lap, cause, has_stopped }),
            Reading::Finding(kind) if pile.growth.bytes() >= MIN_BYTES => {
                findings.push(finding(kind, pile.row, pile.floor, &pile.growth));
            }
            Reading::Finding(_) | Reading::Explained => {}
        }
    }
    let cases = cases(suspects, rows);
    if cases.is_empty() && findings.is_empty() {
        findings.extend(too_few_calls(rows));
    }
    Judgement { cases, findings }
}

/// A pile that nothing has given back.
struct Held<'a> {
    pile: Pile<'a>,
    lap: &'a Row,
    has_stopped: bool,
}

fn still_held<'a>(piles: &[Pile<'a>], run: Run<'a>) -> Vec<Held<'a>> {
    let (mut held, mut freed) = (Vec::new(), Vec::new());
    for &pile in piles {
        let lap = pile.lap(run.rows);
        let left = release::left_of(&pile, lap, run);
        if left.share < 0.75 {
            freed.push((pile, left));
        }
        let standing = standing::of(&pile, lap, run.rows);
        let least = if left.was_replaced { 0.75 } else { MIN_SHARE_LEFT };
        if left.share >= least && standing != Standing::InUse {
            // A scope may both gather results, which are freed, and leak.
            let growth =
                if left.share < 0.75 { pile.growth.scaled(left.share) } else { pile.growth };
            let has_stopped = standing == Standing::Stopped;
            held.push(Held { pile: Pile { growth, ..pile }, lap, has_stopped });
        }
    }
    held.retain(|it| it.pile.is_urgent() || !is_excused_by_twins(it, &freed, run.rows));
    held
}

/// Epochs with run-time names have a row each, and what is true of one tells of the others.
fn is_excused_by_twins(held: &Held<'_>, freed: &[(Pile<'_>, Left)], rows: &[Row]) -> bool {
    let Held { pile, lap, .. } = held;
    let has_ended = rows.iter().any(|outer| Some(&*outer.path) == lap.parent_path());
    let will_be_freed_too = |(earlier, left): &(Pile<'_>, Left)| {
        earlier.is_twin_of(pile)
            && earlier.growth.bytes() >= pile.growth.bytes() / 4
            && (left.was_replaced || !has_ended)
    };
    // If a cache has filled meanwhile, the last epoch to have run for as long shows far less of a rise.
    let is_later = |row: &&Row| {
        row.is_twin_of(lap) && row.follows(lap) && row.totals.calls >= lap.totals.calls / 2
    };
    let last = rows.iter().filter(is_later).max_by_key(|row| row.first_start_ns);
    let has_levelled_off = last.is_some_and(|last| {
        let twins =
            rows.iter().filter(|row| row.is_twin_of(pile.row) && contains(&last.path, &row.path));
        let mut series =
            twins.filter_map(|row| pile.source.series_in(row.floors.of(pile.floor.space())?));
        !series.any(|series| series.rise_so_far() >= pile.growth.bytes() / 2)
    });
    has_levelled_off || freed.iter().any(will_be_freed_too)
}

/// Every repeated scope sees the process's totals, and every scope in a loop sees its caller.
/// This keeps one view of each: from a scope around the owner, the outermost, the one that keeps most.
fn best_witnesses<'a>(mut held: Vec<Held<'a>>, rows: &[Row]) -> Vec<Held<'a>> {
    let heap_total = held
        .iter()
        .find(|it| it.pile.source == Source::Level && it.pile.floor.resource == Resource::Heap);
    let owners = heap_total.map(|it| culprit::of_live_bytes(&it.pile.growth, rows));
    let owner = owners.as_ref().and_then(|owners| owners.first());
    held.sort_by_cached_key(|Held { pile, .. }| {
        let is_around_the_owner = owner.is_some_and(|it| contains(&pile.row.path, &it.path));
        let depth = pile.row.path.matches('/').count();
        (
            !matches!(pile.source, Source::Own(_)),
            !is_around_the_owner,
            depth,
            Reverse(pile.floor.net),
        )
    });
    let mut kept: Vec<Held<'a>> = Vec::new();
    for next in held {
        let is_seen = |Held { pile, .. }: &Held<'_>| {
            let is_the_same = match next.pile.owner() {
                Some(owner) => {
                    pile.owner() == Some(owner) && pile.is_small() == next.pile.is_small()
                }
                None => pile.source == next.pile.source,
            };
            is_the_same && pile.coincides(&next.pile)
        };
        if !kept.iter().any(is_seen) {
            kept.push(next);
        }
    }
    kept
}

fn cases<'a>(mut suspects: Vec<Suspect<'a>>, rows: &'a [Row]) -> Vec<Case<'a>> {
    suspects.sort_by_key(|suspect| Reverse(suspect.pile.growth.bytes()));
    let mut groups: Vec<Vec<Suspect<'a>>> = Vec::new();
    for suspect in suspects {
        match groups.iter_mut().find(|group| group.iter().any(|it| it.takes_in(&suspect))) {
            Some(group) => group.push(suspect),
            None => groups.push(vec![suspect]),
        }
    }
    let mut all: Vec<_> = groups.iter().filter_map(|group| Case::of(group, rows)).collect();
    all.sort_by_key(|case| case.leak.device.is_none());
    let mut cases: Vec<Case<'a>> = Vec::new();
    for case in all {
        if !cases.iter_mut().any(|earlier| earlier.absorbs(&case)) {
            cases.push(case);
        }
    }
    // The time left is good to a factor of two at best. Within that, the earlier leak comes first.
    cases.sort_by_key(|Case { leak, growth, .. }| {
        let urgency = leak.time_left_ns.map_or(u32::MAX, |time| time.max(1).ilog2());
        (leak.stopped, urgency, growth.began_ns)
    });
    cases
}

/// The outermost scope that had raised a floor at each of its few calls when the news ends.
fn too_few_calls(rows: &[Row]) -> Option<Finding> {
    let few = rows.iter().filter(|row| (3..MIN_CALLS).contains(&row.totals.reports));
    let floors = few.flat_map(|row| row.floors.iter().map(move |floor| (row, floor)));
    let rises = floors.filter_map(|(row, floor)| {
        let growth = floor.level.unbroken_rise().filter(|it| it.bytes() >= MIN_RSS_BYTES)?;
        let is_past = |other: &Row| {
            let exit = other.floors.of(floor.space()).and_then(|floor| floor.latest_exit);
            let has_fallen = exit.is_some_and(|exit| exit <= growth.to);
            other.follows(row) || (other.totals.last_end_ns >= row.totals.last_end_ns && has_fallen)
        };
        (!rows.iter().any(is_past)).then_some((row, floor, growth))
    });
    let (row, floor, growth) = rises.min_by_key(|(row, floor, _)| {
        (floor.device.is_none(), floor.resource as u8, row.path.matches('/').count())
    })?;
    Some(finding(FindingKind::TooFewCalls, row, floor, &growth))
}

fn finding(kind: FindingKind, row: &Row, floor: &Floor, growth: &Growth) -> Finding {
    Finding {
        kind,
        path: row.path.clone(),
        resource: floor.resource,
        device: floor.device.clone(),
        bytes_per_call: growth.per_call.round() as u64,
        calls: growth.calls,
        from_bytes: growth.from,
        to_bytes: growth.to,
    }
}
