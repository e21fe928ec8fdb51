//! The answers that an analysis gives.

use serde::Serialize;

use super::names::Names;
use super::peak::{OutOfMemory, Peak};
use super::verdict::{Finding, Leak};
use crate::model::resource::Resource;

/// A run so far. `Display` prints the peaks, the table and the verdicts, without colour.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Overview {
    /// The tree of scopes, each before its children, and siblings in the order they began.
    pub scopes: Vec<ScopeStats>,
    /// One verdict for each leak, the most urgent first.
    pub leaks: Vec<Leak>,
    /// Memory that rises and is no leak, or is not known to be one.
    pub(crate) findings: Vec<Finding>,
    /// The reports that have no row of their own because there were too many different names.
    /// The last row, `(other names)`, adds them up.
    pub overflow_reports: u64,
    /// The process's highest point on each device, then for the heap and the resident set.
    pub peaks: Vec<Peak>,
    /// The last allocation that failed on each device, and on the heap.
    pub out_of_memory: Vec<OutOfMemory>,
    #[serde(skip)]
    pub(crate) names: Names,
}

impl Overview {
    /// The row for a path such as `train_step/forward`. Where that is the event's path for the methods
    /// of several types, it gives the first, and `train_step/Mlp::forward` gives any other.
    pub fn scope(&self, path: &str) -> Option<&ScopeStats> {
        let by_event = || self.scopes.iter().find(|stats| self.names.bare(&stats.path) == path);
        self.scopes.iter().find(|stats| stats.path == path).or_else(by_event)
    }

    /// Turns the paths of the records into those that are shown.
    pub(super) fn into_shown(mut self) -> Self {
        let names = &self.names;
        for stats in &mut self.scopes {
            names.last_shown(&stats.path).inspect(|&name| name.clone_into(&mut stats.scope));
            names.show(&mut stats.path);
        }
        self.leaks.iter_mut().for_each(|leak| leak.show_as(names));
        self.findings.iter_mut().for_each(|finding| names.show(&mut finding.path));
        for peak in &mut self.peaks {
            peak.path.iter_mut().for_each(|path| names.show(path));
            names.show_owners(&mut peak.owners);
        }
        for failure in &mut self.out_of_memory {
            names.show(&mut failure.path);
            names.show_owners(&mut failure.owners);
        }
        self
    }

    /// The peak of a resource: of VRAM, that of the device where it was highest.
    pub fn peak(&self, resource: Resource) -> Option<&Peak> {
        self.peaks.iter().filter(|peak| peak.resource == resource).max_by_key(|peak| peak.bytes)
    }
}

/// Every finished call with one path. A scope that has yet to finish has a row, with no calls and
/// no figures, if scopes inside it have.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
#[expect(clippy::struct_excessive_bools, reason = "each is a key of the JSON")]
pub struct ScopeStats {
    /// The scope's name. Methods that would share a row have their types too: `Mlp::forward`.
    pub scope: String,
    /// The scope's path.
    pub path: String,
    /// How many scopes are above it in the tree.
    pub depth: usize,
    /// How many calls were made, those that `every` passed over included.
    pub calls: u64,
    /// How many of them were reported.
    pub reports: u64,
    /// Whether every call is known of. With `every`, here or on a scope around this one, `calls`
    /// and `total_ns` are lower bounds.
    pub counts_exact: bool,
    /// The time of the reported calls together. Recursion counts once.
    pub total_ns: Option<u64>,
    /// The median time of a call, within 2%.
    pub median_ns: Option<u64>,
    /// The time that 99% of calls stay within, within 2%.
    pub p99_ns: Option<u64>,
    /// With `sync = deferred`, how many of the reported calls have had their device's time. The
    /// times above are then the host's alone, and cover only the queueing of the work.
    pub device_timed_reports: u64,
    /// The device's time for those calls together, at every level of a recursion. Of several
    /// devices, it is the one that took longest.
    pub device_total_ns: Option<u64>,
    /// That device's median time for a call, within 2%.
    pub device_median_ns: Option<u64>,
    /// The time that 99% of calls stay within on that device, within 2%.
    pub device_p99_ns: Option<u64>,
    /// The mean `heap_delta_bytes` of a call.
    pub heap_delta_bytes: Option<i64>,
    /// The highest `heap_peak_delta_bytes` of any call.
    pub heap_peak_delta_bytes: Option<u64>,
    /// Whether those two are estimates, as they were for some call.
    pub heap_estimated: bool,
    /// What this path allocated and is still live, with small blocks once they come to 256 KiB. For
    /// a path that leaks, it is the figure at its last exit, before the program began to shut down.
    pub heap_live_bytes: Option<u64>,
    /// Whether small blocks, which are judged by a sample, are part of that.
    pub(crate) heap_live_estimated: bool,
    /// The highest resident set at any call's exit.
    pub rss_bytes: Option<u64>,
    /// The device that was fullest during any call, which the `vram_` figures are of.
    pub device: Option<String>,
    /// The mean `vram_delta_bytes` of a call on that device.
    pub vram_delta_bytes: Option<i64>,
    /// That mean as a percentage of the device's total.
    pub vram_delta_pct: Option<f64>,
    /// That device's highest peak.
    pub vram_peak_bytes: Option<u64>,
    /// That peak as a percentage of the device's total.
    pub vram_peak_pct: Option<f64>,
    /// Whether every call's peak was exact. If not, the highest is a lower bound.
    pub vram_peak_exact: Option<bool>,
    /// The mean `vram_own_delta_bytes` of a call.
    pub vram_own_delta_bytes: Option<i64>,
    /// The highest `vram_own_peak_bytes` of any call.
    pub vram_own_peak_bytes: Option<u64>,
    /// Whether any call waited for CUDA's default streams alone.
    #[serde(rename = "default_streams_only", skip_serializing_if = "std::ops::Not::not")]
    pub(crate) misses_streams: bool,
}
