//! From rising floors to verdicts. `docs/leaks.md` explains the rules to users.

use std::cmp::Reverse;

use super::growth::Growth;
use super::overview::{Leak, StillLive};
use super::row::{Floor, Row};
use crate::model::resource::Resource;

pub(super) const MIB: u64 = 1 << 20;
/// The smallest rise that can be a leak: more than memtrace's own tables of names can grow by.
pub(super) const MIN_BYTES: u64 = 2 * MIB;
/// Allocators hold pages back and hand them out again, so the resident set wanders far more.
const MIN_RSS_BYTES: u64 = 16 * MIB;
/// Slower growth is bookkeeping, such as a list of losses, until it has come to [`SLOW_BYTES`].
const MIN_BYTES_A_CALL: f64 = 1024.0;
const SLOW_BYTES: u64 = 256 * MIB;

const MIN_POINTS: usize = 8;
/// Thinning leaves a hot scope few points, so a rise over this many reports needs no more.
const MIN_THINNED_REPORTS: u64 = 256;
/// With no more than this many calls left there is no time to wait for more evidence.
const URGENT_CALLS: u64 = 32;

/// A floor that one scope sees rising.
pub(super) struct Suspect<'a> {
    row: &'a Row,
    floor: &'a Floor,
    pub(super) growth: Growth,
    calls_left: Option<u64>,
}

impl<'a> Suspect<'a> {
    pub(super) fn all_of(row: &'a Row) -> impl Iterator<Item = Self> {
        row.floors.iter().filter_map(move |floor| Self::of(row, floor))
    }

    fn of(row: &'a Row, floor: &'a Floor) -> Option<Self> {
        let min_bytes = if floor.resource == Resource::Rss { MIN_RSS_BYTES } else { MIN_BYTES };
        let growth = floor.series.growth(min_bytes)?;
        let calls_left = floor.headroom.map(|bytes| (bytes as f64 / growth.per_call) as u64);
        let suspect = Self { row, floor, growth, calls_left };
        let matters = growth.per_call >= MIN_BYTES_A_CALL || growth.bytes() >= SLOW_BYTES;
        // A rise shorter than two calls comes from calls that overlap: each sees at entry what the
        // others are still using.
        let is_a_burst = growth.lasted_ns() / 2 < row.totals.median_ns().unwrap_or(0);
        let reports = growth.calls / row.totals.calls_a_report();
        let has_lasted =
            growth.points >= MIN_POINTS || reports >= MIN_THINNED_REPORTS || suspect.is_urgent();
        (matters && has_lasted && !is_a_burst).then_some(suspect)
    }

    pub(super) fn is_urgent(&self) -> bool {
        self.calls_left.is_some_and(|calls| calls <= URGENT_CALLS)
    }

    /// Whether this scope is no longer called, as when a cache is full or a model's layers are
    /// loaded, while `other` has gone on for long enough that its floor would show a real leak.
    /// A short evaluation after a leaking training loop is not long enough.
    fn is_outlasted_by(&self, other: &Row) -> bool {
        let ended = self.row.totals.last_end_ns;
        let calls_after =
            |at_ns| other.floors.iter().map(|floor| floor.series.calls_after(at_ns)).max();
        let since = calls_after(ended).unwrap_or(0);
        let meanwhile = calls_after(self.growth.began_ns).unwrap_or(0).saturating_sub(since);
        let is_the_same_loop = meanwhile > self.growth.calls / 2 && since >= meanwhile;
        since >= MIN_POINTS as u64
            && (contains(&other.path, &self.row.path)
                || is_the_same_loop
                || other.totals.last_end_ns.saturating_sub(ended) > self.growth.lasted_ns())
    }

    /// Whether a call of `outer` freed the growth before it ended, as a request frees its cache.
    /// An `outer` that ran once does not count: it may be `main`, which frees even leaks.
    fn is_given_back_by(&self, outer: &Row) -> bool {
        let is_back = |floor: &Floor| {
            floor.kind() == self.floor.kind()
                && floor.latest_exit < self.growth.from.midpoint(self.growth.to)
        };
        outer.totals.reports > 1
            && outer.totals.last_end_ns >= self.row.totals.last_end_ns
            && encloses(outer, self.row)
            && outer.floors.iter().any(is_back)
    }

    fn leak(&self, still_live: Vec<StillLive>) -> Leak {
        let Self { row, floor, growth, calls_left } = self;
        Leak {
            path: row.path.clone(),
            resource: floor.resource,
            device: floor.device.clone(),
            bytes_per_call: growth.per_call.round() as u64,
            calls: growth.calls,
            rising_calls: growth.rising_calls,
            every: row.totals.calls_a_report(),
            from_bytes: growth.from,
            to_bytes: growth.to,
            calls_left: *calls_left,
            still_live,
        }
    }
}

/// One verdict for each leak, with its growth. Floors are the whole process's, so every scope that
/// is repeated meanwhile sees the same one.
pub(super) fn verdicts(rows: &[Row]) -> Vec<(Leak, Growth)> {
    let mut suspects: Vec<_> = rows.iter().flat_map(Suspect::all_of).collect();
    suspects
        .retain(|it| !rows.iter().any(|row| it.is_outlasted_by(row) || it.is_given_back_by(row)));

    let grown = |resource| {
        let of_resource = suspects.iter().filter(|suspect| suspect.floor.resource == resource);
        of_resource.map(|suspect| suspect.growth.bytes()).max()
    };
    let (heap, rss) = (grown(Resource::Heap), grown(Resource::Rss));
    if heap.zip(rss).is_some_and(|(heap, rss)| rss / 2 <= heap) {
        suspects.retain(|suspect| suspect.floor.resource != Resource::Rss);
    }
    let growing: Vec<_> = (rows.iter().filter(|_| heap.is_some()))
        .filter_map(|row| Some((row, row.live_series.growth(MIN_BYTES / 4)?)))
        .collect();
    let with_owners = |suspect: Suspect<'_>| {
        let is_heap = suspect.floor.resource == Resource::Heap;
        let leak =
            suspect.leak(if is_heap { owners(&growing, &suspect.growth) } else { Vec::new() });
        (leak, suspect.growth, suspect.floor.net)
    };
    let mut candidates: Vec<_> = suspects.into_iter().map(with_owners).collect();

    // A scope that holds the owner first, then the outermost, then the one that keeps the most.
    candidates.sort_by_key(|(leak, _, net)| {
        let holds_owner =
            leak.still_live.first().is_some_and(|owner| contains(&leak.path, &owner.path));
        (leak.resource as u8, !holds_owner, leak.path.matches('/').count(), Reverse(*net))
    });
    let mut verdicts: Vec<(Leak, Growth)> = Vec::new();
    for (leak, growth, _) in candidates {
        let is_the_same = |(other, its): &(Leak, Growth)| {
            (other.resource, &other.device) == (leak.resource, &leak.device)
                && its.overlaps(&growth)
        };
        if !verdicts.iter().any(is_the_same) {
            verdicts.push((leak, growth));
        }
    }
    verdicts
}

/// Of the paths whose live bytes are `growing`, the innermost that account for a good part of the
/// heap's growth.
fn owners(growing: &[(&Row, Growth)], heap: &Growth) -> Vec<StillLive> {
    let mut growing = growing.to_vec();
    growing.retain(|(_, growth)| growth.overlaps(heap) && growth.bytes() >= heap.bytes() / 5);

    // A path stands for itself and those inside it, unless one of those explains most of its growth.
    let is_explained = |(outer, growth): &&(&Row, Growth)| {
        growing
            .iter()
            .any(|(inner, its)| encloses(outer, inner) && its.bytes() >= growth.bytes() / 4 * 3)
    };
    let named: Vec<_> = growing.iter().filter(|path| !is_explained(path)).collect();
    let mut owners: Vec<_> = (named.iter())
        .filter(|(row, _)| !named.iter().any(|(outer, _)| encloses(outer, row)))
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

/// Whether `inner` is another scope, inside `outer`.
fn encloses(outer: &Row, inner: &Row) -> bool {
    inner.path != outer.path && contains(&outer.path, &inner.path)
}

/// Whether `inner` is `outer` or a path inside it.
pub(super) fn contains(outer: &str, inner: &str) -> bool {
    inner.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}
