//! From rising floors to verdicts. `docs/leaks.md` explains the rules to users.

use std::cmp::Reverse;

use super::row::{Floor, Row};
use super::series::Growth;
use super::{Leak, Resource, StillLive};

const MIB: u64 = 1 << 20;
/// Less is noise. It is above what memtrace's own tables of names can grow by.
const MIN_BYTES: u64 = 2 * MIB;
/// Allocators hold pages back and hand them out again, so the resident set wanders far more.
const MIN_RSS_BYTES: u64 = 16 * MIB;
/// Slower growth is bookkeeping, such as a list of losses, until it has come to [`SLOW_BYTES`].
const MIN_BYTES_A_CALL: f64 = 1024.0;
const SLOW_BYTES: u64 = 256 * MIB;

const MIN_POINTS: usize = 8;
/// With no more than this many calls left there is no time to wait for more evidence.
const URGENT_CALLS: u64 = 32;
/// A warning interrupts and cannot be taken back, so it waits longer than a cache takes to fill.
const WARNING_POINTS: usize = 32;
/// Longer still inside a parent's first call, where the scope may be one of a model's layers.
const WARNING_CALLS_IN_FIRST_CALL: u64 = 256;

/// A rise that is over in a moment, as when a server takes on its first requests, must be larger.
const BRIEF_NS: u64 = 1_000_000_000;
const BRIEF_WARNING_BYTES: u64 = 32 * MIB;

struct Suspect<'a> {
    row: &'a Row,
    floor: &'a Floor,
    growth: Growth,
    calls_left: Option<u64>,
}

impl<'a> Suspect<'a> {
    fn of(row: &'a Row, floor: &'a Floor) -> Option<Self> {
        let min_bytes = if floor.resource == Resource::Rss { MIN_RSS_BYTES } else { MIN_BYTES };
        let growth = floor.series.growth(min_bytes)?;
        let calls_left = floor.headroom.map(|bytes| (bytes as f64 / growth.per_call) as u64);
        let suspect = Self { row, floor, growth, calls_left };
        let matters = growth.per_call >= MIN_BYTES_A_CALL || growth.bytes() >= SLOW_BYTES;
        (matters && (growth.points >= MIN_POINTS || suspect.is_urgent())).then_some(suspect)
    }

    fn is_urgent(&self) -> bool {
        self.calls_left.is_some_and(|calls| calls <= URGENT_CALLS)
    }

    /// Whether the scope has stopped being called, as when a cache is full or a model's layers are
    /// loaded, and another loop has gone on for long enough to be the judge of the floor. A short
    /// evaluation at the end does not excuse the training before it.
    fn is_over(&self, rows: &[Row]) -> bool {
        let ended = self.row.totals.last_end_ns;
        rows.iter().any(|other| {
            let calls_since = |floor: &Floor| floor.series.calls_after(ended);
            let since = other.floors.iter().map(calls_since).max().unwrap_or(0);
            let has_outlasted = if other.first_start_ns < ended {
                since > other.totals.calls / 2 || contains(&other.path, &self.row.path)
            } else {
                other.totals.last_end_ns.saturating_sub(ended) > self.growth.lasted_ns
            };
            since >= MIN_POINTS as u64 && has_outlasted
        })
    }

    fn kind(&self) -> (Resource, Option<&str>) {
        (self.floor.resource, self.floor.device.as_deref())
    }
}

/// Whether one of the row's floors has risen enough since it was last judged to be judged again.
#[inline]
pub(super) fn is_due(row: &mut Row) -> bool {
    let mut due = false;
    for floor in row.floors.iter_mut().filter(|floor| floor.latest > floor.judge_above) {
        floor.judge_above = floor.latest.saturating_add(MIN_BYTES / 16);
        due = true;
    }
    due
}

/// Whether the row shows a leak clearly enough for a warning during the run.
pub(super) fn is_alarming(row: &Row, in_parents_first_call: bool) -> bool {
    let min_calls = if in_parents_first_call { WARNING_CALLS_IN_FIRST_CALL } else { 0 };
    row.floors.iter().filter_map(|floor| Suspect::of(row, floor)).any(|suspect| {
        let growth = suspect.growth;
        let is_a_blip = growth.lasted_ns < BRIEF_NS && growth.bytes() < BRIEF_WARNING_BYTES;
        suspect.is_urgent()
            || (growth.points >= WARNING_POINTS && growth.calls >= min_calls && !is_a_blip)
    })
}

/// One verdict for each kind of memory. Floors are the whole process's, so every repeated scope
/// sees the same leak.
pub(super) fn verdicts(rows: &[Row]) -> Vec<Leak> {
    let floors = rows.iter().flat_map(|row| row.floors.iter().map(move |floor| (row, floor)));
    let mut suspects: Vec<_> = floors.filter_map(|(row, floor)| Suspect::of(row, floor)).collect();
    suspects.retain(|suspect| !suspect.is_over(rows));

    let grown = |resource| {
        let of_resource = suspects.iter().filter(|suspect| suspect.floor.resource == resource);
        of_resource.map(|suspect| suspect.growth.bytes()).max()
    };
    let (heap, rss) = (grown(Resource::Heap), grown(Resource::Rss));
    if heap.zip(rss).is_some_and(|(heap, rss)| rss / 2 <= heap) {
        suspects.retain(|suspect| suspect.floor.resource != Resource::Rss);
    }
    let owners = heap.map(|bytes| owners(rows, bytes)).unwrap_or_default();

    // The outermost scope first; of several, one that holds the owner or else keeps the most.
    suspects.sort_by_key(|Suspect { row, floor, .. }| {
        let holds_owner = floor.resource == Resource::Heap
            && owners.first().is_some_and(|owner| contains(&row.path, &owner.path));
        (floor.resource as u8, !holds_owner, row.path.matches('/').count(), Reverse(floor.net))
    });
    let mut leaks: Vec<Leak> = Vec::new();
    for suspect in suspects {
        if !leaks.iter().any(|leak| (leak.resource, leak.device.as_deref()) == suspect.kind()) {
            let Suspect { row, floor, growth, calls_left } = suspect;
            leaks.push(Leak {
                path: row.path.clone(),
                resource: floor.resource,
                device: floor.device.clone(),
                bytes_per_call: growth.per_call.round() as u64,
                calls: growth.calls,
                rising_calls: growth.rising_calls,
                from_bytes: growth.from,
                to_bytes: growth.to,
                calls_left,
                still_live: if floor.resource == Resource::Heap {
                    owners.clone()
                } else {
                    Vec::new()
                },
            });
        }
    }
    leaks
}

/// The innermost paths whose live bytes account for a good part of the heap's growth.
fn owners(rows: &[Row], heap_growth: u64) -> Vec<StillLive> {
    let growing: Vec<_> = rows
        .iter()
        .filter_map(|row| Some((row, row.live_series.growth(heap_growth / 5)?)))
        .collect();
    let explains = |outer: &Row, outer_growth: &Growth, inner: &Row, inner_growth: &Growth| {
        inner.path != outer.path
            && contains(&outer.path, &inner.path)
            && inner_growth.bytes() >= outer_growth.bytes() / 4 * 3
    };
    // A path stands for itself unless one inside it explains most of its growth.
    let named: Vec<_> = (growing.iter())
        .filter(|(row, growth)| {
            !growing.iter().any(|(inner, its)| explains(row, growth, inner, its))
        })
        .collect();
    let is_covered = |row: &Row| {
        named.iter().any(|(outer, _)| outer.path != row.path && contains(&outer.path, &row.path))
    };
    let mut owners: Vec<_> = (named.iter().filter(|(row, _)| !is_covered(row)))
        .map(|(row, growth)| StillLive {
            path: row.path.clone(),
            bytes: growth.to,
            file: row.file.clone(),
            line: row.line,
        })
        .collect();
    owners.sort_by_key(|owner| Reverse(owner.bytes));
    owners
}

/// Whether `inner` is `outer` or a path inside it.
pub(super) fn contains(outer: &str, inner: &str) -> bool {
    inner.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}
