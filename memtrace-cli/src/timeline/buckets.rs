//! What a chart keeps of each stretch of time.
//!
//! A page holds tens of thousands of these, so they are written as arrays, without their keys.

use memtrace_analysis::observation::end_ns;
use memtrace_format::report::{DeviceReport, Report};
use serde::{Deserialize, Serialize, Serializer};

use super::thinned::Merge;

/// A point of a line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub struct Point {
    /// When.
    pub at_ns: u64,
    /// The level.
    pub bytes: u64,
    /// What was read.
    pub moment: Moment,
    /// The number of the scope's path.
    pub path: Option<usize>,
}

impl Serialize for Point {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.at_ns, self.bytes, self.moment, self.path).serialize(serializer)
    }
}

/// Which moment of a call a point shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Moment {
    /// Its start.
    Entry,
    /// Its end.
    Exit,
    /// Its highest level.
    Peak,
    /// A lower bound on the peak.
    Bound,
    /// None: the level was read apart from any call.
    Sample,
}

/// The four points of a bucket that are enough to draw it as all of its points would.
#[derive(Clone, Copy, Debug)]
pub(super) struct Extremes {
    first: Point,
    low: Point,
    high: Point,
    last: Point,
}

impl Extremes {
    pub(super) fn of(point: Point) -> Self {
        Self { first: point, low: point, high: point, last: point }
    }

    pub(super) fn points(&self) -> [Point; 4] {
        [self.first, self.low, self.high, self.last]
    }

    pub(super) fn points_mut(&mut self) -> [&mut Point; 4] {
        [&mut self.first, &mut self.low, &mut self.high, &mut self.last]
    }

    pub(super) fn high(&self) -> Point {
        self.high
    }
}

impl Merge for Extremes {
    #[inline]
    fn merge(&mut self, other: &Self) {
        if other.first.at_ns < self.first.at_ns {
            self.first = other.first;
        }
        if other.last.at_ns >= self.last.at_ns {
            self.last = other.last;
        }
        if other.low.bytes < self.low.bytes {
            self.low = other.low;
        }
        if other.high.bytes > self.high.bytes {
            self.high = other.high;
        }
    }
}

/// Calls with one path, drawn as one bar.
#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Calls {
    /// When the first began.
    pub start_ns: u64,
    /// When the last ended.
    pub end_ns: u64,
    /// How many there are.
    pub count: u64,
    /// The time of the calls together, without the gaps between them.
    pub total_ns: u64,
    /// What they did to the heap.
    #[serde(default)]
    pub heap: Option<Change>,
    /// And to the devices.
    #[serde(default)]
    pub devices: Option<Change>,
}

/// What some calls left in use together, and the most that one of them added at once.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Change(pub i64, pub u64);

impl Change {
    fn of_both(a: Option<Self>, b: Option<Self>) -> Option<Self> {
        a.zip(b).map(|(a, b)| Self(a.0.saturating_add(b.0), a.1.max(b.1)))
    }
}

impl Calls {
    /// One call.
    pub(super) fn of(report: &Report) -> Self {
        let change = |net: Option<i64>, peak: Option<u64>| Some(Change(net?, peak?));
        let of_device = |device: &DeviceReport| {
            let net = device.vram_delta_bytes;
            let entry = device.vram_current_bytes?.saturating_add_signed(net?.saturating_neg());
            change(net, Some(device.vram_peak_bytes.saturating_sub(entry)))
        };
        let of_devices = || report.devices.iter().map(of_device).reduce(Change::of_both).flatten();
        Self {
            start_ns: report.start_ns,
            end_ns: end_ns(report),
            count: 1,
            total_ns: report.elapsed_ns,
            heap: change(report.heap_delta_bytes, report.heap_peak_delta_bytes),
            devices: change(report.vram_own_delta_bytes, report.vram_own_peak_bytes)
                .or_else(of_devices),
        }
    }
}

impl Serialize for Calls {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.start_ns, self.end_ns, self.count, self.total_ns, self.heap, self.devices)
            .serialize(serializer)
    }
}

impl Merge for Calls {
    fn merge(&mut self, other: &Self) {
        self.start_ns = self.start_ns.min(other.start_ns);
        self.end_ns = self.end_ns.max(other.end_ns);
        self.count = self.count.saturating_add(other.count);
        self.total_ns = self.total_ns.saturating_add(other.total_ns);
        self.heap = Change::of_both(self.heap, other.heap);
        self.devices = Change::of_both(self.devices, other.devices);
    }
}
