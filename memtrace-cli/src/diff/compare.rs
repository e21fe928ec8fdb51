//! Pairs up two runs' peaks, scopes and figures.

use std::collections::HashMap;

use crate::run::Run;
use memtrace::summary::{Peak, Resource, ScopeStats};
use memtrace_format::space::{is_host_pool, listing_order};
use memtrace_format::units::Printable;

use super::change::{Change, Judgement, Kind, Side, Thresholds, Value};
use super::owners::{self, OwnerChange};
use super::verdicts::{self, VerdictChange};

pub struct Comparison<'a> {
    pub peaks: Vec<PeakChange<'a>>,
    /// The new run's scopes in its order, then those that are gone.
    pub scopes: Vec<Scope<'a>>,
    pub verdicts: Vec<VerdictChange<'a>>,
}

/// The whole process's peak of one resource.
pub struct PeakChange<'a> {
    pub change: Change,
    /// What its pool or cache had taken.
    pub reserved: Option<Change>,
    pub owners: Vec<OwnerChange>,
    /// The scope that reached it in the new run.
    pub reached_in: Option<&'a str>,
}

pub struct Scope<'a> {
    pub path: &'a str,
    pub only_in: Option<Side>,
    pub changes: Vec<Change>,
}

impl<'a> Comparison<'a> {
    pub fn new(base: &'a Run, new: &'a Run, limits: Thresholds) -> Self {
        let mut unmatched: HashMap<_, _> =
            base.overview.scopes.iter().map(|it| (&it.path, it)).collect();
        let alone = |path, side| Scope { path, only_in: Some(side), changes: Vec::new() };

        let mut scopes = Vec::new();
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

        // Devices are compared by the highest peak on any, since a job may be given another card
        // each time. A space keeps its name.
        let spaces =
            [base, new].into_iter().flat_map(|run| &run.memory).map(|memory| &memory.space);
        let mut spaces: Vec<_> = spaces
            .map(|it| {
                let is_named = |name: &&str| it.resource == Resource::Space || is_host_pool(name);
                (it.resource, it.device.as_deref().filter(is_named))
            })
            .collect();
        spaces.sort_by_key(|&(resource, name)| (listing_order(resource), name));
        spaces.dedup();
        let peaks = spaces
            .into_iter()
            .filter_map(|space| PeakChange::new(space, [base, new], limits))
            .collect();
        Self { peaks, scopes, verdicts: verdicts::changes(&base.overview, &new.overview, limits) }
    }

    pub fn judged_anything(&self) -> bool {
        self.judgements().any(|it| !matches!(it, Judgement::NotJudged | Judgement::OnlyIn(_)))
    }

    pub fn failures(&self) -> u64 {
        let figures = self.judgements().filter(|&judgement| judgement == Judgement::Regressed);
        (figures.count() + self.verdicts.iter().filter(|verdict| verdict.fails()).count()) as u64
    }

    fn judgements(&self) -> impl Iterator<Item = Judgement> {
        let peaks = self.peaks.iter().flat_map(PeakChange::changes);
        let scopes = self.scopes.iter().flat_map(|scope| &scope.changes);
        peaks.chain(scopes).map(|change| change.judgement)
    }
}

impl<'a> PeakChange<'a> {
    fn new(
        (resource, name): (Resource, Option<&str>),
        runs: [&'a Run; 2],
        limits: Thresholds,
    ) -> Option<Self> {
        let peaks = runs.map(|run| {
            let is_it = |peak: &&Peak| {
                let device = peak.device.as_deref();
                let is_named = name.is_some() || device.is_some_and(is_host_pool);
                peak.resource == resource && (!is_named || device == name)
            };
            run.overview.peaks.iter().filter(is_it).max_by_key(|peak| peak.bytes)
        });
        let values = peaks.map(|peak| {
            peak.map(|it| Value { amount: it.program_bytes().into(), exact: it.exact })
        });
        let kind = if matches!(resource, Resource::Rss | Resource::WholeCard) {
            Kind::Sampled
        } else {
            Kind::Shared
        };
        let name = Printable(name.unwrap_or(resource.name())).to_string();
        let mut change = Change::new(&format!("{name} peak"), kind, values, limits)?;
        if let (Resource::Rss, [base, Some(new)]) =
            (resource, runs.map(|run| run.mapped_file_bytes))
        {
            change.excuse_mapped_files(new.saturating_sub(base.unwrap_or(0)), limits);
        }
        let owners =
            peaks[0].zip(peaks[1]).map(|peaks| owners::changes(&name, peaks.into(), limits));
        let reached_in = peaks[1].and_then(|peak| peak.path.as_deref());
        let reserved = peaks.map(|peak| peak?.reserved_bytes.map(Value::exact));
        let reserved = Some(reserved).filter(|both| both.iter().all(Option::is_some));
        let reserved = reserved
            .and_then(|it| Change::new(&format!("{name} reserved"), Kind::Sampled, it, limits));
        Some(Self { change, reserved, owners: owners.unwrap_or_default(), reached_in })
    }

    /// The peak's own, its reserve's, and its owners'.
    pub fn changes(&self) -> impl Iterator<Item = &Change> {
        std::iter::once(&self.change)
            .chain(&self.reserved)
            .chain(self.owners.iter().map(|owner| &owner.change))
    }
}

fn scope_changes(scopes: [&ScopeStats; 2], limits: Thresholds) -> Vec<Change> {
    let vram = scopes
        .map(|it| Some(Value { amount: it.vram_peak_bytes?.into(), exact: it.vram_peak_exact? }));
    let vram_kind =
        if vram.iter().flatten().all(|it| it.exact) { Kind::Shared } else { Kind::Sampled };
    let or_estimated =
        |kind| if scopes.iter().any(|it| it.heap_estimated) { Kind::Estimated } else { kind };
    let figures = [
        (if scopes[1].is_of_a_space { "space peak" } else { "VRAM peak" }, vram_kind, vram),
        (
            "heap peak",
            or_estimated(Kind::OwnHeap),
            scopes.map(|it| it.heap_peak_delta_bytes.map(Value::exact)),
        ),
        (
            "heap net",
            or_estimated(Kind::NetHeap),
            scopes.map(|it| it.heap_delta_bytes.map(Value::exact)),
        ),
        ("median time", Kind::Time, scopes.map(|it| it.median_ns.map(Value::exact))),
    ];
    let change = |(figure, kind, values)| Change::new(figure, kind, values, limits);
    figures.into_iter().filter_map(change).collect()
}
