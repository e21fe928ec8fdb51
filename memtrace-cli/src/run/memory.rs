//! How high each kind of memory went, and where it stood last.

use memtrace::__private::units::Bytes;
use serde::Serialize;

use crate::output::at_least;
use crate::reading::{Gauge, Reading};

/// One gauge over a whole run.
#[derive(Debug, Serialize)]
pub struct Memory {
    /// What was read.
    #[serde(flatten)]
    pub gauge: Gauge,
    /// The highest level inside any scope.
    pub peak_bytes: u64,
    /// If not, the peak is a lower bound.
    pub peak_exact: bool,
    /// The latest level read.
    pub last_bytes: Option<u64>,
    /// When that was.
    pub last_at_ns: Option<u64>,
    /// The device's capacity, or the host's memory limit.
    pub limit_bytes: Option<u64>,
}

impl Memory {
    /// The peak as a percentage of the limit.
    pub fn peak_pct(&self) -> Option<f64> {
        self.percent(self.peak_bytes)
    }

    /// `≥50.2 GiB`.
    pub fn peak(&self) -> String {
        at_least(Bytes(self.peak_bytes), self.peak_exact)
    }

    /// `≥50.2 GiB (63.1% of 79.6 GiB)`.
    pub fn peak_of_limit(&self) -> String {
        self.peak() + &self.share(self.peak_bytes)
    }

    /// `RSS 1.20 GiB (5.1% of 23.5 GiB)`.
    pub fn last_of_limit(&self) -> Option<String> {
        let bytes = self.last_bytes?;
        Some(format!("{} {}{}", self.gauge.label(), Bytes(bytes), self.share(bytes)))
    }

    fn percent(&self, bytes: u64) -> Option<f64> {
        self.limit_bytes.map(|limit| bytes as f64 * 100.0 / limit as f64)
    }

    fn share(&self, bytes: u64) -> String {
        let share = self.percent(bytes).zip(self.limit_bytes);
        share.map(|(pct, limit)| format!(" ({pct:.1}% of {})", Bytes(limit))).unwrap_or_default()
    }
}

/// A [`Memory`] in the making.
#[derive(Default)]
pub struct Levels {
    highest_level: u64,
    highest_peak: Option<u64>,
    any_inexact: bool,
    /// The time, then the level.
    last: Option<(u64, u64)>,
    limit_bytes: Option<u64>,
}

impl Levels {
    pub fn add(&mut self, reading: &Reading<'_>) {
        self.limit_bytes = reading.limit_bytes.or(self.limit_bytes);
        if let Some(peak) = reading.peak {
            self.highest_peak = self.highest_peak.max(Some(peak.bytes));
            self.any_inexact |= !peak.exact;
        }
        if let Some(bytes) = reading.bytes {
            self.highest_level = self.highest_level.max(bytes);
            // Threads write out of order.
            if self.last.is_none_or(|(at_ns, _)| at_ns <= reading.at_ns) {
                self.last = Some((reading.at_ns, bytes));
            }
        }
    }

    /// `whole` says that every call's end is on record.
    pub fn finish(self, gauge: Gauge, host_limit_bytes: Option<u64>, whole: bool) -> Memory {
        let host_limit_bytes = host_limit_bytes.filter(|_| gauge.device.is_none());
        Memory {
            gauge,
            peak_bytes: self.highest_peak.unwrap_or(0).max(self.highest_level),
            peak_exact: whole && !self.any_inexact && self.highest_peak >= Some(self.highest_level),
            last_bytes: self.last.map(|(_, bytes)| bytes),
            last_at_ns: self.last.map(|(at_ns, _)| at_ns),
            limit_bytes: self.limit_bytes.or(host_limit_bytes).filter(|&limit| limit > 0),
        }
    }
}
