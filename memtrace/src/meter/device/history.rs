//! What memtrace remembers of one device between readings.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering};

use super::probe::{Probe, ProbeError, Reading};
use memtrace_core::base::sync::Lock;
use memtrace_core::base::warning::Warning;
use memtrace_core::context::epochs::Epochs;
use memtrace_format::holdings::{Buffers, Labels};
use memtrace_format::report::{DeviceReport, VramSource, WaitedFor};
use memtrace_format::units::{Printable, shortened};

static HISTORIES: Lock<Vec<&'static History>> = Lock::new(Vec::new());
static READINGS: AtomicU64 = AtomicU64::new(0);

/// How many readings have been tried, of any device. It orders them against scopes' entries.
pub(super) fn readings() -> u64 {
    READINGS.load(Ordering::SeqCst)
}

#[derive(Debug)]
pub(super) struct History {
    name: String,
    ordinal: Option<usize>,
    /// Held from a reading to the reset that follows it, and never across a sync.
    state: Lock<State>,
    /// The largest at the highest reading.
    buffers: Lock<Vec<Buffers>>,
    failure: Warning,
}

#[derive(Debug, Default)]
struct State {
    epochs: Epochs,
    /// The highest figure since the last reset.
    mark: u64,
    stretch: Option<Stretch>,
    /// The numbers of the first and the latest reading that were tried; 0 before there is one.
    first_tried: u64,
    last_tried: u64,
    /// Set when a reset fails, after which the device's own mark may be older than any scope.
    distrusts_peaks: bool,
    /// The highest reading.
    highest: u64,
}

/// Readings that may be subtracted from one another, because they count the same thing.
#[derive(Clone, Copy, Debug)]
struct Stretch {
    /// The number of its first reading.
    began: u64,
    /// Whether no pool of this device had been used before it.
    is_first_pool: bool,
    highest: u64,
    latest: Reading,
}

/// A device as a scope found it.
#[derive(Debug)]
pub(super) struct Opened {
    pub(super) history: &'static History,
    pub(super) reading: Reading,
    stretch_began: u64,
    epoch: u64,
    waited_for: Option<WaitedFor>,
    /// Whether only readings taken while the scope is open can tell its peak.
    pub(super) needs_sampling: bool,
}

impl Drop for Opened {
    fn drop(&mut self) {
        self.history.state.lock().epochs.release(self.epoch);
    }
}

impl History {
    /// The one history for this name.
    pub(super) fn named(name: &str) -> &'static Self {
        let mut histories = HISTORIES.lock();
        histories.iter().copied().find(|history| history.name == name).unwrap_or_else(|| {
            let history = Box::leak(Box::new(Self {
                name: name.to_owned(),
                ordinal: name.strip_prefix("cuda:").and_then(|ordinal| ordinal.parse().ok()),
                state: Lock::default(),
                buffers: Lock::default(),
                failure: Warning::new(),
            }));
            histories.push(history);
            history
        })
    }

    pub(super) fn for_each(visit: impl FnMut(&'static Self)) {
        let histories = HISTORIES.lock().clone();
        histories.into_iter().for_each(visit);
    }

    pub(super) fn name(&self) -> &str {
        &self.name
    }

    /// The CUDA ordinal in its name.
    pub(super) fn ordinal(&self) -> Option<usize> {
        self.ordinal
    }

    pub(super) fn has_exact_peak(&self) -> bool {
        self.state.lock().stretch.is_some_and(|stretch| stretch.latest.has_exact_peak())
    }

    /// Sets the next reading apart from all earlier ones, because it will be another probe's.
    pub(super) fn restart(&self) {
        let mut state = self.state.lock();
        state.stretch = None;
        state.distrusts_peaks = false;
    }

    /// Gives this device's one warning.
    pub(super) fn warn(&self, action: &str, error: &dyn std::fmt::Display) {
        self.failure.give(format_args!("cannot {action} {}: {error}", Printable(&self.name)));
    }

    /// Turns a probe's error, or its panic, into a warning.
    fn ask<T>(&self, action: &str, call: impl FnOnce() -> Result<T, ProbeError>) -> Option<T> {
        catch_unwind(AssertUnwindSafe(call))
            .unwrap_or_else(|_| Err("its probe panicked".into()))
            .inspect_err(|error| self.warn(action, error))
            .ok()
    }

    /// Runs a wait for the device, and says whether it waited.
    pub(super) fn sync(&self, wait: impl FnOnce() -> Result<bool, ProbeError>) -> bool {
        self.ask("synchronize", wait) == Some(true)
    }

    pub(super) fn read(&self, probe: &dyn Probe) -> Option<Reading> {
        Some(self.observe(&mut self.state.lock(), probe)?.latest)
    }

    /// Runs a reading of the driver's that is not this device's figure, in turn with those that are.
    pub(super) fn in_turn<T>(&self, read: impl FnOnce() -> T) -> T {
        let _turn = self.state.lock();
        read()
    }

    fn observe(&self, state: &mut State, probe: &dyn Probe) -> Option<Stretch> {
        let number = READINGS.fetch_add(1, Ordering::SeqCst) + 1;
        state.last_tried = number;
        if state.first_tried == 0 {
            state.first_tried = number;
        }
        let mut reading = self.ask("read the memory of", || probe.read())?;
        reading.peak = reading.peak.filter(|_| !state.distrusts_peaks);

        let counts = |reading: &Reading| (reading.source, reading.pool);
        let mut stretch = match state.stretch {
            Some(stretch) if counts(&stretch.latest) == counts(&reading) => stretch,
            earlier => {
                state.mark = 0;
                let is_first_pool = reading.source == VramSource::Pool
                    && earlier.is_none_or(|stretch| stretch.latest.source == VramSource::Device);
                Stretch { began: number, is_first_pool, highest: 0, latest: reading }
            }
        };
        state.mark = state.mark.max(reading.in_use).max(reading.peak.unwrap_or(0));
        state.mark = state.mark.max(reading.new_record_since(&stretch.latest).unwrap_or(0));
        if reading.in_use > state.highest {
            state.highest = reading.in_use;
            let buffers = self.ask("list the buffers of", || Ok(probe.buffers()));
            *self.buffers.lock() = largest(buffers.unwrap_or_default());
        }
        stretch.highest = stretch.highest.max(state.mark);
        stretch.latest = reading;
        state.stretch = Some(stretch);
        state.stretch
    }

    /// Reads the device at a scope's entry, and resets its mark without erasing another's peak.
    pub(super) fn open(
        &'static self,
        probe: &dyn Probe,
        waited_for: Option<WaitedFor>,
    ) -> Option<Opened> {
        let mut state = self.state.lock();
        let Stretch { began, latest: mut reading, .. } = self.observe(&mut state, probe)?;
        // A spike between the reading and the reset is lost, so there is no needless reset.
        if reading.peak > Some(reading.in_use)
            && self.ask("reset the peak of", || probe.reset_peak()).is_none()
        {
            (state.distrusts_peaks, reading.peak) = (true, None);
        }
        if state.mark > reading.in_use {
            let mark = std::mem::replace(&mut state.mark, reading.in_use);
            state.epochs.end(mark);
        }
        let epoch = state.epochs.hold();
        drop(state);

        let needs_sampling = !reading.has_exact_peak() && probe.allows_sampling();
        Some(Opened {
            history: self,
            reading,
            stretch_began: began,
            epoch,
            waited_for,
            needs_sampling,
        })
    }

    /// Reads the device at a scope's exit. `entry` is `None` if it was not in use at entry.
    pub(super) fn close(
        &self,
        probe: &dyn Probe,
        entry: Option<&Opened>,
        readings_before: u64,
        waited_for: Option<WaitedFor>,
    ) -> Option<DeviceReport> {
        let mut state = self.state.lock();
        let stretch = self.observe(&mut state, probe)?;
        let now = stretch.latest;
        let extent = state.extent(&stretch, entry, readings_before);
        let waited_for = entry.map_or(waited_for, |entry| entry.waited_for.min(waited_for));
        let mut report = self.report(&now, extent.peak.unwrap_or(now.in_use));
        report.vram_delta_bytes = extent.from.map(|from| now.in_use as i64 - from as i64);
        report.vram_current_bytes = Some(now.in_use);
        let is_a_record = entry.and_then(|entry| now.new_record_since(&entry.reading)).is_some();
        report.vram_peak_exact =
            extent.from.is_some() && (now.peak.is_some() || is_a_record) && !now.is_partial;
        (report.vram_reserved_bytes, report.vram_managed_bytes) = (now.reserved, now.managed);
        (report.vram_device_used_bytes, report.vram_device_process_bytes) =
            (now.card_used, now.card_share);
        (report.synced, report.memtrace_waited_for) = (waited_for.is_some(), waited_for);
        Some(report)
    }

    /// What was seen of a device that is no longer there at a scope's exit, if anything was.
    pub(super) fn close_unread(
        &self,
        entry: Option<&Opened>,
        readings_before: u64,
    ) -> Option<DeviceReport> {
        let state = self.state.lock();
        let stretch =
            state.stretch.filter(|_| entry.is_some() || state.last_tried > readings_before)?;
        let peak = state.extent(&stretch, entry, readings_before).peak?;
        Some(self.report(&stretch.latest, peak))
    }

    fn report(&self, reading: &Reading, peak: u64) -> DeviceReport {
        DeviceReport::of_peak(self.name.clone(), reading.source, reading.total, peak)
    }
}

/// The labels that hold most.
fn largest(buffers: Vec<(String, u64)>) -> Vec<Buffers> {
    const MAX_LABELS: usize = 8;
    const MAX_LABEL_BYTES: usize = 128;

    let mut sums = BTreeMap::<String, (u64, u64)>::new();
    for (label, bytes) in buffers {
        let (count, sum) = sums.entry(label).or_default();
        (*count, *sum) = (*count + 1, sum.saturating_add(bytes));
    }
    let mut sums = Vec::from_iter(sums);
    sums.sort_by_key(|&(_, (_, bytes))| std::cmp::Reverse(bytes));
    let listed = |(label, (count, bytes)): (String, _)| Buffers {
        label: shortened(&label, MAX_LABEL_BYTES).into_owned(),
        count,
        bytes,
    };
    sums.into_iter().take(MAX_LABELS).map(listed).collect()
}

/// Those of each device that has any. It asks no probe, and waits for none.
pub(crate) fn labels() -> Vec<Labels> {
    let mut all = Vec::new();
    History::for_each(|history| {
        let buffers = Some(history.buffers.lock().clone()).filter(|it| !it.is_empty());
        all.extend(buffers.map(|buffers| Labels { device: history.name.clone(), buffers }));
    });
    all
}

/// What is known of a stretch over one scope.
struct Extent {
    /// In use at entry.
    from: Option<u64>,
    peak: Option<u64>,
}

impl State {
    fn extent(&self, stretch: &Stretch, entry: Option<&Opened>, readings_before: u64) -> Extent {
        let new_device = entry.is_none() && self.first_tried > readings_before;
        let unused_pool = entry.is_some_and(|entry| entry.reading.source == VramSource::Device);
        match entry {
            Some(entry) if entry.stretch_began == stretch.began => Extent {
                from: Some(entry.reading.in_use),
                peak: Some(self.epochs.highest_since(entry.epoch).max(self.mark)),
            },
            // The pool was first used inside the scope, so all that it ever held is the scope's.
            _ if stretch.is_first_pool && (new_device || unused_pool) => {
                Extent { from: Some(0), peak: Some(stretch.highest) }
            }
            // A device's own mark might be older than the scope, but readings inside it are not.
            _ if stretch.began > readings_before && stretch.latest.peak.is_none() => {
                Extent { from: None, peak: Some(stretch.highest) }
            }
            _ => Extent { from: None, peak: None },
        }
    }
}
