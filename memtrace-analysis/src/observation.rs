//! The process-wide memory figures in a record, in one shape whichever space they are of.

use memtrace_format::holdings::{self, Holdings};
use memtrace_format::record::{DeviceLevel, Opening, Sample};
use memtrace_format::report::{Report, VramSource};
use memtrace_format::space::Resource;

use crate::peak::Peak;

/// What one record says of one space.
#[derive(Clone, Copy, Debug)]
pub struct Observation<'a> {
    /// The kind of space.
    pub resource: Resource,
    /// Its name, if it has one.
    pub device: Option<&'a str>,
    /// When the level was read.
    pub at_ns: u64,
    /// The level.
    pub bytes: Option<u64>,
    /// That, and what is cached.
    pub reserved_bytes: Option<u64>,
    /// The highest level during the call that just ended, or in a sample, of the run so far.
    pub peak: Option<Crest>,
    /// The device's capacity, or the host's limit where the record gives it.
    pub limit_bytes: Option<u64>,
}

impl Observation<'_> {
    /// The peak or the level, whichever is known and higher.
    #[inline]
    pub(crate) fn highest(&self) -> u64 {
        self.bytes.max(self.peak.map(|peak| peak.bytes)).unwrap_or(0)
    }
}

/// The highest level over some time.
#[derive(Clone, Copy, Debug)]
pub struct Crest {
    /// The level.
    pub bytes: u64,
    /// Whether it is exact, and not a lower bound.
    pub exact: bool,
}

/// The observations at a call's start.
pub fn at_entry(opening: &Opening) -> impl Iterator<Item = Observation<'_>> {
    let at_ns = opening.start_ns;
    let host = move |(resource, bytes)| Observation {
        resource,
        device: None,
        at_ns,
        bytes,
        reserved_bytes: None,
        peak: None,
        limit_bytes: None,
    };
    let devices = opening.devices.iter().map(move |device| of_device(device, at_ns));
    [(Resource::Heap, opening.process_heap_bytes), (Resource::Rss, opening.rss_bytes)]
        .into_iter()
        .filter(|(_, bytes)| bytes.is_some())
        .map(host)
        .chain(devices)
}

/// The observations in a sample.
pub fn sampled(sample: &Sample) -> impl Iterator<Item = Observation<'_>> {
    let at_ns = sample.at_ns;
    let rss = sample.rss_bytes.or(sample.rss_peak_bytes).map(|_| Observation {
        resource: Resource::Rss,
        device: None,
        at_ns,
        bytes: sample.rss_bytes,
        reserved_bytes: None,
        peak: sample.rss_peak_bytes.map(|bytes| Crest { bytes, exact: true }),
        limit_bytes: sample.memory_limit_bytes,
    });
    // A device with owners may be listed twice, and its holdings are the better figure.
    let is_held = |level: &DeviceLevel| {
        sample.holdings.iter().any(|holdings| holdings.device.as_ref() == Some(&level.device))
    };
    let devices = sample.devices.iter().filter(move |level| !is_held(level));
    let held = sample.holdings.iter().map(move |holdings| of_holdings(holdings, at_ns));
    held.chain(rss).chain(devices.map(move |level| of_device(level, at_ns)))
}

/// The levels in a sample, without its peak, which is of the whole run and has no place on a chart.
pub fn levels_in(sample: &Sample) -> impl Iterator<Item = Observation<'_>> {
    sampled(sample).map(|observation| Observation { peak: None, ..observation })
}

/// The level that some owners add up to. Like a call's figures, it leaves out memtrace's own.
pub fn of_holdings(holdings: &Holdings, at_ns: u64) -> Observation<'_> {
    Observation {
        resource: holdings.resource,
        device: holdings.device.as_deref(),
        at_ns,
        bytes: Some(holdings.bytes.saturating_sub(holdings::own_bytes(&holdings.owners))),
        reserved_bytes: holdings.reserved_bytes(),
        peak: None,
        limit_bytes: holdings.limit.map(|limit| limit.bytes),
    }
}

/// What a peak says of its space: no more than that it is there, and its limit.
pub fn of_peak(peak: &Peak) -> Observation<'_> {
    let Peak { resource, limit_bytes, .. } = *peak;
    Observation {
        resource,
        device: peak.device.as_deref(),
        at_ns: 0,
        bytes: None,
        reserved_bytes: None,
        peak: None,
        limit_bytes,
    }
}

fn of_device(level: &DeviceLevel, at_ns: u64) -> Observation<'_> {
    Observation {
        resource: level.vram_source.resource(),
        device: Some(&level.device),
        at_ns,
        bytes: Some(level.vram_current_bytes),
        reserved_bytes: level.vram_reserved_bytes,
        peak: None,
        limit_bytes: level.vram_total_bytes,
    }
}

/// The observations at a call's end.
#[inline]
pub fn at_exit(report: &Report) -> impl Iterator<Item = Observation<'_>> {
    let at_ns = end_ns(report);
    let devices = report.devices.iter().map(move |device| Observation {
        resource: device.vram_source.resource(),
        device: Some(&device.device),
        at_ns,
        bytes: device.vram_current_bytes,
        reserved_bytes: device.vram_reserved_bytes,
        peak: Some(Crest { bytes: device.vram_peak_bytes, exact: device.vram_peak_exact }),
        limit_bytes: device.vram_total_bytes,
    });
    [heap_at_exit(report), rss_at_exit(report)].into_iter().flatten().chain(devices)
}

#[inline]
pub(crate) fn heap_at_exit(report: &Report) -> Option<Observation<'_>> {
    let peak = report.process_heap_peak_bytes.map(|bytes| Crest { bytes, exact: true });
    host_at_exit(report, Resource::Heap, report.process_heap_bytes, peak)
}

#[inline]
fn rss_at_exit(report: &Report) -> Option<Observation<'_>> {
    host_at_exit(report, Resource::Rss, report.rss_bytes, rss_peak(report))
}

#[inline]
fn host_at_exit(
    report: &Report,
    resource: Resource,
    bytes: Option<u64>,
    peak: Option<Crest>,
) -> Option<Observation<'_>> {
    let (at_ns, limit_bytes) = (end_ns(report), report.memory_limit_bytes);
    let observation = Observation {
        resource,
        device: None,
        at_ns,
        bytes,
        reserved_bytes: None,
        peak,
        limit_bytes,
    };
    (bytes.is_some() || peak.is_some()).then_some(observation)
}

/// A lower bound that is no higher than the call's edges says nothing that they do not.
#[inline]
fn rss_peak(report: &Report) -> Option<Crest> {
    let (bytes, exact) = (report.rss_peak_bytes?, report.rss_peak_exact?);
    let exit = report.rss_bytes.unwrap_or(0);
    let entry = exit.saturating_sub_signed(report.rss_delta_bytes.unwrap_or(0));
    (exact || bytes > exit.max(entry)).then_some(Crest { bytes, exact })
}

/// At a call's end, each card that holds much more than its pool accounts for.
#[inline]
pub(crate) fn beyond_pools(report: &Report) -> impl Iterator<Item = Observation<'_>> {
    let cards = report.devices.iter().filter(|device| {
        device.vram_source == VramSource::Pool && device.much_outside_the_pool().is_some()
    });
    cards.map(|device| Observation {
        resource: Resource::WholeCard,
        device: Some(&device.device),
        at_ns: end_ns(report),
        bytes: device.vram_device_used_bytes,
        reserved_bytes: None,
        peak: device.vram_device_used_bytes.map(|bytes| Crest { bytes, exact: false }),
        limit_bytes: device.vram_total_bytes,
    })
}

/// When a call ended.
#[inline]
pub fn end_ns(report: &Report) -> u64 {
    report.start_ns.saturating_add(report.elapsed_ns)
}

/// The resident set at exit, without the files that were mapped at entry: the kernel can drop those.
#[inline]
pub(crate) fn unmapped_rss(report: &Report) -> Option<u64> {
    Some(report.rss_bytes?.saturating_sub(report.resident.map_or(0, |resident| resident.mapped)))
}
