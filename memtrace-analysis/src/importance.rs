//! Which scopes get the rows, where a run has more than a screen or a page has room for.

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::overview::Overview;
use crate::stats::ScopeStats;

/// Every path once: the `first`, those that a verdict or a peak names, and then the rest by their time
/// or their memory, whichever comes closer to the run's largest.
pub fn ranked<'a>(overview: &'a Overview, first: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let refused = overview.out_of_memory.iter().map(|failure| &*failure.path);
    let rises = overview.leaks.iter().chain(&overview.kept);
    let rising =
        rises.flat_map(|leak| leak.still_live.iter().map(|it| &*it.path).chain([&*leak.path]));
    let peaks = overview.peaks.iter().filter_map(|peak| peak.path.as_deref());

    let measures: [fn(&ScopeStats) -> u64; 3] = [
        |it| it.total_ns.max(it.device_total_ns).unwrap_or(0),
        |it| it.heap_peak_delta_bytes.max(it.heap_live_bytes).unwrap_or(0),
        |it| it.vram_own_peak_bytes.or(it.vram_delta_bytes.map(i64::unsigned_abs)).unwrap_or(0),
    ];
    let largest = measures.map(|of| overview.scopes.iter().map(of).max().unwrap_or(0).max(1));
    let weight = |stats| {
        let shares = measures.iter().zip(largest).map(|(of, most)| of(stats) as f64 / most as f64);
        shares.fold(0.0, f64::max)
    };
    let mut scopes: Vec<_> = overview.scopes.iter().map(|it| (weight(it), &*it.path)).collect();
    scopes.sort_by(|a, b| b.0.total_cmp(&a.0));

    let mut seen = HashSet::new();
    let named = first.chain(refused).chain(rising).chain(peaks);
    named.chain(scopes.into_iter().map(|it| it.1)).filter(|path| seen.insert(*path)).collect()
}

/// The indices of the rows to show of a `tree` of paths and depths: the first of the `ranked`, each with
/// the scopes around it.
pub fn chosen<'a>(
    tree: impl Iterator<Item = (&'a str, usize)>,
    ranked: &[&str],
    max_rows: usize,
) -> BTreeSet<usize> {
    let (mut indices, mut parents, mut above) = (HashMap::new(), Vec::new(), Vec::new());
    for (index, (path, depth)) in tree.enumerate() {
        while above.pop_if(|&mut (_, outer_depth)| outer_depth >= depth).is_some() {}
        parents.push(above.last().map(|&(outer, _)| outer));
        above.push((index, depth));
        indices.insert(path, index);
    }
    let mut chosen = BTreeSet::new();
    for &index in ranked.iter().filter_map(|path| indices.get(path)) {
        let line = std::iter::successors(Some(index), |&index| parents[index]);
        let missing: Vec<_> = line.take_while(|index| !chosen.contains(index)).collect();
        chosen.extend(missing.into_iter().rev().take(max_rows - chosen.len()));
    }
    chosen
}
