//! The process-wide memory figures in a recording, in one shape whichever memory they are of.

use memtrace::__private::recording::Opening;
use memtrace::__private::units::Printable;
use memtrace::{Report, VramSource};
use serde::Serialize;

/// No machine has this many, so only a damaged file reaches it.
const MAX_GAUGES: usize = 256;

/// A kind of memory. In JSON it is spelled as a leak's `resource` is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Resource {
    /// What this process has in use on a device.
    Vram,
    /// What any process has in use on a card.
    WholeCard,
    /// The heap of all threads.
    Heap,
    /// The resident set.
    Rss,
}

impl Resource {
    /// Its name in a sentence.
    pub fn name(self) -> &'static str {
        match self {
            Self::Vram => "VRAM",
            Self::WholeCard => "whole card",
            Self::Heap => "heap",
            Self::Rss => "RSS",
        }
    }

    fn of(source: VramSource) -> Self {
        if source == VramSource::Device { Self::WholeCard } else { Self::Vram }
    }
}

/// One thing whose level is read: the heap, the resident set or a device.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Gauge {
    /// Which memory.
    pub resource: Resource,
    /// Which device, unless it is the host's memory.
    pub device: Option<String>,
}

impl Gauge {
    /// `heap`, `cuda:0 VRAM`.
    pub fn label(&self) -> String {
        match &self.device {
            Some(device) => format!("{} {}", Printable(device), self.resource.name()),
            None => self.resource.name().to_owned(),
        }
    }
}

/// What one line says of one gauge.
#[derive(Clone, Copy)]
pub struct Reading<'a> {
    resource: Resource,
    device: Option<&'a str>,
    /// When the level was read.
    pub at_ns: u64,
    /// The level.
    pub bytes: Option<u64>,
    /// The highest level during the call that just ended.
    pub peak: Option<Peak>,
    /// The device's capacity, or the host's limit where the line gives it.
    pub limit_bytes: Option<u64>,
}

/// The highest level over some time.
#[derive(Clone, Copy)]
pub struct Peak {
    /// The level.
    pub bytes: u64,
    /// If not, it is a lower bound.
    pub exact: bool,
}

/// The readings at a call's start.
pub fn at_entry(opening: &Opening) -> impl Iterator<Item = Reading<'_>> {
    let at_ns = opening.start_ns;
    let host = move |(resource, bytes)| Reading {
        resource,
        device: None,
        at_ns,
        bytes,
        peak: None,
        limit_bytes: None,
    };
    let devices = opening.devices.iter().map(move |device| Reading {
        resource: Resource::of(device.vram_source),
        device: Some(&device.device),
        at_ns,
        bytes: Some(device.vram_current_bytes),
        peak: None,
        limit_bytes: device.vram_total_bytes,
    });
    [(Resource::Heap, opening.process_heap_bytes), (Resource::Rss, opening.rss_bytes)]
        .into_iter()
        .filter(|(_, bytes)| bytes.is_some())
        .map(host)
        .chain(devices)
}

/// The readings at a call's end.
pub fn at_exit(report: &Report) -> impl Iterator<Item = Reading<'_>> {
    let (at_ns, limit_bytes) = (end_ns(report), report.memory_limit_bytes);
    let host = move |(resource, bytes, peak)| Reading {
        resource,
        device: None,
        at_ns,
        bytes,
        peak,
        limit_bytes,
    };
    let devices = report.devices.iter().map(move |device| Reading {
        resource: Resource::of(device.vram_source),
        device: Some(&device.device),
        at_ns,
        bytes: device.vram_current_bytes,
        peak: Some(Peak { bytes: device.vram_peak_bytes, exact: device.vram_peak_exact }),
        limit_bytes: device.vram_total_bytes,
    });
    let heap_peak = report.process_heap_peak_bytes.map(|bytes| Peak { bytes, exact: true });
    [
        (Resource::Heap, report.process_heap_bytes, heap_peak),
        (Resource::Rss, report.rss_bytes, None),
    ]
    .into_iter()
    .filter(|(_, bytes, peak)| bytes.is_some() || peak.is_some())
    .map(host)
    .chain(devices)
}

/// When a call ended.
pub fn end_ns(report: &Report) -> u64 {
    report.start_ns.saturating_add(report.elapsed_ns)
}

/// Something kept for each gauge that has been read.
#[derive(Default)]
pub struct PerGauge<T>(Vec<(Gauge, T)>);

impl<T: Default> PerGauge<T> {
    /// The gauge that `reading` is of, and what is kept for it.
    pub fn entry(&mut self, reading: &Reading<'_>) -> Option<(&Gauge, &mut T)> {
        let wanted = (reading.resource, reading.device);
        let found = self
            .0
            .binary_search_by_key(&wanted, |(gauge, _)| (gauge.resource, gauge.device.as_deref()));
        if let Err(index) = found {
            if self.0.len() == MAX_GAUGES {
                return None;
            }
            let gauge =
                Gauge { resource: reading.resource, device: reading.device.map(Into::into) };
            self.0.insert(index, (gauge, T::default()));
        }
        let (Ok(index) | Err(index)) = found;
        let (gauge, kept) = &mut self.0[index];
        Some((gauge, kept))
    }

    /// Devices first, then the heap and the resident set.
    pub fn into_vec(self) -> Vec<(Gauge, T)> {
        self.0
    }
}
