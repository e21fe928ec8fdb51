//! The rises that are one leak, and the verdict on them.

use super::culprit::{self, grown};
use super::floor::Floor;
use super::growth::Growth;
use super::holding::Manner;
use super::pile::{MIN_BYTES, Pile, Source};
use super::row::{Row, contains};
use super::verdict::{Cause, Consequence, Leak};
use crate::model::resource::Resource;

/// A pile that is part of a leak.
#[derive(Clone, Copy)]
pub(super) struct Suspect<'a> {
    pub(super) pile: Pile<'a>,
    pub(super) lap: &'a Row,
    pub(super) cause: Cause,
    pub(super) has_stopped: bool,
}

impl Suspect<'_> {
    /// Whether `other`, which is no larger, is part of the same leak.
    pub(super) fn takes_in(&self, other: &Self) -> bool {
        let (this, that) = (&self.pile, &other.pile);
        let is_outside = [self.cause, other.cause].contains(&Cause::OutsideScopes);
        let shares_a_loop = std::ptr::eq(self.lap, other.lap) || is_outside;
        this.floor.space() == that.floor.space()
            && (this.is_twin_of(that) || (shares_a_loop && this.coincides(that)))
    }
}

/// A verdict, with what the alarm needs to know of it.
pub(super) struct Case<'a> {
    pub(super) leak: Leak,
    pub(super) lap: &'a Row,
    /// In the lap's calls.
    pub(super) growth: Growth,
    /// When the first of its piles began.
    pub(super) earliest_ns: u64,
    /// The paths of all the scopes that have a part in it.
    pub(super) owners: Vec<&'a str>,
}

impl<'a> Case<'a> {
    /// `None` if together they are too small. Those that were over before the latest began, in a
    /// scope with another run-time name, add to the size and not to the rate.
    pub(super) fn of(suspects: &[Suspect<'a>], rows: &'a [Row]) -> Option<Self> {
        let all: Vec<_> = suspects.iter().map(|suspect| suspect.pile).collect();
        let latest = all.iter().max_by_key(|pile| pile.growth.until_ns)?;
        let current: Vec<_> = suspects.iter().filter(|it| it.pile.coincides(latest)).collect();
        let chief = current.iter().max_by_key(|suspect| suspect.pile.growth.bytes())?;
        let (lap, floor) = (chief.lap, chief.pile.floor);
        if grown(&all) < MIN_BYTES {
            return None;
        }

        let piles: Vec<_> = current.iter().map(|suspect| suspect.pile).collect();
        let inexact =
            grown(&piles.iter().filter(|it| it.is_estimated()).copied().collect::<Vec<_>>());
        let estimated = inexact > grown(&piles) / 100;
        let summed = summed(&chief.pile, &piles, lap);
        // The process's floor is exact, and has the small blocks that are too few to be sampled.
        let tolerance = summed.per_call * if estimated { 0.25 } else { 0.1 };
        let whole = (lap.floors.of(floor.space()).filter(|_| chief.pile.source.manner().is_some()))
            .and_then(|floor| floor.level.growth(MIN_BYTES / 2))
            .filter(|whole| (whole.per_call - summed.per_call).abs() <= tolerance)
            .filter(|whole| whole.rising_calls >= summed.rising_calls / 10 * 9);
        let is_exact = !estimated && !has_more_small_blocks(lap, floor, rows);
        let growth = match whole {
            // What else is in the floor, memtrace's own tables included, is no part of the leak.
            Some(whole) if is_exact => Growth { per_call: summed.per_call, ..whole },
            whole => whole.unwrap_or(summed),
        };

        let still_live = match chief.cause {
            Cause::Unknown if floor.resource == Resource::Heap => {
                culprit::of_live_bytes(&growth, rows)
            }
            Cause::Scopes => culprit::of_piles(&piles, lap, rows),
            _ => Vec::new(),
        };
        let calls_left = (headroom(lap, &chief.pile, rows).filter(|_| !chief.has_stopped))
            .map(|bytes| (bytes as f64 / growth.per_call) as u64);
        let pace_ns = growth.lasted_ns() as f64 / growth.calls.max(1) as f64;
        let leak = Leak {
            path: lap.path.clone(),
            resource: floor.resource,
            device: floor.device.clone(),
            bytes_per_call: growth.per_call.round() as u64,
            calls: growth.calls,
            rising_calls: growth.rising_calls,
            every: lap.totals.calls_a_report(),
            from_bytes: growth.from,
            to_bytes: growth.to,
            calls_left,
            time_left_ns: calls_left.map(|calls| (calls as f64 * pace_ns) as u64),
            estimated: estimated && whole.is_none(),
            stopped: chief.has_stopped,
            cause: if still_live.is_empty() { chief.cause } else { Cause::Scopes },
            still_live,
            consequences: Vec::new(),
        };
        let earliest_ns = all.iter().map(|pile| pile.growth.began_ns).min()?;
        Some(Self {
            leak,
            lap,
            growth,
            earliest_ns,
            owners: all.iter().filter_map(Pile::owner).collect(),
        })
    }

    /// Takes in a growth on the host that follows from this one on a device, as the handles of
    /// leaked tensors do, and says whether `other` was one.
    pub(super) fn absorbs(&mut self, other: &Self) -> bool {
        let (this, that) = (&self.leak, &other.leak);
        let per_call = other.growth.per_call * other.growth.calls as f64
            / other.growth.lasted_ns().max(1) as f64
            * (self.growth.lasted_ns() as f64 / self.growth.calls.max(1) as f64);
        let per_call = if this.path == that.path { other.growth.per_call } else { per_call };
        let follows = if self.owners.is_empty() || other.owners.is_empty() {
            // A driver may keep a copy of what is on the device.
            let share = if that.resource == Resource::Rss { 2.0 } else { 1.0 / 16.0 };
            per_call <= self.growth.per_call * share
        } else {
            self.owners.iter().any(|owner| other.owners.contains(owner))
        };
        let absorbs = follows
            && this.device.is_some()
            && that.device.is_none()
            && self.growth.overlaps(&other.growth);
        if absorbs {
            let (resource, bytes_per_call) = (that.resource, per_call.round() as u64);
            self.leak.consequences.push(Consequence { resource, device: None, bytes_per_call });
        }
        absorbs
    }
}

/// Whether any scope in the lap has several more samples of small blocks than it had.
fn has_more_small_blocks(lap: &Row, like: &Floor, rows: &[Row]) -> bool {
    let inside = rows.iter().filter(|row| contains(&lap.path, &row.path));
    let mut small =
        inside.filter_map(|row| Source::Own(Manner::Small).series_in(row.floors.of(like.space())?));
    small.any(|series| series.rise_so_far() >= MIN_BYTES / 16)
}

/// The piles added up, over the time of the `chief` and in the calls of `lap`.
fn summed(chief: &Pile<'_>, piles: &[Pile<'_>], lap: &Row) -> Growth {
    let laps_a_call = |it: &Pile<'_>| it.calls_of(lap).max(1.0) / it.growth.calls.max(1) as f64;
    let sum = |figure: fn(&Growth) -> u64| {
        piles.iter().fold(0_u64, |sum, pile| sum.saturating_add(figure(&pile.growth)))
    };
    let in_laps = |calls: u64| (calls as f64 * laps_a_call(chief)).round() as u64;
    Growth {
        from: sum(|growth| growth.from),
        to: sum(Growth::floor),
        calls: in_laps(chief.growth.calls),
        rising_calls: in_laps(chief.growth.rising_calls),
        per_call: piles.iter().map(|pile| pile.growth.per_call / laps_a_call(pile)).sum(),
        ..chief.growth
    }
}

/// The lap's, or else that of the latest scope to have one: a `fast` scope has none on a device.
fn headroom(lap: &Row, pile: &Pile<'_>, rows: &[Row]) -> Option<u64> {
    let of = |row: &Row| row.floors.of(pile.floor.space())?.headroom;
    let latest =
        || rows.iter().filter(|row| of(row).is_some()).max_by_key(|it| it.totals.last_end_ns);
    of(lap).or_else(|| of(latest()?))
}
