//! The devices' time for calls that did not wait for it, which arrives after their reports.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::histogram::Histogram;
use super::overview::ScopeStats;
use crate::model::record::DeviceTime;

/// Room for every row of the tree on a few devices, and for its paths.
const MAX_ENTRIES: usize = 4096;
const MAX_NAME_BYTES: usize = 4 << 20;

/// The times of each path on each device, in bounded memory.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct DeviceTimes {
    by_path: BTreeMap<String, Vec<Times>>,
    entries: usize,
    name_bytes: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Times {
    device: String,
    calls: u64,
    total_ns: u64,
    each_ns: Histogram,
}

impl DeviceTimes {
    pub(super) fn is_sound(&self) -> bool {
        let all = || self.by_path.values().flatten();
        self.entries == all().count() && all().all(|times| times.each_ns.is_sound())
    }

    pub(crate) fn add(&mut self, time: &DeviceTime) {
        let mut known = self.by_path.get_mut(&*time.path).into_iter().flatten();
        if let Some(times) = known.find(|times| times.device == time.device) {
            return times.add(time.device_elapsed_ns);
        }
        let name_bytes = self.name_bytes.saturating_add(time.path.len() + time.device.len());
        if self.entries < MAX_ENTRIES && name_bytes <= MAX_NAME_BYTES {
            (self.entries, self.name_bytes) = (self.entries + 1, name_bytes);
            let device = time.device.to_string();
            let mut times = Times { device, calls: 0, total_ns: 0, each_ns: Histogram::default() };
            times.add(time.device_elapsed_ns);
            self.by_path.entry(time.path.to_string()).or_default().push(times);
        }
    }

    /// Gives a row the times of the device that was busy longest for it.
    pub(super) fn fill_in(&self, stats: &mut ScopeStats) {
        let devices = self.by_path.get(&stats.path).into_iter().flatten();
        if let Some(times) = devices.max_by_key(|times| (times.total_ns, &times.device)) {
            stats.device_timed_reports = times.calls;
            stats.device_total_ns = Some(times.total_ns);
            stats.device_median_ns = times.each_ns.percentile(50);
            stats.device_p99_ns = times.each_ns.percentile(99);
        }
    }
}

impl Times {
    fn add(&mut self, elapsed_ns: u64) {
        self.calls = self.calls.saturating_add(1);
        self.total_ns = self.total_ns.saturating_add(elapsed_ns);
        self.each_ns.add(elapsed_ns);
    }
}
