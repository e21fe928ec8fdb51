//! What one call of a scope cost.

use std::borrow::Cow;
use std::ops::Not;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use super::fields::{FieldValue, Fields};

use crate::space::{Fullness, Resource};

/// What one call of a scope cost: the scope's event, typed.
///
/// Fields have the event's names. A figure that is not known is `None`, never 0. `Display` gives
/// the event's message, whose wording may change.
///
/// ```
/// let (sum, report) = memtrace::measure("sum", || (1..=100).sum::<u32>());
/// assert_eq!((sum, &*report.scope), (5050, "sum"));
/// println!("{report}");
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
#[expect(clippy::struct_excessive_bools, reason = "they are independent of each other")]
pub struct Report {
    /// Tells this call from every other in the process.
    pub id: u64,
    /// The `id` of the call that this one began in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<u64>,
    /// The scope's name, such as `forward`.
    pub scope: Cow<'static, str>,
    /// The names of the scopes around this one, and its own: `train_step/forward`.
    pub path: Cow<'static, str>,
    /// The source file that holds the scope.
    pub file: Cow<'static, str>,
    /// The scope's line in `file`.
    pub line: u32,
    /// The thread that the call began on, numbered from 1 as threads open their first scope.
    pub thread: u64,
    /// When the call began, counted from memtrace's first use in the process.
    pub start_ns: u64,
    /// Wall time, from after the sync at entry to after the sync at exit.
    pub elapsed_ns: u64,
    /// How the call ended, if it did not return.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
    /// With `every`, how many calls the peaks cover.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub calls: Option<u64>,
    /// The process's rank, in a distributed job.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rank: Option<u32>,
    /// Whether the scope called itself, so that its parent has the same path and covers its time.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub recursive: bool,
    /// Whether the scope is a future, which shares its threads with other scopes.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub is_async: bool,

    /// Every device in use. The event carries the [fullest](Self::fullest_device).
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub devices: Vec<DeviceReport>,
    /// What the scope allocated less what it freed on all CUDA devices, nested scopes included.
    /// Other threads do not count. It needs the listener, and `fast` scopes have it too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vram_own_delta_bytes: Option<i64>,
    /// The highest that `vram_own_delta_bytes` stood between entry and exit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vram_own_peak_bytes: Option<u64>,
    /// How many device allocations the scope made, nested scopes included.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vram_allocs: Option<u64>,

    /// What the scope allocated less what it freed, nested scopes included.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub heap_delta_bytes: Option<i64>,
    /// The highest that `heap_delta_bytes` stood between entry and exit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub heap_peak_delta_bytes: Option<u64>,
    /// How many allocations and reallocations the scope made, nested scopes included.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub heap_allocs: Option<u64>,
    /// Whether `heap_delta_bytes` and `heap_peak_delta_bytes` are estimates. They are once other
    /// threads have freed many of the scope's small blocks, which only a sample shows.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub heap_estimated: bool,
    /// Bytes in large blocks that any call with this path allocated and that are still live at
    /// exit, nested scopes included.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub heap_live_bytes: Option<u64>,
    /// The heap of all threads at entry.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub process_heap_entry_bytes: Option<u64>,
    /// The heap of all threads at exit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub process_heap_bytes: Option<u64>,
    /// The highest that the heap of all threads stood between entry and exit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub process_heap_peak_bytes: Option<u64>,

    /// The process's resident set at exit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rss_bytes: Option<u64>,
    /// The resident set at exit less that at entry.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rss_delta_bytes: Option<i64>,
    /// The highest that the resident set stood between entry and exit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rss_peak_bytes: Option<u64>,
    /// Whether that peak is exact, as it is when the call took the process higher than ever before.
    /// If not, it is a lower bound.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rss_peak_exact: Option<bool>,
    /// The machine's memory, or the container's limit where that is smaller.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory_limit_bytes: Option<u64>,

    /// For a method that has the function's name, its type.
    #[doc(hidden)]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub self_type: Option<Cow<'static, str>>,
    /// The event's path, where `path` names a type to keep the rows of two methods apart. Only
    /// memtrace's own sinks see such a report: see [`into_public`](Self::into_public).
    #[doc(hidden)]
    #[serde(skip)]
    pub bare_path: Option<&'static str>,
    /// Whether this is the outermost scope with the option `retains`.
    #[doc(hidden)]
    #[serde(skip)]
    pub retains: bool,
    /// Whether an allocation was refused in this call, or in one inside it.
    #[doc(hidden)]
    #[serde(default, skip_serializing_if = "Not::not")]
    pub refused: bool,
    #[doc(hidden)]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resident: Option<Resident>,
    /// The values of the `fields(...)` option, as they were at entry.
    #[serde(default, skip_serializing_if = "Fields::is_empty")]
    pub fields: Fields,
}

impl Report {
    /// [`elapsed_ns`](Self::elapsed_ns) as a `Duration`.
    pub fn elapsed(&self) -> Duration {
        Duration::from_nanos(self.elapsed_ns)
    }

    /// Keeps the estimates within what the whole process held, which is counted.
    #[doc(hidden)]
    pub fn mark_heap_estimated(&mut self) {
        self.heap_estimated = true;
        if let Some((now, peak)) = self.process_heap_bytes.zip(self.process_heap_peak_bytes) {
            self.heap_delta_bytes = self.heap_delta_bytes.map(|it| it.min(now as i64));
            self.heap_peak_delta_bytes = self.heap_peak_delta_bytes.map(|it| it.min(peak));
        }
    }

    /// The path that the event has, which names no type.
    #[inline]
    #[doc(hidden)]
    pub fn event_path(&self) -> &str {
        self.bare_path.unwrap_or(&self.path)
    }

    /// The report as a program gets it: with its event's path.
    #[must_use]
    #[doc(hidden)]
    pub fn into_public(mut self) -> Self {
        self.path = self.bare_path.take().map_or(self.path, Cow::Borrowed);
        self
    }

    /// The device whose peak is the highest share of its total. Devices with no known total come
    /// after the others, by their peak in bytes.
    pub fn fullest_device(&self) -> Option<&DeviceReport> {
        self.devices.iter().rev().max_by_key(|device| device.fullness())
    }
}

/// What the resident set was made of as a call began.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resident {
    /// The part that is mapped files and shared memory.
    pub mapped: u64,
    /// The size of all private writable mappings, resident or not.
    pub writable: u64,
    /// memtrace's own blocks, which the heap's figures leave out.
    #[serde(default)]
    pub own: u64,
    /// From the last time that the C library was asked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub malloc: Option<Malloc>,
}

/// The state of the C library's allocator.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Malloc {
    /// In use, and no part of Rust's heap. Without heap figures, that is in it too.
    pub native: u64,
    /// Free, and kept for later.
    pub retained: u64,
}

/// How a call ended when it did not return.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Outcome {
    /// A panic unwound through the scope.
    Panicked,
    /// The future was dropped before it finished.
    Cancelled,
}

impl Outcome {
    /// As an event has it.
    #[doc(hidden)]
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Panicked => "panicked",
            Self::Cancelled => "cancelled",
        }
    }
}

/// One device's figures over one call. They are the whole process's: a driver cannot say which
/// thread allocated.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DeviceReport {
    /// `cuda:0`, or the name of a probe or a space.
    pub device: String,
    /// Where the in-use figures come from.
    pub vram_source: VramSource,
    /// The device's capacity.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vram_total_bytes: Option<u64>,
    /// In use at exit less in use at entry.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vram_delta_bytes: Option<i64>,
    /// In use at exit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vram_current_bytes: Option<u64>,
    /// The most in use between entry and exit: an absolute figure, not a rise.
    pub vram_peak_bytes: u64,
    /// Whether the peak is exact. If not, it is a lower bound.
    pub vram_peak_exact: bool,
    /// What is in use at exit, and what the pool or the framework has cached: never add the two.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vram_reserved_bytes: Option<u64>,
    /// Used on the whole card at exit, by any process.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vram_device_used_bytes: Option<u64>,
    /// This process's part of [`vram_device_used_bytes`](Self::vram_device_used_bytes), its
    /// contexts' own memory included. The rest is other processes'. It comes from NVML, and is
    /// absent where that does not list the process, as in many containers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vram_device_process_bytes: Option<u64>,
    /// Managed memory at exit, if there is any. It moves between the host and the device, so it is
    /// not counted as in use.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vram_managed_bytes: Option<u64>,
    /// Whether the scope waited for this device, so that its time covers the work that it queued on
    /// the streams that [`memtrace_waited_for`](Self::memtrace_waited_for) names.
    pub synced: bool,
    /// What the scope waited for or, under `sync = deferred`, what its device time covers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memtrace_waited_for: Option<WaitedFor>,
    /// Whether the device's memory is the system's, so that the whole card moves with the page cache.
    #[serde(default, skip_serializing_if = "Not::not")]
    #[doc(hidden)]
    pub integrated: bool,
}

impl DeviceReport {
    /// One that has only a lower bound on its peak.
    #[doc(hidden)]
    pub fn of_peak(
        device: String,
        vram_source: VramSource,
        total_bytes: Option<u64>,
        peak_bytes: u64,
    ) -> Self {
        Self {
            device,
            vram_source,
            vram_total_bytes: total_bytes,
            vram_peak_bytes: peak_bytes,
            ..Self::default()
        }
    }

    /// The delta as a percentage of the total, rounded to 0.01.
    pub fn vram_delta_pct(&self) -> Option<f64> {
        self.percent(self.vram_delta_bytes? as f64)
    }

    /// What is in use at exit as a percentage of the total, rounded to 0.01.
    pub fn vram_current_pct(&self) -> Option<f64> {
        self.percent(self.vram_current_bytes? as f64)
    }

    /// The peak as a percentage of the total, rounded to 0.01.
    pub fn vram_peak_pct(&self) -> Option<f64> {
        self.percent(self.vram_peak_bytes as f64)
    }

    fn percent(&self, bytes: f64) -> Option<f64> {
        crate::units::percent(bytes, self.vram_total_bytes?)
    }

    /// What the card holds beyond this process's figures, if that is much.
    #[doc(hidden)]
    pub fn much_outside_the_pool(&self) -> Option<u64> {
        /// A context and its libraries take several hundred MiB outside any pool, which is no news.
        const USUAL_BYTES: u64 = 1 << 30;
        let explained = self.vram_reserved_bytes.or(self.vram_current_bytes).unwrap_or(0);
        let rest = self.vram_device_used_bytes?.saturating_sub(explained);
        (rest > USUAL_BYTES.max(explained / 4)).then_some(rest)
    }

    /// Whether it goes by its own name, and is no VRAM.
    #[doc(hidden)]
    pub fn is_named(&self) -> bool {
        self.vram_source == VramSource::Space || crate::space::is_host_pool(&self.device)
    }

    /// Orders devices as [`Report::fullest_device`] does.
    #[doc(hidden)]
    pub fn fullness(&self) -> Fullness {
        Fullness::new(self.vram_peak_bytes, self.vram_total_bytes)
    }
}

/// How much of a device's work a scope waited for. The narrower wait is the lesser.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum WaitedFor {
    /// CUDA's default streams. The time may leave out work on any other.
    DefaultStreams,
    /// All the work of the CUDA context, or all that a `Probe` waits for.
    Context,
}

impl WaitedFor {
    /// As an event has it.
    #[doc(hidden)]
    pub fn as_str(self) -> &'static str {
        match self {
            Self::DefaultStreams => "default_streams",
            Self::Context => "context",
        }
    }
}

/// Where a device's in-use figures come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum VramSource {
    /// The CUDA memory pool: this process's allocations from it, to the byte. The peak is a lower
    /// bound once the card has shown memory beside the pool.
    Pool,
    /// The whole card, other processes included, because the pool was never used.
    Device,
    /// A registered `Probe`.
    #[default]
    Probe,
    /// Every device allocation of this process, as the listener heard it: to the byte.
    Process,
    /// A `Space` of the program's own, which is told of each block: to the byte.
    Space,
}

impl VramSource {
    /// As an event has it.
    #[doc(hidden)]
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pool => "pool",
            Self::Device => "device",
            Self::Probe => "probe",
            Self::Process => "process",
            Self::Space => "space",
        }
    }

    /// Which memory the figures are of.
    #[doc(hidden)]
    pub fn resource(self) -> Resource {
        match self {
            Self::Device => Resource::WholeCard,
            Self::Space => Resource::Space,
            Self::Pool | Self::Probe | Self::Process => Resource::Vram,
        }
    }
}
