//! From the summary's overview to the figure of each series.

use super::board::Sheet;
use super::catalog;
use super::labels::{Labeller, Labels};
use memtrace_analysis::leaks::verdict::Leak;
use memtrace_analysis::names::Names;
use memtrace_analysis::observation;
use memtrace_analysis::overview::Overview;
use memtrace_analysis::per_space::PerSpace;
use memtrace_analysis::stats::ScopeStats;
use memtrace_format::holdings::{Holdings, MEMTRACE, Refusal, label};
use memtrace_format::record::Sample;

/// What has to be remembered from one moment to the next.
#[derive(Debug, Default)]
pub(super) struct Figures {
    labeller: Labeller,
}

fn whole(count: impl Into<Option<u64>>) -> Option<f64> {
    count.into().map(|count| count as f64)
}

fn seconds(ns: Option<u64>) -> Option<f64> {
    ns.map(|ns| ns as f64 / 1e9)
}

impl Figures {
    /// `refusals` are the last of each space.
    pub(super) fn of(
        &mut self,
        sample: &Sample,
        overview: &Overview,
        refusals: &[Refusal],
    ) -> Sheet {
        let mut sheet = Sheet::default();
        self.put_memory(&mut sheet, sample, overview);
        if let Some(host) = &sample.host {
            for (part, bytes) in host.parts.each() {
                sheet.put(&catalog::RSS_PART, &Labeller::part(part), whole(bytes));
            }
            sheet.put(
                &catalog::CHILDREN,
                &Labels::default(),
                whole(host.children.map(|it| it.bytes)),
            );
        }
        for holdings in &sample.holdings {
            self.put_owners(&mut sheet, holdings, &overview.names);
        }
        for stats in &overview.scopes {
            self.put_scope(&mut sheet, stats);
        }
        for refusal in refusals {
            self.put_refusal(&mut sheet, refusal);
        }
        for leak in &overview.leaks {
            self.put_leak(&mut sheet, leak);
        }
        sheet
    }

    fn put_memory(&mut self, sheet: &mut Sheet, sample: &Sample, overview: &Overview) {
        let mut levels = PerSpace::default();
        for observation in observation::levels_in(sample) {
            if let Some((_, level)) = levels.entry(&observation) {
                *level = (observation.bytes, observation.reserved_bytes, observation.limit_bytes);
            }
        }
        for (space, (used, reserved, limit)) in levels.into_vec() {
            if let Some(labels) = self.labeller.space(space.resource, space.device.as_deref()) {
                sheet.put(&catalog::USED, &labels, whole(used));
                sheet.put(&catalog::RESERVED, &labels, whole(reserved));
                sheet.put(&catalog::LIMIT, &labels, whole(limit.filter(|&limit| limit > 0)));
            }
        }
        for peak in &overview.peaks {
            if let Some(labels) = self.labeller.space(peak.resource, peak.device.as_deref()) {
                sheet.put(&catalog::PEAK, &labels, whole(peak.bytes));
            }
        }
    }

    fn space_of(&mut self, holdings: &Holdings) -> Option<Labels> {
        self.labeller.space(holdings.resource, holdings.device.as_deref())
    }

    fn put_owners(&mut self, sheet: &mut Sheet, holdings: &Holdings, names: &Names) {
        let Some(space) = self.space_of(holdings) else { return };
        // They add up to the memory in use, which is the program's alone.
        for owner in holdings.owners.iter().filter(|owner| owner.path != MEMTRACE) {
            let name = label(&names.shown(&owner.path), owner.thread.as_deref(), None).into_owned();
            let labels = self.labeller.owner(&space, &name, owner.bytes, holdings.bytes);
            sheet.put(&catalog::OWNER, &labels, whole(owner.bytes));
        }
        // Refusals are heard wherever owners are, and a counter must be seen at 0 for its first
        // rise to show.
        sheet.put(&catalog::FAILURES, &space, Some(0.0));
    }

    fn put_scope(&mut self, sheet: &mut Sheet, stats: &ScopeStats) {
        let own = self.labeller.scope(&stats.path);
        // Percentiles do not add up, so the other scopes have none.
        if let Some(labels) = &own {
            sheet.put(&catalog::MEDIAN, labels, seconds(stats.median_ns));
            sheet.put(&catalog::P99, labels, seconds(stats.p99_ns));
        }
        let labels = &own.unwrap_or_else(Labeller::other_scopes);
        sheet.put(&catalog::CALLS, labels, whole(stats.calls));
        sheet.put(&catalog::REPORTS, labels, whole(stats.reports));
        sheet.put(&catalog::ELAPSED, labels, seconds(stats.total_ns));
        sheet.put(&catalog::DEVICE_ELAPSED, labels, seconds(stats.device_total_ns));
        sheet.put(&catalog::HEAP_PEAK, labels, whole(stats.heap_peak_delta_bytes));
        sheet.put(&catalog::VRAM_OWN_PEAK, labels, whole(stats.vram_own_peak_bytes));
        sheet.put(&catalog::VRAM_PEAK, labels, whole(stats.vram_peak_bytes));
    }

    fn put_refusal(&mut self, sheet: &mut Sheet, refusal: &Refusal) {
        let Some(space) = self.space_of(&refusal.holdings) else { return };
        sheet.put(&catalog::FAILURES, &space, whole(refusal.count));
        sheet.put(&catalog::FAILURE_SIZE, &space, whole(refusal.requested_bytes));
        sheet.put(&catalog::FAILURE_RECOVERED, &space, Some(refusal.recovered.into()));
    }

    fn put_leak(&mut self, sheet: &mut Sheet, leak: &Leak) {
        let Some(space) = self.labeller.space(leak.resource, leak.device.as_deref()) else {
            return;
        };
        let labels = &self.labeller.leak(&space, &leak.path);
        sheet.put(&catalog::LEAKED, labels, whole(leak.to_bytes.saturating_sub(leak.from_bytes)));
        sheet.put(&catalog::LEAK_RATE, labels, whole(leak.bytes_per_call));
        // A series that was left out would read as a leak that has ended.
        sheet.put(&catalog::TIME_LEFT, labels, seconds(leak.time_left_ns).or(Some(f64::NAN)));
        for owner in &leak.still_live {
            let labels = self
                .labeller
                .leak_owner(labels, &label(&owner.path, owner.thread.as_deref(), None));
            sheet.put(&catalog::LEAK_OWNER, &labels, whole(owner.bytes));
        }
    }
}
