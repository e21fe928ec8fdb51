//! The figures of one row of the table.

use serde::Serialize;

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
    /// Where the scope is: `src/main.rs:14`.
    #[serde(skip)]
    #[doc(hidden)]
    pub source: Option<String>,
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
    /// The mean `rss_delta_bytes` of a call.
    pub rss_delta_bytes: Option<i64>,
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
    /// The most that the device had reserved at a call's exit, in use or not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vram_reserved_bytes: Option<u64>,
    /// Whether the device's level moved during any call.
    #[serde(skip)]
    pub(crate) has_moved: bool,
    /// The mean `vram_own_delta_bytes` of a call.
    pub vram_own_delta_bytes: Option<i64>,
    /// The highest `vram_own_peak_bytes` of any call.
    pub vram_own_peak_bytes: Option<u64>,
    /// Whether any call waited for CUDA's default streams alone.
    #[serde(rename = "default_streams_only", skip_serializing_if = "std::ops::Not::not")]
    pub(crate) misses_streams: bool,
    /// Whether `device` goes by its own name: a `Space`, or a pool on the host.
    #[serde(skip)]
    #[doc(hidden)]
    pub is_of_a_space: bool,
}
