//! Judges the memory that has no owners: the resident set, a probe, a card without the listener.
//!
//! A total mixes everything, so it says less than an owner does. What cannot be told from something
//! harmless gets a note and no verdict.

use std::cmp::Reverse;

use memtrace_format::host::Part;
use memtrace_format::series::{Moment, Point};
use memtrace_format::space::{Resource, SpaceId, is_host_pool};

use super::curve::Curve;
use super::growth::Growth;
use super::limits::{
    MIN_BYTES, MIN_CALLS, MIN_RSS_BYTES, MIN_TOTAL_BYTES_A_CALL, MIN_URGENT_CALLS, SLOW_BYTES,
    URGENT_CALLS,
};
use super::rise::{Found, Rise};
use super::verdict::{Cause, Finding, FindingKind};
use super::work::Work;
use super::{parts, trend};
use crate::counts::Row;
use crate::counts::floors::{Figure, Floor};
use crate::counts::row::contains;

/// Thinning leaves a hot scope few samples, so a rise over this many reports needs no more.
const MIN_THINNED_REPORTS: u64 = 256;

/// A floor of one row that keeps rising.
#[derive(Clone, Copy)]
struct Seen<'a> {
    row: &'a Row,
    floor: &'a Floor,
    growth: Growth,
}

enum Meaning {
    Leak(Cause),
    Note(FindingKind),
    /// Another rise is the reason for it.
    Explained,
}

/// Adds the rises of totals.
pub(super) fn judge<'a>(work: &Work<'a>, found: &mut Found<'a>) {
    let floors = work
        .facts
        .rows
        .iter()
        .flat_map(|row| row.floors.each.iter().map(move |floor| (row, floor)));
    let mut all: Vec<_> = floors.filter_map(|(row, floor)| Seen::of(row, floor)).collect();
    // Every repeated scope sees the same total. The outermost tells of it, and of those the one that keeps most.
    all.sort_by_cached_key(|it| {
        (it.row.path.matches('/').count(), !it.is_kept_by_the_calls(), Reverse(it.floor.net))
    });
    for (index, seen) in all.iter().enumerate() {
        if all[..index].iter().any(|other| other.is_like(seen)) || seen.is_in_use(work) {
            continue;
        }
        let mut rise =
            Rise::new(&seen.floor.space, Some(&seen.row.path), seen.growth, Cause::Unknown);
        (rise.room, rise.every) = (seen.floor.room, seen.row.totals.calls_a_report());
        rise.given_back_ns = seen.given_back_ns(work);
        rise.is_heap_flat = seen.heap_swing().is_some_and(|swing| swing < seen.growth.bytes() / 4);
        rise.is_in_malloc = seen.floor.figure == Figure::Native
            || seen.rise_of(Figure::Native) >= Some(seen.growth.bytes() / 2);
        match seen.meaning(&all, work) {
            Meaning::Leak(cause) if seen.has_company(&all) => {
                let ms_a_call =
                    seen.growth.lasted_ns() as f64 / 1e6 / seen.growth.calls.max(1) as f64;
                let growth = seen.growth.counted_in(ms_a_call.max(f64::MIN_POSITIVE));
                found.rises.push(Rise { cause, looped_in: None, growth, ..rise });
            }
            Meaning::Leak(cause) => found.rises.push(Rise { cause, ..rise }),
            Meaning::Note(kind) if seen.growth.bytes() >= MIN_BYTES => {
                found.findings.push(rise.as_finding(kind));
            }
            Meaning::Note(_) | Meaning::Explained => {}
        }
    }
}

impl<'a> Seen<'a> {
    fn of(row: &'a Row, floor: &'a Floor) -> Option<Self> {
        let min_bytes = match (floor.figure, floor.space.resource) {
            (Figure::InUse | Figure::Mapped, Resource::Rss) => MIN_RSS_BYTES,
            (Figure::InUse | Figure::BesidePool | Figure::BesideProcess | Figure::Ours, _) => {
                MIN_BYTES
            }
            (Figure::Native, _) => MIN_BYTES / 4,
            _ => return None,
        };
        let mut points = floor.series.points().to_vec();
        // The reports since the last sample were left out because nothing had moved.
        let (last, calls, every) = (*points.last()?, row.totals.calls, row.totals.calls_a_report());
        if calls > last.at.tick.saturating_add(MIN_THINNED_REPORTS * every) {
            points.push(Point::after(
                Some(&last),
                Moment { tick: calls, calls, ..last.at },
                last.low,
            ));
        }
        let seen = Self { row, floor, growth: trend::growth(&points, min_bytes)? };
        let Growth { samples, calls, per_call, .. } = seen.growth;
        let has_lasted = samples >= MIN_CALLS
            || calls / every >= MIN_THINNED_REPORTS
            || (samples >= MIN_URGENT_CALLS && seen.is_urgent());
        let matters = per_call >= MIN_TOTAL_BYTES_A_CALL || seen.growth.bytes() >= SLOW_BYTES;
        (has_lasted && matters).then_some(seen)
    }

    fn is_urgent(&self) -> bool {
        self.floor
            .room
            .is_some_and(|room| (room as f64 / self.growth.per_call) as u64 <= URGENT_CALLS)
    }

    /// Whether `other` is the same rise, as another scope saw it.
    fn is_like(&self, other: &Self) -> bool {
        (self.floor.figure, &self.floor.space) == (other.floor.figure, &other.floor.space)
            && self.growth.overlaps(&other.growth)
    }

    /// Whether the calls of other scopes ran beside this one's, so that none of them can be blamed.
    fn has_company(&self, all: &[Self]) -> bool {
        let is_apart =
            |it: &&Self| it.is_like(self) && it.row.parent_path() == self.row.parent_path();
        let rows: Vec<_> = all.iter().filter(is_apart).map(|it| it.row).collect();
        let first_ns = rows.iter().map(|row| row.first_start_ns()).min().unwrap_or(0);
        let span_ns =
            rows.iter().map(|row| row.last_end_ns()).max().unwrap_or(0).saturating_sub(first_ns);
        let busy_ns = rows.iter().fold(0_u64, |sum, row| sum.saturating_add(row.totals.total_ns));
        rows.len() > 1 && busy_ns / 5 > span_ns / 4
    }

    /// Whether it is calls in flight, one round of many, or a cache whose loop goes on without it.
    fn is_in_use(&self, work: &Work<'_>) -> bool {
        let Self { row, floor, growth } = self;
        let highest_before =
            floor.series.points().iter().take(growth.start).map(|it| it.high).max();
        let was_freed_before =
            highest_before.unwrap_or(0).saturating_sub(growth.from) >= growth.bytes() / 16;
        let has_been_left = |outer: &Row| {
            let is_later = outer.totals.last_start_ns
                > row.last_end_ns().saturating_add(growth.lasted_ns() / 4);
            is_later && outer.totals.calls >= MIN_CALLS && contains(&outer.path, &row.path)
        };
        growth.lasted_ns() / 2 < row.totals.median_ns().unwrap_or(0)
            || (was_freed_before && work.is_in_a_later_round(&row.path, growth))
            || work.facts.rows.iter().any(has_been_left)
    }

    /// The end of the first later scope whose last call left the total without most of the rise.
    fn given_back_ns(&self, work: &Work<'_>) -> Option<u64> {
        let (Floor { space, figure, .. }, half) = (self.floor, self.growth.bytes() / 2);
        let exit = |row: &Row, figure| Some(row.floors.of(space, figure)?.exit);
        let resident =
            |row: &Row| Some(exit(row, Figure::InUse)?.saturating_add(exit(row, Figure::Mapped)?));
        let is_lower = |row: &&Row| {
            // A scope around this one read its parts before the rise. Only the whole tells of its end.
            if figure.is_read_at_entry() && row.totals.last_start_ns < self.row.last_end_ns() {
                let levels = resident(row).zip(resident(self.row));
                levels.is_some_and(|(later, risen)| later < risen.saturating_sub(half))
            } else {
                exit(row, *figure).is_some_and(|it| it < self.growth.from.saturating_add(half))
            }
        };
        let rows = work.facts.rows.iter().filter(is_lower);
        rows.map(Row::last_end_ns).filter(|&at_ns| at_ns > self.row.last_end_ns()).min()
    }

    /// How far another figure of the row rose meanwhile. The last quarter is left out, since its last
    /// sample may be high by chance.
    fn rise_of(&self, figure: Figure) -> Option<u64> {
        let points = self.row.floors.of(&self.floor.space, figure)?.series.points();
        let since = &points[points.partition_point(|it| it.at.at_ns < self.growth.began_ns)..];
        let until = since.partition_point(|it| it.at.at_ns <= self.growth.until_ns).max(1);
        // By calls and not by time, since a first call that compiles kernels can take most of that.
        let ticks = since
            .first()
            .zip(since.get(until - 1))
            .map(|(first, last)| (first.at.tick, last.at.tick));
        let floor_from = |tick| since.iter().filter(|it| it.at.tick >= tick).map(|it| it.low).min();
        let rise = ticks.and_then(|(first, last)| {
            Some(
                floor_from(last - last.saturating_sub(first) / 4)?
                    .saturating_sub(floor_from(first)?),
            )
        });
        let rise = rise.unwrap_or(0);
        Some((rise / 3).saturating_mul(4))
    }

    /// What the rises of another figure came to meanwhile.
    fn beside(&self, all: &[Self], figure: Figure) -> u64 {
        let is_it = |it: &&Self| it.floor.figure == figure && it.floor.space == self.floor.space;
        let meanwhile = all.iter().filter(is_it).filter(|it| it.growth.overlaps(&self.growth));
        meanwhile.map(|it| it.growth.bytes()).max().unwrap_or(0)
    }

    fn meaning(&self, all: &[Self], work: &Work<'_>) -> Meaning {
        let (bytes, space) = (self.growth.bytes(), &self.floor.space);
        match (self.floor.figure, space.resource) {
            (Figure::Mapped, _) if parts::is_behind(Part::Shared, &self.growth, work) => {
                Meaning::Leak(Cause::Shared)
            }
            (Figure::Mapped, _) => Meaning::Note(FindingKind::MappedFile),
            (Figure::Native, _) => self.native(work),
            (Figure::Ours, _) => Meaning::Leak(Cause::BesideThePool),
            (_, Resource::Rss) => self.resident(all, work),
            (_, Resource::WholeCard) if self.beside(all, Figure::Ours) >= bytes / 2 => {
                Meaning::Explained
            }
            (figure, Resource::WholeCard) => {
                if figure == Figure::BesideProcess
                    || self.row.floors.of(space, Figure::Ours).is_some()
                {
                    Meaning::Note(FindingKind::AnotherTenant)
                // Beside a pool, a verdict that may be unjust waits until the job is about to die.
                } else if figure == Figure::InUse || self.is_urgent() {
                    Meaning::Leak(Cause::ThisOrAnotherProcess)
                } else {
                    Meaning::Note(FindingKind::CardFilling)
                }
            }
            _ if (self.is_kept_by_the_calls() && !self.has_overlapping_calls())
                || self.is_urgent() =>
            {
                Meaning::Leak(Cause::Unknown)
            }
            _ => Meaning::Note(FindingKind::BetweenCalls),
        }
    }

    /// A total also rises when ever larger batches are made between the calls, and freed there. Then
    /// the calls keep nothing, or else all of each batch, which is far more than the rise.
    fn is_kept_by_the_calls(&self) -> bool {
        let kept = self.rise_of(Figure::Kept).unwrap_or(self.floor.net.max(0) as u64);
        (self.growth.bytes() / 2..=self.growth.bytes().saturating_mul(2)).contains(&kept)
    }

    /// Each of those has the others' allocations in its delta.
    fn has_overlapping_calls(&self) -> bool {
        self.row.totals.total_ns / 5
            > self.row.last_end_ns().saturating_sub(self.row.first_start_ns()) / 4
    }

    fn native(&self, work: &Work<'_>) -> Meaning {
        if self.host_pools().1 >= self.growth.bytes() / 4 * 3 {
            Meaning::Explained
        } else if self.rise_of(Figure::Heap).is_none() {
            Meaning::Leak(Cause::Unknown)
        } else if parts::is_the_heaps_overhead(&self.growth, self.floor.series.points(), work) {
            Meaning::Explained
        } else {
            Meaning::Leak(Cause::NativeCode)
        }
    }

    fn resident(&self, all: &[Self], work: &Work<'_>) -> Meaning {
        let (half, heap) = (self.growth.bytes() / 2, self.rise_of(Figure::Heap));
        // A pool touches its pages long after it reserves them, so they cannot be matched call by call.
        let (in_pools, newly_in_pools) = self.host_pools();
        let is_within_pools = in_pools > half
            && self.rise_of(Figure::Writable).unwrap_or(0).saturating_sub(newly_in_pools) < half;
        let is_a_pools = |it: &&Self| it.floor.space.device.as_deref().is_some_and(is_host_pool);
        if heap.unwrap_or(0).saturating_add(self.beside(all, Figure::Native)) >= half {
            Meaning::Explained
        } else if parts::is_behind(Part::Stacks, &self.growth, work) {
            Meaning::Leak(Cause::Stacks)
        } else if is_within_pools
            && all.iter().filter(is_a_pools).any(|it| it.growth.overlaps(&self.growth))
        {
            Meaning::Explained
        } else if is_within_pools || self.rise_of(Figure::Retained) >= Some(half) {
            Meaning::Note(FindingKind::RetainedByTheAllocator)
        } else if self.rise_of(Figure::Writable).is_some_and(|rise| rise < half) {
            Meaning::Note(FindingKind::BufferBeingFilled)
        // The allocator keeps much of what the heap has passed through, and is seldom asked.
        } else if self.heap_swing() >= Some(half) {
            Meaning::Explained
        } else if heap.and(self.rise_of(Figure::Writable)).is_some() {
            Meaning::Leak(Cause::NativeCode)
        } else {
            Meaning::Leak(Cause::Unknown)
        }
    }

    /// How far apart the heap's least and most have been at the row's calls.
    fn heap_swing(&self) -> Option<u64> {
        let points = self.row.floors.of(&SpaceId::RSS, Figure::Heap)?.series.points();
        Some(points.iter().map(|it| it.high).max()? - points.iter().map(|it| it.low).min()?)
    }

    /// What the native pools that probes read have reserved, and how much of that they did meanwhile.
    fn host_pools(&self) -> (u64, u64) {
        let is_a_pools = |it: &&Floor| {
            it.figure == Figure::Reserved && it.space.device.as_deref().is_some_and(is_host_pool)
        };
        self.row.floors.each.iter().filter(is_a_pools).fold(
            (0, 0),
            |(all, new): (u64, u64), pool| {
                // It is read at a call's exit, and the rise began at one's entry.
                let before =
                    pool.series.points().iter().rfind(|it| it.at.at_ns < self.growth.began_ns);
                let before = before.or(pool.series.points().first()).map_or(0, |it| it.low);
                (
                    all.saturating_add(pool.exit),
                    new.saturating_add(pool.exit.saturating_sub(before)),
                )
            },
        )
    }
}

/// The note for the outermost scope that had raised a total at each of its few calls when the news ends.
pub(super) fn too_few_calls(work: &Work<'_>) -> Option<Finding> {
    let rows = &work.facts.rows;
    let few = rows.iter().filter(|row| (3..MIN_CALLS).contains(&row.totals.reports));
    let floors = few.flat_map(|row| row.floors.each.iter().map(move |floor| (row, floor)));
    let rises =
        floors.filter(|(_, it)| matches!(it.figure, Figure::InUse | Figure::Owned | Figure::Heap));
    let rises = rises.filter_map(|(row, floor)| {
        let points = floor.series.points();
        let curve = Curve::new(points)
            .filter(|_| points.windows(2).all(|pair| pair[0].high < pair[1].low))?;
        let growth = Some(curve.growth(0, curve.rate(0, curve.last)))
            .filter(|it| it.bytes() >= MIN_RSS_BYTES)?;
        let seen = Seen { row, floor, growth };
        (!work.has_moved_on(&row.path, &growth) && seen.given_back_ns(work).is_none())
            .then_some(seen)
    });
    let Seen { row, floor, growth } = rises.min_by_key(|it| {
        (
            it.floor.space.device.is_none(),
            it.floor.figure != Figure::Heap,
            it.row.path.matches('/').count(),
        )
    })?;
    let space = if floor.figure == Figure::Heap { &SpaceId::HEAP } else { &floor.space };
    Some(
        Rise::new(space, Some(&row.path), growth, Cause::Unknown)
            .as_finding(FindingKind::TooFewCalls),
    )
}
