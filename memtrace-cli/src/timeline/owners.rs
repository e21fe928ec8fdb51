//! Who held one space, over a whole run.

use std::sync::Arc;

use super::buckets::Point;
use super::division::{self, Division};

use super::past::{Basis, Ownership};
use super::thinned::{Merge, Thinned};
use memtrace_format::holdings::Holdings;
use memtrace_format::host::Host;
use memtrace_format::space::SpaceId;

#[derive(Debug, Default)]
pub(super) struct Owners {
    read: Thinned<Stretch>,
    latest: Option<Arc<Division>>,
    /// These two outlast any thinning.
    peak: Option<Arc<Division>>,
    refusal: Option<Arc<Division>>,
}

/// The moments that stand for a bucket.
#[derive(Clone, Debug)]
struct Stretch {
    first: Arc<Division>,
    high: Arc<Division>,
    last: Arc<Division>,
}

impl Merge for Stretch {
    fn merge(&mut self, other: &Self) {
        if other.first.at_ns < self.first.at_ns {
            self.first = Arc::clone(&other.first);
        }
        if other.high.bytes > self.high.bytes {
            self.high = Arc::clone(&other.high);
        }
        if other.last.at_ns >= self.last.at_ns {
            self.last = Arc::clone(&other.last);
        }
    }
}

impl Owners {
    pub(super) fn add_reading(&mut self, held: &Holdings, at_ns: u64, basis: Basis, max: usize) {
        self.keep(Division::of(held, at_ns, basis, self.latest.as_deref()), max);
    }

    /// Adds a sample's parts of the resident set, and the highest reading so far.
    pub(super) fn add_parts(&mut self, host: &Host, at_ns: u64, max: usize) {
        self.keep(Division::of_parts(&host.parts, at_ns, Basis::Sample), max);
        self.keep(Division::of_parts(&host.highest.parts, host.highest.at_ns, Basis::Peak), max);
    }

    /// The highest point that a record has told of.
    pub(super) fn peak(&self) -> Option<&Division> {
        self.peak.as_deref()
    }

    /// Takes in what a checkpoint has of the same space.
    pub(super) fn restore(&mut self, past: &Ownership, max_buckets: usize) {
        Division::all_in(past).for_each(|moment| self.keep(moment, max_buckets));
    }

    fn keep(&mut self, moment: Division, max_buckets: usize) {
        let moment = Arc::new(moment);
        match moment.basis {
            // The end of a run repeats its peak, long after it was first noticed.
            Basis::Peak if self.peak.as_ref().is_some_and(|it| it.bytes >= moment.bytes) => {}
            Basis::Peak => self.peak = Some(moment),
            Basis::Refusal => self.refusal = Some(moment),
            Basis::Sample => {
                add(&mut self.read, &moment, max_buckets);
                self.latest = Some(moment);
            }
        }
    }

    /// The moments of at most `max_buckets` buckets, with the peak where the space's line is
    /// `highest`. `None` if no owner is on record.
    pub(super) fn list(
        &self,
        space: &SpaceId,
        highest: Option<Point>,
        max_buckets: usize,
    ) -> Option<Ownership> {
        let thinned = self.read.thinned_to(max_buckets);
        // The parts of the resident set are a reading, with a time of its own.
        let highest = highest.filter(|_| *space != SpaceId::RSS);
        let pinned = [
            self.peak.as_deref().and_then(|peak| Some((time_of(peak, highest)?, peak))),
            self.refusal.as_deref().map(|refusal| (refusal.at_ns, refusal)),
        ];
        let mut moments: Vec<_> = telling(&thinned).map(|it| (it.at_ns, it)).collect();
        moments.dedup_by_key(|(at_ns, moment)| (*at_ns, moment.bytes));
        moments.retain(|(at_ns, _)| pinned.iter().flatten().all(|pinned| pinned.0 != *at_ns));
        moments.extend(pinned.into_iter().flatten());
        moments.sort_by_key(|(at_ns, _)| *at_ns);
        (!moments.is_empty()).then(|| division::listed(space.clone(), &moments))
    }
}

fn add(moments: &mut Thinned<Stretch>, moment: &Arc<Division>, max_buckets: usize) {
    let [first, high, last] = [moment; 3].map(Arc::clone);
    moments.add(moment.at_ns, &Stretch { first, high, last }, max_buckets);
}

/// Each bucket's highest moment, and its edges where no other bucket is near: a line from the
/// highest across a quiet time would show memory that was not there.
fn telling(moments: &Thinned<Stretch>) -> impl Iterator<Item = &Division> {
    let (stretches, width_ns) = (moments.values().collect::<Vec<_>>(), moments.stretch_ns());
    let are_apart = move |earlier: Option<&&Stretch>, later: Option<&&Stretch>| {
        let gap = earlier.zip(later).map(|(a, b)| b.first.at_ns.saturating_sub(a.last.at_ns));
        gap.is_none_or(|gap| gap > width_ns)
    };
    (0..stretches.len()).flat_map(move |index| {
        let (stretch, before) = (stretches[index], index.checked_sub(1));
        let starts = are_apart(before.map(|before| &stretches[before]), Some(&stretch));
        let ends = are_apart(Some(&stretch), stretches.get(index + 1));
        let edges = [starts.then_some(&*stretch.first), ends.then_some(&*stretch.last)];
        [edges[0], Some(&*stretch.high), edges[1]].into_iter().flatten()
    })
}

/// A peak goes where the line shows it, if that does: a call's is drawn in the call's middle. `None`
/// if the run went on to die well above it.
fn time_of(peak: &Division, highest: Option<Point>) -> Option<u64> {
    let slack = peak.bytes / 100;
    match highest {
        Some(point) if point.bytes.abs_diff(peak.bytes) <= slack => Some(point.at_ns),
        Some(point) if point.bytes > peak.bytes => None,
        _ => Some(peak.at_ns),
    }
}
