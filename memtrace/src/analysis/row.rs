//! What is kept of all the reports with one path.

use serde::{Deserialize, Serialize};

use super::mark::Mark;
use super::observation::resource_of;
use super::overview::ScopeStats;
use super::series::Series;
use super::totals::{MAX_TEXT_BYTES, Totals, VramPeak};
use crate::base::units::shortened;
use crate::model::report::Report;
use crate::model::resource::Resource;

/// More devices than any machine has, so that a damaged recording cannot use up memory.
const MAX_FLOORS: usize = 66;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Row {
    pub(super) path: String,
    /// Where in `path` the scope's name starts. A name may have slashes of its own.
    name_at: usize,
    pub(super) file: String,
    pub(super) line: u32,
    pub(super) first_start_ns: u64,
    /// The start of the latest call to have been sampled for leaks.
    last_start_ns: u64,
    pub(super) totals: Totals,
    vram: VramPeak,
    pub(super) floors: Vec<Floor>,
    /// `heap_live` at each exit.
    pub(super) live_series: Series,
}

/// The level of one space at the entry of each call.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Floor {
    pub(super) resource: Resource,
    pub(super) device: Option<String>,
    pub(super) series: Series,
    /// What the calls' own deltas add up to.
    pub(super) net: i128,
    /// The limit less the latest call's peak.
    pub(super) headroom: Option<u64>,
    /// The level at the latest call's entry.
    pub(super) latest: u64,
    /// The level at its exit.
    pub(super) latest_exit: u64,
    /// The alarm judges this floor again once `latest` is above this.
    pub(super) judge_above: u64,
}

impl Floor {
    pub(super) fn kind(&self) -> (Resource, Option<&str>) {
        (self.resource, self.device.as_deref())
    }
}

/// One report's figures for a floor.
#[derive(Clone, Copy)]
struct Sample {
    entry: u64,
    exit: u64,
    peak: u64,
    limit: Option<u64>,
}

impl Row {
    pub(super) fn is_sound(&self) -> bool {
        let mut series = self.floors.iter().map(|floor| &floor.series).chain([&self.live_series]);
        let outer = self.path.get(..self.name_at);
        outer.is_some_and(|outer| outer.is_empty() || outer.ends_with('/'))
            && self.totals.is_sound()
            && !self.totals.is_empty()
            && self.vram.is_sound()
            && self.floors.len() <= MAX_FLOORS
            && self.floors.iter().all(|floor| floor.net.unsigned_abs() < 1 << 120)
            && series.all(|series| series.is_sound(self.totals.calls))
    }

    pub(super) fn new(path: &str, name: &str) -> Self {
        let outer =
            path.strip_suffix(name).filter(|outer| outer.is_empty() || outer.ends_with('/'));
        let name_at = outer.map_or_else(|| path.rfind('/').map_or(0, |slash| slash + 1), str::len);
        Self { path: path.to_owned(), name_at, first_start_ns: u64::MAX, ..Self::default() }
    }

    pub(super) fn of(report: &Report) -> Self {
        let file = shortened(&report.file, MAX_TEXT_BYTES).into_owned();
        Self { file, line: report.line, ..Self::new(&report.path, &report.scope) }
    }

    pub(super) fn parent_path(&self) -> Option<&str> {
        Some(&self.path[..self.name_at.checked_sub(1)?])
    }

    #[inline]
    pub(super) fn add(&mut self, report: &Report) {
        self.first_start_ns = self.first_start_ns.min(report.start_ns);
        self.totals.add(report);
        self.vram.add(report);
    }

    /// Notes the floors that a call began on. Calls that overlap end out of order, and then only
    /// those that keep the series in order are sampled.
    #[inline]
    pub(super) fn sample_floors(&mut self, report: &Report) {
        if report.recursive || report.start_ns < self.last_start_ns {
            return;
        }
        self.last_start_ns = report.start_ns;
        let limit = report.memory_limit_bytes;
        if let (Some(entry), Some(exit)) =
            (report.process_heap_entry_bytes, report.process_heap_bytes)
        {
            // The limit is on the resident set, which holds more than the heap.
            let peak = report.process_heap_peak_bytes.max(report.rss_bytes).unwrap_or(exit);
            self.sample(Resource::Heap, None, Sample { entry, exit, peak, limit });
        }
        if let (Some(exit), Some(delta)) = (report.rss_bytes, report.rss_delta_bytes) {
            let entry = exit.saturating_sub_signed(delta);
            self.sample(Resource::Rss, None, Sample { entry, exit, peak: exit, limit });
        }
        for device in &report.devices {
            if let (Some(exit), Some(delta)) = (device.vram_current_bytes, device.vram_delta_bytes)
            {
                let resource = resource_of(device.vram_source);
                // What others hold on the card is not ours to grow into.
                let ours = device.vram_reserved_bytes.unwrap_or(exit);
                let others = device.vram_device_used_bytes.unwrap_or(0).saturating_sub(ours);
                let limit = device.vram_total_bytes.map(|total| total.saturating_sub(others));
                let (entry, peak) = (exit.saturating_sub_signed(delta), device.vram_peak_bytes);
                let name = shortened(&device.device, MAX_TEXT_BYTES);
                self.sample(resource, Some(&name), Sample { entry, exit, peak, limit });
            }
        }
        if let Some(live) = report.heap_live_bytes {
            self.live_series.push(self.totals.calls, report.start_ns, live);
        }
    }

    /// Like [`sample_floors`](Self::sample_floors), for a call whose report was thinned away.
    pub(super) fn sample_mark(&mut self, mark: Mark) {
        if mark.start_ns < self.last_start_ns {
            return;
        }
        for floor in &mut self.floors {
            let bytes = match floor.resource {
                Resource::Heap => mark.heap_bytes,
                Resource::Rss => mark.rss_bytes,
                Resource::Vram | Resource::WholeCard => continue,
            };
            if bytes > 0 {
                floor.series.push(self.totals.calls, mark.start_ns, bytes);
            }
        }
    }

    #[inline]
    fn sample(&mut self, resource: Resource, device: Option<&str>, sample: Sample) {
        let is_it = |floor: &Floor| floor.kind() == (resource, device);
        let index = self.floors.iter().position(is_it).unwrap_or(self.floors.len());
        if index == self.floors.len() && index < MAX_FLOORS {
            self.floors.push(Floor {
                resource,
                device: device.map(str::to_owned),
                series: Series::default(),
                net: 0,
                headroom: None,
                latest: 0,
                latest_exit: 0,
                judge_above: sample.entry,
            });
        }
        if let Some(floor) = self.floors.get_mut(index) {
            floor.series.push(self.totals.calls, self.last_start_ns, sample.entry);
            floor.net += i128::from(sample.exit) - i128::from(sample.entry);
            floor.headroom = sample.limit.map(|limit| limit.saturating_sub(sample.peak));
            (floor.latest, floor.latest_exit) = (sample.entry, sample.exit);
        }
    }

    pub(super) fn stats(&self, depth: usize) -> ScopeStats {
        let (scope, path) = (self.path[self.name_at..].to_owned(), self.path.clone());
        ScopeStats { scope, path, depth, ..self.totals.stats(&self.vram) }
    }
}
