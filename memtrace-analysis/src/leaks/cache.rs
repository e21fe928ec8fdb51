//! Judges what a pool or a cache has reserved, beside what is in use.

use memtrace_format::space::{SpaceId, is_host_pool};

use super::limits::{MIB, MIN_CALLS, MIN_RSS_BYTES};
use super::rise::{Found, Rise};
use super::trend;
use super::verdict::{Cause, Finding, FindingKind, GrowingField};
use super::work::Work;
use crate::counts::Row;
use crate::counts::floors::{Figure, Floor};
use crate::counts::row::contains;

/// An arena that doubles, and has gaps, reserves up to this many times what its largest call needs.
const MAX_OVERHEAD: u64 = 4;
/// Less than this in reserve between calls is not worth a note.
const MIN_IDLE_BYTES: u64 = 64 * MIB;

/// Adds a rise for each cache that keeps growing behind flat use, and a note for one that has only
/// grown to fit its largest call.
pub(super) fn judge<'a>(work: &Work<'a>, found: &mut Found<'a>) {
    let floors = |row: &'a Row| row.floors.each.iter().map(move |floor| (row, floor));
    let mut all: Vec<_> = work.facts.rows.iter().flat_map(floors).collect();
    all.retain(|(_, floor)| floor.figure == Figure::Reserved);
    // Every scope sees the same cache. The outermost tells of it, and of those the slowest.
    all.sort_by_key(|(row, _)| (row.path.matches('/').count(), !row.totals.total_ns));
    found
        .rises
        .retain(|rise| !all.iter().any(|(_, reserved)| is_the_caches_growth(rise, reserved)));
    let mut judged = Vec::<&SpaceId>::new();
    for &(row, floor) in &all {
        if !judged.contains(&&floor.space)
            && let Some(rise) = rise_of(row, floor, work)
        {
            judged.push(&floor.space);
            found.rises.push(rise);
        }
    }
    all.sort_by_key(|(row, _)| std::cmp::Reverse(row.last_end_ns()));
    for (row, floor) in all {
        if !judged.contains(&&floor.space) {
            judged.push(&floor.space);
            found.findings.extend(idle(row, floor));
        }
    }
}

/// A cache on the host takes its reserve from `malloc`. Where that is tracked, the scope in which the
/// cache grew owns the new part, and has not leaked it.
fn is_the_caches_growth(rise: &Rise<'_>, reserved: &Floor) -> bool {
    let at_start =
        reserved.series.points().iter().take_while(|it| it.at.at_ns <= rise.growth.began_ns).last();
    let at_start = at_start.or(reserved.series.points().first()).map_or(0, |it| it.low);
    let (grown, risen) =
        (reserved.exit.saturating_sub(at_start), rise.growth.to.saturating_sub(rise.growth.from));
    *rise.space == SpaceId::HEAP
        && reserved.space.device.as_deref().is_some_and(is_host_pool)
        && grown.abs_diff(risen) < risen / 3
}

fn in_use<'a>(row: &'a Row, space: &SpaceId) -> Option<&'a Floor> {
    row.floors.of(space, Figure::InUse).or_else(|| row.floors.of(space, Figure::Owned))
}

fn rise_of<'a>(row: &'a Row, floor: &'a Floor, work: &Work<'a>) -> Option<Rise<'a>> {
    let growth = trend::growth(floor.series.points(), MIN_RSS_BYTES)
        .filter(|it| it.samples.min(it.rising_calls) >= MIN_CALLS && !it.doubles)?;
    let meanwhile = |floor: &'a Floor| {
        floor.series.points().iter().filter(move |it| it.at.at_ns >= growth.began_ns)
    };
    let highest = meanwhile(row.floors.of(&floor.space, Figure::Peak)?).map(|it| it.high).max()?;
    let lowest_peak =
        meanwhile(row.floors.of(&floor.space, Figure::Peak)?).map(|it| it.low).min()?;
    (highest.saturating_sub(lowest_peak) < growth.bytes() / MAX_OVERHEAD).then(|| Rise {
        room: floor.room,
        every: row.totals.calls_a_report(),
        field: growing_field(&row.path, growth.rising_calls, work),
        ..Rise::new(&floor.space, Some(&row.path), growth, Cause::Cache)
    })
}

/// A field of the scope, or of one inside it, that went higher about as often as the cache did. One
/// that could be a count of the calls comes last.
fn growing_field(path: &str, rises: u64, work: &Work<'_>) -> Option<GrowingField> {
    let rows = work.facts.rows.iter().filter(|row| contains(path, &row.path));
    let ranges = rows.flat_map(|row| &row.totals.fields.0).filter(|it| it.new_highs >= rises / 2);
    let values = ranges.filter_map(|range| Some((&range.name, range.succeeded?)));
    let (name, values) =
        values.min_by_key(|(_, it)| it.low <= 1.0 && it.high <= it.count as f64)?;
    Some(GrowingField { name: name.clone(), from: values.low as i64, to: values.high as i64 })
}

/// A card's pool always keeps what its last step needed, which is no news.
fn idle(row: &Row, floor: &Floor) -> Option<Finding> {
    let is_a_cards = |it: &Floor| {
        matches!(it.figure, Figure::BesidePool | Figure::BesideProcess)
            && it.space.device == floor.space.device
    };
    let used = in_use(row, &floor.space).filter(|_| !row.floors.each.iter().any(is_a_cards))?.exit;
    (floor.exit.saturating_sub(used) >= MIN_IDLE_BYTES.max(used)).then(|| Finding {
        kind: FindingKind::IdleReserve,
        path: row.path.clone(),
        resource: floor.space.resource,
        device: floor.space.device.clone(),
        bytes_per_call: 0,
        calls: row.totals.calls,
        from_bytes: used,
        to_bytes: floor.exit,
    })
}
