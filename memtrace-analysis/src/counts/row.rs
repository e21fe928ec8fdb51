//! What is kept of all the reports with one path.

use memtrace_format::record::DeviceTime;
use memtrace_format::report::Report;
use memtrace_format::source;
use memtrace_format::units::shortened;
use serde::{Deserialize, Serialize};

use super::floors::Floors;
use super::histogram::Histogram;
use super::totals::{MAX_DEVICES, MAX_TEXT_BYTES, Totals, VramPeak};
use crate::stats::ScopeStats;

/// The path of the row for all the reports that there is no other row for.
pub(crate) const OVERFLOW: &str = "(other names)";

/// The calls with one path.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Row {
    /// The path.
    pub path: String,
    /// Where in `path` the scope's name starts. A name may have slashes of its own.
    name_at: usize,
    pub(crate) file: String,
    pub(crate) line: u32,
    /// The type whose method it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) self_type: Option<String>,
    pub(crate) totals: Totals,
    vram: VramPeak,
    device_times: Vec<DeviceTimes>,
    pub(crate) floors: Floors,
}

/// One device's times for the calls that did not wait for it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct DeviceTimes {
    device: String,
    calls: u64,
    total_ns: u64,
    each_ns: Histogram,
}

impl Row {
    pub(crate) fn new(path: String, name: &str) -> Self {
        let outer =
            path.strip_suffix(name).filter(|outer| outer.is_empty() || outer.ends_with('/'));
        let name_at = outer.map_or_else(|| path.rfind('/').map_or(0, |slash| slash + 1), str::len);
        Self { path, name_at, ..Self::default() }
    }

    /// An empty row for `report`, whose path is `path` or belongs to that family.
    pub(super) fn of(report: &Report, path: String) -> Self {
        let file = shortened(&report.file, MAX_TEXT_BYTES).into_owned();
        let self_type = report.self_type.as_ref().map(|it| shortened(it, MAX_TEXT_BYTES).into());
        let own = Self {
            file,
            line: report.line,
            self_type,
            ..Self::new(report.path.to_string(), &report.scope)
        };
        own.under(path)
    }

    /// A copy without the floors, under its family's `path`, which has as many slashes as its own.
    pub(crate) fn under(&self, path: String) -> Self {
        let outer = self.path[..self.name_at].matches('/').count();
        let name_at = path.split_inclusive('/').take(outer).map(str::len).sum();
        let Self { file, line, self_type, totals, vram, device_times, .. } = self;
        Self {
            path,
            name_at,
            file: file.clone(),
            line: *line,
            self_type: self_type.clone(),
            totals: totals.clone(),
            vram: vram.clone(),
            device_times: device_times.clone(),
            floors: Floors::default(),
        }
    }

    pub(super) fn is_sound(&self) -> bool {
        let outer = self.path.get(..self.name_at);
        outer.is_some_and(|outer| outer.is_empty() || outer.ends_with('/'))
            && self.totals.is_sound()
            && self.vram.is_sound()
            && self.floors.is_sound()
            && self.device_times.len() <= MAX_DEVICES
            && self.device_times.iter().all(|times| times.each_ns.is_sound())
    }

    pub(super) fn add(&mut self, report: &Report) {
        self.totals.add(report);
        self.vram.add(report);
    }

    pub(super) fn add_device_time(&mut self, time: &DeviceTime) {
        let (device, total_ns) =
            (shortened(&time.device, MAX_TEXT_BYTES).into_owned(), time.device_elapsed_ns);
        let mut one = DeviceTimes { device, calls: 1, total_ns, each_ns: Histogram::default() };
        one.each_ns.add(total_ns);
        self.add_device_times(&one);
    }

    fn add_device_times(&mut self, more: &DeviceTimes) {
        if let Some(times) = self.device_times.iter_mut().find(|it| it.device == more.device) {
            times.calls = times.calls.saturating_add(more.calls);
            times.total_ns = times.total_ns.saturating_add(more.total_ns);
            times.each_ns.merge(&more.each_ns);
        } else if self.device_times.len() < MAX_DEVICES {
            self.device_times.push(more.clone());
        }
    }

    /// Takes in the figures of another path of its family.
    pub(crate) fn merge(&mut self, other: &Self) {
        let live =
            self.totals.heap_live.zip(other.totals.heap_live).map(|(a, b)| a.saturating_add(b));
        self.totals.merge(&other.totals);
        self.totals.heap_live = live.or(self.totals.heap_live);
        self.vram.merge(&other.vram);
        other.device_times.iter().for_each(|times| self.add_device_times(times));
    }

    pub(crate) fn name(&self) -> &str {
        &self.path[self.name_at..]
    }

    pub(crate) fn parent_path(&self) -> Option<&str> {
        Some(&self.path[..self.name_at.checked_sub(1)?])
    }

    /// When its first call began.
    pub fn first_start_ns(&self) -> u64 {
        self.totals.first_start_ns.unwrap_or(0)
    }

    /// When its last call ended.
    pub fn last_end_ns(&self) -> u64 {
        self.totals.last_end_ns
    }

    /// Its figures, as those of a scope at this depth.
    pub fn stats(&self, depth: usize) -> ScopeStats {
        let busiest = self.device_times.iter().max_by_key(|times| (times.total_ns, &times.device));
        ScopeStats {
            source: (!self.file.is_empty()).then(|| source::place(&self.file, self.line)),
            scope: self.name().to_owned(),
            path: self.path.clone(),
            depth,
            device_timed_reports: busiest.map_or(0, |it| it.calls),
            device_total_ns: busiest.map(|it| it.total_ns),
            device_median_ns: busiest.and_then(|it| it.each_ns.percentile(50)),
            device_p99_ns: busiest.and_then(|it| it.each_ns.percentile(99)),
            ..self.totals.stats(&self.vram)
        }
    }
}

/// Whether `inner` is `outer` or a path inside it.
pub(crate) fn contains(outer: &str, inner: &str) -> bool {
    inner.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}
