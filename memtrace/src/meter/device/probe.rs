//! The seam between memtrace and a device.

use memtrace_format::record::DeviceLevel;
use memtrace_format::report::VramSource;

/// Why a probe has no answer. The device's figures are then absent, with one warning.
pub type ProbeError = Box<dyn std::error::Error + Send + Sync>;

/// A device whose framework knows more than the driver does.
///
/// ```
/// use std::sync::atomic::{AtomicU64, Ordering};
/// use memtrace::{Probe, ProbeError, Reading};
///
/// static ARENA_USED: AtomicU64 = AtomicU64::new(0);
///
/// struct Arena;
///
/// impl Probe for Arena {
///     fn name(&self) -> &str {
///         "arena"
///     }
///
///     fn read(&self) -> Result<Reading, ProbeError> {
///         Ok(Reading::new(ARENA_USED.load(Ordering::Relaxed)).with_total(4096))
///     }
/// }
///
/// memtrace::register_probe(Arena);
/// let (_, report) = memtrace::measure("step", || ARENA_USED.store(1024, Ordering::Relaxed));
/// assert_eq!(report.devices[0].vram_delta_pct(), Some(25.0));
/// ```
///
/// Its methods run as scopes open and close, on their threads. So they must not wait for a lock
/// that is held around a scope, and scopes inside them do nothing.
pub trait Probe {
    /// The `device` of its reports. A name that starts with `cpu:` says that it is in the host's memory.
    fn name(&self) -> &str;

    /// The device's memory now.
    ///
    /// # Errors
    ///
    /// When the device has no figures to give.
    fn read(&self) -> Result<Reading, ProbeError>;

    /// Waits for queued work, and says whether it did. By default it does not.
    ///
    /// On a CUDA device it is called only when no graph capture can be ruined: with the listener, or
    /// under `MEMTRACE_SYNC=context`. Otherwise the scope waits for the default streams itself.
    ///
    /// # Errors
    ///
    /// When waiting failed.
    fn sync(&self) -> Result<bool, ProbeError> {
        Ok(false)
    }

    /// Lowers the device's high-water mark to what is in use. A probe whose readings have a
    /// [peak](Reading::with_peak) needs it.
    ///
    /// # Errors
    ///
    /// When the mark cannot be reset, as by default. The probe's peaks are then set aside.
    fn reset_peak(&self) -> Result<(), ProbeError> {
        Err("it gives a peak but does not implement `reset_peak`".into())
    }

    /// Whether a background thread may [`read`](Self::read) about once a millisecond while a scope
    /// is open, to tighten a peak that is only a lower bound. By default it may not.
    fn allows_sampling(&self) -> bool {
        false
    }

    /// The label and the size of each buffer that is in use. It is asked after a reading that is the
    /// highest so far, and the peak then lists the largest. By default there are none.
    fn buffers(&self) -> Vec<(String, u64)> {
        Vec::new()
    }
}

/// A probe, with the driver's reading of the card that it is on, if that is a CUDA device.
pub(super) struct OnCard<'a> {
    pub(super) probe: &'a dyn Probe,
    pub(super) card: Option<Reading>,
}

impl Probe for OnCard<'_> {
    fn name(&self) -> &str {
        self.probe.name()
    }

    fn read(&self) -> Result<Reading, ProbeError> {
        let reading = self.probe.read()?;
        Ok(self.card.map_or(reading, |card| Reading {
            card_used: card.card_used,
            card_share: card.card_share,
            managed: card.managed,
            total: reading.total.or(card.total),
            ..reading
        }))
    }

    fn reset_peak(&self) -> Result<(), ProbeError> {
        self.probe.reset_peak()
    }

    fn allows_sampling(&self) -> bool {
        self.probe.allows_sampling()
    }

    fn buffers(&self) -> Vec<(String, u64)> {
        self.probe.buffers()
    }
}

/// A device's memory at one moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reading {
    pub(crate) in_use: u64,
    pub(crate) total: Option<u64>,
    pub(crate) reserved: Option<u64>,
    pub(crate) peak: Option<u64>,
    pub(crate) all_time_peak: Option<u64>,
    pub(crate) card_used: Option<u64>,
    /// This process's part of `card_used`.
    pub(crate) card_share: Option<u64>,
    pub(crate) managed: Option<u64>,
    pub(crate) source: VramSource,
    /// Which pool it is of. A program may swap a device's pool for another.
    pub(crate) pool: usize,
    /// Whether the process may have memory on the device that `peak` leaves out.
    pub(crate) is_partial: bool,
}

impl Reading {
    /// A reading of the bytes in use, and of nothing else so far.
    pub const fn new(in_use_bytes: u64) -> Self {
        Self {
            in_use: in_use_bytes,
            total: None,
            reserved: None,
            peak: None,
            all_time_peak: None,
            card_used: None,
            card_share: None,
            managed: None,
            source: VramSource::Probe,
            pool: 0,
            is_partial: false,
        }
    }

    /// The device's capacity. Without it, percentages are absent.
    #[must_use]
    pub const fn with_total(self, bytes: u64) -> Self {
        Self { total: Some(bytes), ..self }
    }

    /// What the framework holds, in use or cached.
    #[must_use]
    pub const fn with_reserved(self, bytes: u64) -> Self {
        Self { reserved: Some(bytes), ..self }
    }

    /// The most in use since [`Probe::reset_peak`]. Without it, a scope's peak is a lower bound:
    /// the highest reading taken while it was open, those of other scopes included.
    #[must_use]
    pub const fn with_peak(self, bytes: u64) -> Self {
        Self { peak: Some(bytes), ..self }
    }

    /// The most that has ever been in use, from a mark that cannot be reset. The peak of a scope that
    /// raises it is exact.
    #[must_use]
    pub const fn with_all_time_peak(self, bytes: u64) -> Self {
        Self { all_time_peak: Some(bytes), ..self }
    }

    pub(super) fn level_of(&self, device: &str) -> DeviceLevel {
        DeviceLevel {
            device: device.to_owned(),
            vram_source: self.source,
            vram_current_bytes: self.in_use,
            vram_reserved_bytes: self.reserved,
            vram_total_bytes: self.total,
        }
    }

    /// The all-time peak, if it has risen since `earlier`.
    pub(super) fn new_record_since(&self, earlier: &Self) -> Option<u64> {
        self.all_time_peak.filter(|&now| earlier.all_time_peak.is_some_and(|then| now > then))
    }

    /// Whether something keeps a high-water mark for it: the device, or else the ledger.
    pub(super) fn has_exact_peak(&self) -> bool {
        self.peak.is_some() || self.source == VramSource::Process
    }
}
