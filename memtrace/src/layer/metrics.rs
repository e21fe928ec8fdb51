//! Publishes the run so far through the `metrics` crate.

mod board;
mod catalog;
mod figures;
mod labels;

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use tracing::subscriber::Interest;
use tracing::{Dispatch, Event, Metadata, Subscriber};
use tracing_subscriber::layer::{Context, Layer};

use self::board::Board;
use self::figures::Figures;
use super::background::{self, Registration, Task};
use super::pace::Pace;
use super::summary::Summary;
use crate::meter::present::{Present, Pulse};
use crate::meter::refusals;
use crate::publish::silenced;
use crate::publish::sink::{self, Sink};
use memtrace_core::base::guard::Unmetered;
use memtrace_core::base::sync::Lock;
use memtrace_core::base::{clock, env, fork};
use memtrace_format::ending::Ending;
use memtrace_format::record::{DeviceLevel, Record, Sample};
use memtrace_format::report::{Report, VramSource};

/// Publishes memory, its owners, scopes' peaks and times, failed allocations and leaks through the
/// [`metrics`] crate, under Prometheus's naming. It needs the feature `metrics`.
///
/// ```
/// let _memtrace = memtrace::builder().init_with(memtrace::layer::Metrics::new());
/// ```
///
/// memtrace's thread updates the global recorder about once a second, and less often if that would take
/// over 2% of a core. No scope waits for an exporter, which may be installed before or after this. While
/// memory is short updates are skipped, but one that is under way when a `ulimit` runs out can abort.
///
/// # The metrics
///
/// Each name starts with `memtrace_`, and the exporter shows its help. `resource` is `heap`, `rss`, `vram`,
/// `whole_card` or `space`, and the last three come with `device`.
///
/// | Labels | Names |
/// |---|---|
/// | `resource` | `memory_used_bytes`, `memory_reserved_bytes`, `memory_peak_bytes`, `memory_limit_bytes`, `failed_allocations_total`, `failed_allocation_bytes`, `failed_allocation_recovered` |
/// | `resource`, `owner` | `owner_bytes` |
/// | `part` | `rss_part_bytes` |
/// | `scope` | `scope_calls_total`, `scope_reports_total`, `scope_elapsed_seconds`, `scope_device_elapsed_seconds`, `scope_median_seconds`, `scope_p99_seconds`, `scope_heap_peak_bytes`, `scope_vram_own_peak_bytes`, `scope_vram_peak_bytes` |
/// | `resource`, `scope` | `leak_bytes`, `leak_per_call_bytes`, `leak_time_left_seconds` |
/// | `resource`, `scope`, `owner` | `leak_owner_bytes` |
/// | None | `children_bytes`, `last_update_timestamp_seconds` |
///
/// A figure that was never known has no series. An exporter cannot be told to forget one, so a series that
/// ends gets a last value: 0 for an amount, `+Inf` for the time left, and `NaN` for a reading.
///
/// At most 512 scopes, 256 owners, 64 leaks and 32 devices have series of their own, and the rest are added
/// up or left out. A label is escaped, and cut to 256 bytes with a hash. Fields are never labels.
///
/// A process needs one, which clones share. A forked child publishes only if it makes its own.
#[derive(Clone, Debug)]
pub struct Metrics(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    summary: Summary,
    /// Each probe's last reading at a scope's exit, since memtrace's thread may not read most probes.
    probed: Lock<BTreeMap<String, DeviceLevel>>,
    /// Only memtrace's thread takes it, so it may be held while an exporter runs.
    updates: Lock<Updates>,
    pulse: Lock<Pulse>,
    registration: Lock<Option<Registration>>,
    fork_generation: u32,
}

/// What one update leaves for the next.
#[derive(Debug, Default)]
struct Updates {
    pace: Pace,
    figures: Figures,
    board: Board,
}

impl Default for Metrics {
    fn default() -> Self {
        Self::new()
    }
}

impl Metrics {
    /// It publishes from when it is in a subscriber until its last clone is dropped.
    pub fn new() -> Self {
        let _unmetered = Unmetered::begin();
        Self(Arc::new(Shared {
            summary: Summary::silent(),
            probed: Lock::default(),
            updates: Lock::default(),
            pulse: Lock::default(),
            registration: Lock::default(),
            fork_generation: fork::generation(),
        }))
    }

    /// Not in `new`, after which a builder may yet turn memtrace off.
    fn start(&self) {
        let _unmetered = Unmetered::begin();
        if !env::is_off() {
            let task: Weak<Shared> = Arc::downgrade(&self.0);
            self.0.registration.lock().get_or_insert_with(|| background::register(task));
        }
    }
}

impl Task for Shared {
    fn beat(&self, is_slow: bool) {
        if is_slow && self.fork_generation == fork::generation() {
            self.pulse.lock().take(true, |record| drop(self.accept(record)));
        }
    }
}

impl Shared {
    #[inline]
    fn note_probes(&self, report: &Report) {
        for device in report.devices.iter().filter(|it| it.vram_source == VramSource::Probe) {
            let Some(vram_current_bytes) = device.vram_current_bytes else { continue };
            let level = DeviceLevel {
                vram_reserved_bytes: device.vram_reserved_bytes,
                device: device.device.clone(),
                vram_source: device.vram_source,
                vram_current_bytes,
                vram_total_bytes: device.vram_total_bytes,
            };
            self.probed.lock().insert(device.device.clone(), level);
        }
    }

    /// The sample, with the probes that it lacks.
    fn with_probes(&self, sample: &Sample) -> Sample {
        let is_new =
            |level: &&DeviceLevel| sample.devices.iter().all(|it| it.device != level.device);
        let mut whole = sample.clone();
        whole.devices.extend(self.probed.lock().values().filter(is_new).cloned());
        whole
    }

    #[inline(never)]
    fn update(&self, sample: &Sample) {
        let Updates { pace, figures, board } = &mut *self.updates.lock();
        let start_ns = clock::now_ns();
        if !pace.allows_update(start_ns) {
            return;
        }
        let present = Present::take(Ending::Orderly);
        let sample = &self.with_probes(sample);
        // Last, so that it takes the place of the present's own, which has read no device.
        let records = present.records().chain([Record::Sample(sample)]);
        let overview = &self.summary.overview_with(records);
        board.post(figures.of(sample, overview, &refusals::all()));
        pace.note_update(start_ns, clock::now_ns(), overview.scopes.len());
    }
}

impl Sink for Shared {
    #[inline]
    fn accept(&self, record: Record<'_>) -> Option<String> {
        match record {
            Record::Sample(sample) => self.update(sample),
            Record::Report(report) => self.note_probes(report),
            _ => {}
        }
        self.summary.add(record);
        None
    }
}

impl<S: Subscriber> Layer<S> for Metrics {
    fn on_register_dispatch(&self, subscriber: &Dispatch) {
        silenced::check(subscriber);
        self.start();
    }

    /// This is all that a layer hears when `reload` puts it in later.
    fn register_callsite(&self, _: &'static Metadata<'static>) -> Interest {
        self.start();
        Interest::always()
    }

    #[inline]
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        sink::claim(event, &self.0);
    }
}
