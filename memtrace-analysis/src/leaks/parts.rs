//! Judges the parts of the resident set by time, which needs no scopes. They also say which part is
//! behind a rise that the scopes have seen.

use memtrace_format::history::{History, Size};
use memtrace_format::host::{OTHER_MAPPINGS, Part, WRITABLE_MAPPINGS};
use memtrace_format::series::Point;
use memtrace_format::space::SpaceId;

use super::growth::Growth;
use super::limits::{MIN_CALLS, MIN_RSS_BYTES, MIN_TIMED_NS};
use super::rise::{Found, Rise};
use super::trend;
use super::verdict::Cause;
use super::work::Work;
use crate::counts::floors::Figure;

/// Adds the rises of parts that no scope's calls have shown.
pub(super) fn judge<'a>(work: &Work<'a>, found: &mut Found<'a>) {
    let beside_the_heap = if work.latest.holdings_of(&SpaceId::HEAP).is_some() {
        Cause::NativeCode
    } else {
        Cause::Unknown
    };
    let causes = [
        (Part::Malloc, beside_the_heap),
        (Part::Stacks, Cause::Stacks),
        (Part::Shared, Cause::Shared),
        (Part::Other, beside_the_heap),
    ];
    for (part, cause) in causes {
        let Some(history) = work.latest.part(part.key()) else { continue };
        // A service may idle for long before it is stopped.
        let points = history.series.points();
        let end =
            points.partition_point(|it| work.end_ns().is_none_or(|end_ns| it.at.at_ns <= end_ns));
        let has_lasted = |it: &Growth| it.samples >= MIN_CALLS && it.lasted_ns() >= MIN_TIMED_NS;
        let Some(growth) = trend::growth(&points[..end], MIN_RSS_BYTES).filter(has_lasted) else {
            continue;
        };
        let is_known = |rise: &Rise<'_>| {
            *rise.space == SpaceId::RSS && rise.cause == cause && rise.growth.overlaps(&growth)
        };
        if is_new_memory(part, &growth, work) && !found.rises.iter().any(is_known) {
            let rise = Rise::new(&history.space, None, growth, cause);
            found.rises.push(Rise { is_in_malloc: part == Part::Malloc, ..rise });
        }
    }
}

/// Whether a part's rise is more than old pages being touched, or the echo of something else.
fn is_new_memory(part: Part, growth: &Growth, work: &Work<'_>) -> bool {
    let has_risen = |key| rise_of(key, growth, work) >= growth.bytes() / 2;
    match part {
        // Calls see `malloc` between their buffers, and so know better.
        Part::Malloc => {
            let is_a_loop = |row: &crate::counts::Row| {
                row.floors.samples >= MIN_CALLS
                    && row.floors.of(&SpaceId::RSS, Figure::Native).is_some()
            };
            let points = work.latest.part(part.key()).map_or(&[][..], |it| it.series.points());
            !work.facts.rows.iter().any(is_a_loop) && !is_the_heaps_overhead(growth, points, work)
        }
        Part::Shared => has_risen(OTHER_MAPPINGS),
        // Another allocator keeps what the heap has passed through.
        Part::Other => {
            let swing = |it: &History| {
                it.series.points().iter().map(|it| it.high - it.low).max().unwrap_or(0)
            };
            let on_the_heap = work.latest.histories().filter(|it| it.space == SpaceId::HEAP);
            let moved = on_the_heap
                .fold(0_u64, |sum, it| sum.saturating_add(it.bytes).saturating_add(swing(it)));
            has_risen(WRITABLE_MAPPINGS) && moved < growth.bytes() / 2
        }
        _ => has_risen(WRITABLE_MAPPINGS),
    }
}

/// Whether this part is behind most of a rise of the resident set.
pub(super) fn is_behind(part: Part, growth: &Growth, work: &Work<'_>) -> bool {
    rise_of(part.key(), growth, work) >= growth.bytes() / 2 && is_new_memory(part, growth, work)
}

/// How far the floor of the history with this key rose during `growth`.
fn rise_of(key: &str, growth: &Growth, work: &Work<'_>) -> u64 {
    let points = work.latest.part(key).map_or(&[][..], |it| it.series.points());
    let index = |at_ns| points.partition_point(|it| it.at.at_ns <= at_ns);
    let (first, last) = (index(growth.began_ns).saturating_sub(1), index(growth.until_ns));
    // The last quarter, and the reading after it if it has none of its own.
    let late = index(growth.until_ns - growth.lasted_ns() / 4).min(points.len().saturating_sub(1));
    let floor =
        |from: usize, to: usize| points.get(from..to.max(from + 1))?.iter().map(|it| it.low).min();
    floor(late, last).zip(floor(first, last)).map_or(0, |(late, early)| late.saturating_sub(early))
}

/// Whether a rise of `malloc` beyond Rust's heap, which has these `points`, may be the headers and
/// padding of Rust's own blocks.
pub(super) fn is_the_heaps_overhead(growth: &Growth, points: &[Point], work: &Work<'_>) -> bool {
    // A warm-up or a cache on the heap cannot explain a rise that goes on after it, so only the second
    // half counts. That is half of the bytes, since one stall can be half of the time.
    let halfway = points
        .iter()
        .rfind(|it| it.at.at_ns <= growth.until_ns && it.low <= growth.from.midpoint(growth.to));
    let (began_ns, until_ns) = (halfway.map_or(growth.began_ns, |it| it.at.at_ns), growth.until_ns);
    let overhead = |history: &History| {
        let points = history.series.points();
        let level = |at_ns| {
            points.iter().find(|it| it.at.at_ns >= at_ns).map_or(history.bytes, |it| it.low)
        };
        let rise = level(until_ns).saturating_sub(level(began_ns));
        // Those can be three times the size of tiny blocks, and a page for each block that is mapped.
        if history.size == Size::Small { rise.saturating_mul(3) } else { rise / 32 }
    };
    let on_the_heap = work.latest.histories().filter(|it| it.space == SpaceId::HEAP);
    on_the_heap.map(overhead).fold(0, u64::saturating_add) >= growth.bytes() / 4
}
