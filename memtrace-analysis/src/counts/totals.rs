//! What some reports with one path add up to, in whatever order they come.

use serde::{Deserialize, Serialize};

use super::histogram::{Histogram, MAX_COUNT};
use super::ranges::FieldRanges;
use crate::observation::{end_ns, unmapped_rss};
use crate::stats::ScopeStats;
use memtrace_format::report::{DeviceReport, Report, VramSource, WaitedFor};
use memtrace_format::units::{percent, shortened};

/// Text from a report is cut to this, so that a damaged recording cannot use up memory.
pub(super) const MAX_TEXT_BYTES: usize = 512;
/// More than any machine has, for the same reason.
pub(super) const MAX_DEVICES: usize = 64;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Totals {
    pub(crate) calls: u64,
    pub(crate) reports: u64,
    pub(crate) first_start_ns: Option<u64>,
    /// Of the call that ended last.
    pub(crate) last_start_ns: u64,
    pub(crate) last_end_ns: u64,
    /// The most that the heap or the resident set came to during that call.
    pub(crate) last_host_bytes: u64,
    pub(crate) total_ns: u64,
    times: Histogram,
    heap_delta_sum: i128,
    heap_delta_count: u64,
    heap_peak: Option<u64>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_heap_estimated: bool,
    /// What was live at the latest exit.
    pub(crate) heap_live: Option<u64>,
    rss: Option<u64>,
    rss_delta_sum: i128,
    rss_delta_count: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    own_vram: Option<OwnVram>,
    /// The reports of calls in which an allocation was refused.
    pub(crate) refused: u64,
    #[serde(skip_serializing_if = "FieldRanges::is_empty")]
    pub(crate) fields: FieldRanges,
}

/// What the calls themselves allocated on the devices.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct OwnVram {
    delta_sum: i128,
    count: u64,
    peak: u64,
}

impl OwnVram {
    #[inline]
    fn add_to(self, total: &mut Option<Self>) {
        let total = total.get_or_insert_default();
        total.delta_sum += self.delta_sum;
        total.count = total.count.saturating_add(self.count);
        total.peak = total.peak.max(self.peak);
    }
}

/// Whether `count` deltas can add up to `sum`.
fn is_sum_of(sum: i128, count: u64) -> bool {
    count <= MAX_COUNT && sum.unsigned_abs() <= u128::from(count) << 63
}

impl Totals {
    pub(super) fn is_sound(&self) -> bool {
        self.calls <= MAX_COUNT
            && self.reports <= self.calls
            && self.refused <= self.reports
            && self.fields.is_sound()
            && self.times.is_sound()
            && is_sum_of(self.heap_delta_sum, self.heap_delta_count)
            && is_sum_of(self.rss_delta_sum, self.rss_delta_count)
            && self.own_vram.is_none_or(|own| is_sum_of(own.delta_sum, own.count))
    }

    #[inline]
    pub(super) fn add(&mut self, report: &Report) {
        let calls = report.calls.map_or(1, |calls| calls.clamp(1, u32::MAX.into()));
        self.calls = self.calls.saturating_add(calls);
        self.reports += 1;
        self.refused += u64::from(report.refused);
        if !report.fields.is_empty() {
            self.fields.add(report);
        }
        if !report.recursive {
            self.total_ns = self.total_ns.saturating_add(report.elapsed_ns);
        }
        self.times.add(report.elapsed_ns);
        if let Some(delta) = report.heap_delta_bytes {
            self.heap_delta_sum += i128::from(delta);
            self.heap_delta_count += 1;
        }
        self.heap_peak = self.heap_peak.max(report.heap_peak_delta_bytes);
        self.is_heap_estimated |= report.heap_estimated;
        self.rss = self.rss.max(report.rss_bytes);
        if let Some(delta) = report.rss_delta_bytes {
            self.rss_delta_sum += i128::from(delta);
            self.rss_delta_count += 1;
        }
        if let Some((delta, peak)) = report.vram_own_delta_bytes.zip(report.vram_own_peak_bytes) {
            OwnVram { delta_sum: delta.into(), count: 1, peak }.add_to(&mut self.own_vram);
        }
        self.first_start_ns =
            Some(self.first_start_ns.map_or(report.start_ns, |it| it.min(report.start_ns)));
        if end_ns(report) >= self.last_end_ns {
            (self.last_start_ns, self.last_end_ns) = (report.start_ns, end_ns(report));
            self.last_host_bytes =
                report.process_heap_peak_bytes.max(unmapped_rss(report)).unwrap_or(0);
            self.heap_live = report.heap_live_bytes;
        }
    }

    pub(super) fn merge(&mut self, other: &Self) {
        self.calls = self.calls.saturating_add(other.calls);
        self.reports = self.reports.saturating_add(other.reports);
        self.total_ns = self.total_ns.saturating_add(other.total_ns);
        self.refused = self.refused.saturating_add(other.refused);
        self.fields.merge(&other.fields);
        self.times.merge(&other.times);
        self.heap_delta_sum += other.heap_delta_sum;
        self.heap_delta_count = self.heap_delta_count.saturating_add(other.heap_delta_count);
        self.heap_peak = self.heap_peak.max(other.heap_peak);
        self.is_heap_estimated |= other.is_heap_estimated;
        self.rss = self.rss.max(other.rss);
        self.rss_delta_sum += other.rss_delta_sum;
        self.rss_delta_count = self.rss_delta_count.saturating_add(other.rss_delta_count);
        other.own_vram.inspect(|own| own.add_to(&mut self.own_vram));
        self.first_start_ns = self.first_start_ns.into_iter().chain(other.first_start_ns).min();
        if other.reports > 0 && other.last_end_ns >= self.last_end_ns {
            (self.last_start_ns, self.last_end_ns) = (other.last_start_ns, other.last_end_ns);
            (self.last_host_bytes, self.heap_live) = (other.last_host_bytes, other.heap_live);
        }
    }

    /// Starts again from nothing, and keeps the histogram's memory.
    pub(super) fn clear(&mut self) {
        *self = Self { times: std::mem::take(&mut self.times).cleared(), ..Self::default() };
    }

    /// The scope's `every`, or 1.
    pub(crate) fn calls_a_report(&self) -> u64 {
        self.calls.checked_div(self.reports).unwrap_or(1).max(1)
    }

    pub(crate) fn median_ns(&self) -> Option<u64> {
        self.times.percentile(50)
    }

    /// The figures, with `scope`, `path` and `depth` left for the caller to fill in.
    pub(super) fn stats(&self, vram: &VramPeak) -> ScopeStats {
        let fullest = vram.fullest.as_ref();
        let vram_delta = vram.mean_delta();
        let mean_heap_delta = self.heap_delta_sum.checked_div(self.heap_delta_count.into());
        ScopeStats {
            calls: self.calls,
            reports: self.reports,
            counts_exact: self.reports == self.calls,
            total_ns: (self.reports > 0).then_some(self.total_ns),
            median_ns: self.median_ns(),
            p99_ns: self.times.percentile(99),
            heap_delta_bytes: mean_heap_delta.map(|mean| mean as i64),
            heap_peak_delta_bytes: self.heap_peak,
            heap_estimated: self.is_heap_estimated,
            heap_live_bytes: self.heap_live,
            rss_bytes: self.rss,
            rss_delta_bytes: self
                .rss_delta_sum
                .checked_div(self.rss_delta_count.into())
                .map(|mean| mean as i64),
            device: fullest.map(|device| device.device.clone()),
            vram_delta_bytes: vram_delta,
            vram_delta_pct: vram_delta
                .and_then(|it| percent(it as f64, fullest?.vram_total_bytes?)),
            vram_peak_bytes: fullest.map(|device| device.vram_peak_bytes),
            vram_peak_pct: fullest.and_then(DeviceReport::vram_peak_pct),
            vram_peak_exact: fullest.map(|_| !vram.any_is_inexact),
            misses_streams: vram.misses_streams,
            is_of_a_space: fullest.is_some_and(DeviceReport::is_named),
            has_moved: vram.has_moved,
            vram_reserved_bytes: vram.reserved,
            vram_own_delta_bytes: (self.own_vram)
                .and_then(|own| Some(own.delta_sum.checked_div(own.count.into())? as i64)),
            vram_own_peak_bytes: self.own_vram.map(|own| own.peak),
            ..ScopeStats::default()
        }
    }
}

/// The fullest that any device was during some calls.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct VramPeak {
    fullest: Option<DeviceReport>,
    any_is_inexact: bool,
    /// Whether any call waited for CUDA's default streams alone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    misses_streams: bool,
    /// Whether any call saw a level other than the one that it began on.
    #[serde(default)]
    has_moved: bool,
    /// The most that the fullest device had reserved at a call's exit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    reserved: Option<u64>,
    /// Of every device, since any may turn out the fullest.
    deltas: Vec<Deltas>,
}

/// What the calls' deltas on one device add up to.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Deltas {
    device: String,
    sum: i128,
    count: u64,
}

impl VramPeak {
    pub(super) fn is_sound(&self) -> bool {
        self.deltas.len() <= MAX_DEVICES
            && self.deltas.iter().all(|deltas| is_sum_of(deltas.sum, deltas.count))
    }

    #[inline]
    pub(super) fn add(&mut self, report: &Report) {
        if let Some(fullest) = report.fullest_device() {
            self.add_peak(fullest, fullest.vram_reserved_bytes);
            self.has_moved |= fullest.vram_delta_bytes != Some(0)
                || fullest.vram_current_bytes != Some(fullest.vram_peak_bytes);
            for device in &report.devices {
                self.misses_streams |=
                    device.memtrace_waited_for == Some(WaitedFor::DefaultStreams);
                if let Some(delta) = device.vram_delta_bytes {
                    self.add_deltas(&shortened(&device.device, MAX_TEXT_BYTES), delta.into(), 1);
                }
            }
        }
    }

    pub(super) fn merge(&mut self, other: &Self) {
        other.fullest.iter().for_each(|fullest| self.add_peak(fullest, other.reserved));
        self.has_moved |= other.has_moved;
        other.deltas.iter().for_each(|it| self.add_deltas(&it.device, it.sum, it.count));
        self.any_is_inexact |= other.any_is_inexact;
        self.misses_streams |= other.misses_streams;
    }

    fn add_deltas(&mut self, device: &str, sum: i128, count: u64) {
        if let Some(deltas) = self.deltas.iter_mut().find(|deltas| deltas.device == device) {
            (deltas.sum, deltas.count) = (deltas.sum + sum, deltas.count.saturating_add(count));
        } else if self.deltas.len() < MAX_DEVICES {
            self.deltas.push(Deltas { device: device.to_owned(), sum, count });
        }
    }

    /// On the fullest device.
    fn mean_delta(&self) -> Option<i64> {
        let fullest = self.fullest.as_ref()?;
        let deltas = self.deltas.iter().find(|deltas| deltas.device == fullest.device)?;
        deltas.sum.checked_div(deltas.count.into()).map(|mean| mean as i64)
    }

    fn add_peak(&mut self, device: &DeviceReport, reserved: Option<u64>) {
        // Once the pool is in use, the whole card's figures from before say nothing of this process.
        let is_ours = |device: &DeviceReport| device.vram_source != VramSource::Device;
        if is_ours(device) && self.fullest.as_ref().is_some_and(|fullest| !is_ours(fullest)) {
            *self = Self { misses_streams: self.misses_streams, ..Self::default() };
        }
        self.any_is_inexact |= !device.vram_peak_exact;
        let standing = |device| (is_ours(device), device.fullness());
        if self.fullest.as_ref().is_none_or(|fullest| standing(fullest) < standing(device)) {
            let name = shortened(&device.device, MAX_TEXT_BYTES).into_owned();
            self.reserved = self.reserved.filter(|_| self.is_fullest(&name));
            self.fullest.insert(device.clone()).device = name;
        }
        if self.is_fullest(&device.device) {
            self.reserved = self.reserved.max(reserved);
        }
    }

    fn is_fullest(&self, device: &str) -> bool {
        self.fullest.as_ref().is_some_and(|fullest| fullest.device == device)
    }
}
