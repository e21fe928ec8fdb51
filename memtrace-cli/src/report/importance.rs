//! Which scopes get the lanes and the rows, where a run has more than a page has room for.

use std::collections::HashSet;

use crate::run::Run;
use memtrace::summary::ScopeStats;

/// Every path once: those that were open at the end, those that a verdict names, and then the rest
/// by their time or their memory, whichever comes closer to the run's largest.
pub fn ranked(run: &Run) -> Vec<&str> {
    let overview = &run.overview;
    let open = run.open.iter().rev().map(|call| &*call.path);
    let died = overview.out_of_memory.iter().map(|failure| &*failure.path);
    let leaks = overview
        .leaks
        .iter()
        .flat_map(|leak| leak.still_live.iter().map(|owner| &*owner.path).chain([&*leak.path]));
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
    let all = open.chain(died).chain(leaks).chain(peaks).chain(scopes.into_iter().map(|it| it.1));
    all.filter(|path| seen.insert(*path)).collect()
}
