//! What became of a rise that was not freed, by what the other scopes did. `docs/verdicts.md` explains it to users.

use super::pile::Pile;
use super::row::Row;
use super::set_up;
use super::verdict::MIN_CALLS;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Standing {
    /// It went on for as long as there is any news.
    Rising,
    /// The run went on without its scope, and nothing gave it back.
    Stopped,
    /// It is memory in use: a model, a full cache, calls in flight.
    InUse,
}

pub(super) fn of(pile: &Pile<'_>, lap: &Row, rows: &[Row]) -> Standing {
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
