//! From all of a run's records to its overview.

use memtrace_format::record::Record;

use crate::counts::{Counts, Facts};
use crate::latest::Latest;
use crate::leaks;
use crate::leaks::verdict::Leak;
use crate::names::Names;
use crate::overview::Overview;

/// Every record so far, in bounded memory.
#[derive(Debug, Default)]
pub struct Analysis {
    /// What the calls add up to.
    pub counts: Counts,
    /// The rest.
    pub latest: Latest,
}

impl Analysis {
    /// Adds the next record.
    pub fn add(&mut self, record: Record<'_>) {
        self.counts.add(record);
        self.latest.add(record);
    }

    /// The tree, the peaks and the verdicts.
    pub fn overview(&self) -> Overview {
        overview_of(&self.counts.facts(), &self.latest)
    }
}

/// The overview of a run, live or recorded.
pub fn overview_of(facts: &Facts, latest: &Latest) -> Overview {
    let names = Names::of(facts);
    let verdicts = leaks::judge(facts, latest);
    let mut out_of_memory = latest.out_of_memory(facts);
    for failure in &mut out_of_memory {
        let is_there =
            |leak: &Leak| (leak.resource, &leak.device) == (failure.resource, &failure.device);
        failure.follows_a_leak = verdicts.leaks.iter().any(is_there);
    }
    Overview {
        scopes: facts.scopes(&names, &verdicts.leaks, latest.end()),
        leaks: verdicts.leaks,
        kept: verdicts.kept,
        findings: verdicts.findings,
        overflow_reports: facts.overflow().map_or(0, |row| row.totals.reports),
        peaks: latest.peaks(&facts.levels),
        out_of_memory,
        rss_parts: latest.host().map(|host| host.highest.parts),
        children_peak_bytes: latest.host().and_then(|host| Some(host.children?.peak_bytes)),
        host: latest.host().cloned(),
        names,
    }
    .into_shown()
}
