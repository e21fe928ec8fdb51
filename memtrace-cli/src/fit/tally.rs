//! Calls that have the same setting, summed up.

use std::collections::BTreeMap;

use super::others::Seen;
use super::owners::Owner;

/// The lowest and the highest of some peaks.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub low: u64,
    pub high: u64,
}

impl Span {
    pub fn of(bytes: u64) -> Self {
        Self { low: bytes, high: bytes }
    }

    pub fn and(self, other: Self) -> Self {
        Self { low: self.low.min(other.low), high: self.high.max(other.high) }
    }

    pub fn width(self) -> u64 {
        self.high - self.low
    }
}

#[derive(Clone, Debug, Default)]
pub struct Tally {
    pub calls: u64,
    /// The exact peaks, by the index of their gauge.
    pub peaks: BTreeMap<usize, Span>,
    /// The peaks that are only lower bounds.
    pub bounds: BTreeMap<usize, Span>,
    /// How far the calls themselves raised each gauge.
    pub own_peaks: BTreeMap<usize, u64>,
    /// The process's highest peak during each path inside the scope, by gauge and path.
    pub phases: BTreeMap<(usize, usize), u64>,
    /// The highest peak of each such path's own.
    pub owners: BTreeMap<Owner, u64>,
    /// The fields that the question does not name, by their index.
    pub others: BTreeMap<usize, Seen>,
}

impl Tally {
    /// How many figures it holds for the paths inside the scope.
    pub fn size(&self) -> usize {
        self.phases.len() + self.owners.len()
    }

    pub fn merge(&mut self, other: &Self) {
        self.calls += other.calls;
        merge(&mut self.peaks, &other.peaks, Span::and);
        merge(&mut self.bounds, &other.bounds, Span::and);
        merge(&mut self.own_peaks, &other.own_peaks, u64::max);
        merge(&mut self.phases, &other.phases, u64::max);
        merge(&mut self.owners, &other.owners, u64::max);
        merge(&mut self.others, &other.others, Seen::and);
    }
}

fn merge<K: Copy + Ord, V: Copy>(
    into: &mut BTreeMap<K, V>,
    from: &BTreeMap<K, V>,
    combine: fn(V, V) -> V,
) {
    for (&key, &value) in from {
        into.entry(key).and_modify(|known| *known = combine(*known, value)).or_insert(value);
    }
}
