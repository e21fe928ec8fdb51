//! Pairs up two runs' scopes, figures and leaks.

use std::collections::HashMap;
use std::fmt::{self, Display, Formatter};

use memtrace::__private::analysis::{Run, resources_in};
use memtrace::__private::render::resource_name;
use memtrace::summary::{Leak, Resource, ScopeStats};

use super::change::{Change, Judgement, Kind, Side, Thresholds, Value, judge};

pub struct Comparison<'a> {
    /// The whole process, the new run's scopes in its order, then those that are gone.
    pub scopes: Vec<Scope<'a>>,
    pub leaks: Vec<LeakChange<'a>>,
}

pub struct Scope<'a> {
    pub path: &'a str,
    pub only_in: Option<Side>,
    pub changes: Vec<Change>,
}

pub struct LeakChange<'a> {
    pub status: LeakStatus,
    pub leak: &'a Leak,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LeakStatus {
    New,
    Faster,
    Known,
    Gone,
}

impl<'a> Comparison<'a> {
    pub fn new(base: &'a Run, new: &'a Run, limits: Thresholds) -> Self {
        let mut unmatched: HashMap<_, _> =
            base.overview.scopes.iter().map(|it| (&it.path, it)).collect();
        let alone = |path, side| Scope { path, only_in: Some(side), changes: Vec::new() };

        let changes = process_changes([base, new], limits);
        let mut scopes = vec![Scope { path: "(process)", only_in: None, changes }];
        for stats @ ScopeStats { path, .. } in &new.overview.scopes {
            scopes.push(match unmatched.remove(path) {
                Some(old) => {
                    Scope { path, only_in: None, changes: scope_changes([old, stats], limits) }
                }
                None => alone(path, Side::New),
            });
        }
        let gone = base.overview.scopes.iter().filter(|stats| unmatched.contains_key(&stats.path));
        scopes.extend(gone.map(|stats| alone(&stats.path, Side::Base)));

        Self { scopes, leaks: leak_changes(&base.overview.leaks, &new.overview.leaks, limits) }
    }

    pub fn judged_anything(&self) -> bool {
        self.judgements()
            .any(|it| matches!(it, Judgement::Within | Judgement::Noise | Judgement::Regressed))
    }

    pub fn failures(&self) -> u64 {
        let figures = self.judgements().filter(|&judgement| judgement == Judgement::Regressed);
        let leaks = self
            .leaks
            .iter()
            .filter(|it| matches!(it.status, LeakStatus::New | LeakStatus::Faster));
        (figures.count() + leaks.count()) as u64
    }

    fn judgements(&self) -> impl Iterator<Item = Judgement> {
        self.scopes.iter().flat_map(|scope| &scope.changes).map(|change| change.judgement)
    }
}

/// Devices are compared by the highest peak on any, since a job may be given another card each time.
fn process_changes(runs: [&Run; 2], limits: Thresholds) -> Vec<Change> {
    let change = |resource: Resource| {
        let peaks = runs.map(|run| {
            let highest = run.highest(resource)?;
            Some(Value { amount: highest.peak_bytes.into(), exact: highest.peak_exact })
        });
        let kind = match resource {
            Resource::Heap | Resource::Vram => Kind::Shared,
            _ => Kind::Sampled,
        };
        Change::new(&format!("{} peak", resource_name(resource)), kind, peaks, limits)
    };
    resources_in(runs).into_iter().filter_map(change).collect()
}

fn scope_changes(scopes: [&ScopeStats; 2], limits: Thresholds) -> Vec<Change> {
    let vram = scopes
        .map(|it| Some(Value { amount: it.vram_peak_bytes?.into(), exact: it.vram_peak_exact? }));
    let vram_kind =
        if vram.iter().flatten().all(|it| it.exact) { Kind::Shared } else { Kind::Sampled };
    let figures = [
        ("VRAM peak", vram_kind, vram),
        ("heap peak", Kind::OwnHeap, scopes.map(|it| it.heap_peak_delta_bytes.map(Value::exact))),
        ("heap net", Kind::NetHeap, scopes.map(|it| it.heap_delta_bytes.map(Value::exact))),
        ("median time", Kind::Time, scopes.map(|it| it.median_ns.map(Value::exact))),
    ];
    let change = |(figure, kind, values)| Change::new(figure, kind, values, limits);
    figures.into_iter().filter_map(change).collect()
}

fn leak_changes<'a>(base: &'a [Leak], new: &'a [Leak], limits: Thresholds) -> Vec<LeakChange<'a>> {
    let is_same = |a: &Leak, b: &Leak| a.resource == b.resource && a.path == b.path;
    let gone = base.iter().filter(|old| !new.iter().any(|leak| is_same(old, leak)));
    let gone = gone.map(|leak| LeakChange { status: LeakStatus::Gone, leak });
    let present = new.iter().map(|leak| {
        let old_rate =
            base.iter().filter(|old| is_same(old, leak)).map(|old| old.bytes_per_call).max();
        let judgement = |rate: u64| {
            judge(rate.into(), leak.bytes_per_call.into(), Kind::OwnHeap, limits.memory)
        };
        let status = match old_rate.map(judgement) {
            None => LeakStatus::New,
            Some(Judgement::Regressed) => LeakStatus::Faster,
            Some(_) => LeakStatus::Known,
        };
        LeakChange { status, leak }
    });
    gone.chain(present).collect()
}

impl Display for LeakStatus {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::New => "FAIL, new leak",
            Self::Faster => "FAIL, faster than in base",
            Self::Known => "already in base",
            Self::Gone => "only in base",
        })
    }
}
