//! How high each kind of memory went, and where it stood last.

use std::cmp::Reverse;

use memtrace_format::holdings::Owner;
use memtrace_format::space::{Fullness, SpaceId};
use memtrace_format::units::{Bytes, at_least};
use serde::Serialize;

/// One space over a whole run.
#[derive(Debug, Serialize)]
pub struct Memory {
    /// What was read.
    #[serde(flatten)]
    pub space: SpaceId,
    /// The highest level on record.
    pub peak_bytes: u64,
    /// Whether the peak is exact, and not a lower bound.
    pub peak_exact: bool,
    /// The latest level read.
    pub last_bytes: Option<u64>,
    /// When that was.
    pub last_at_ns: Option<u64>,
    /// What a pool or a cache had taken at its latest reading, in use or not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_reserved_bytes: Option<u64>,
    /// Who held the memory at the latest reading that has owners, the largest first.
    pub last_owners: Vec<Owner>,
    /// When that was.
    pub last_owners_at_ns: Option<u64>,
    /// The device's capacity, or the host's memory limit.
    pub limit_bytes: Option<u64>,
}

impl Memory {
    /// `bytes` as a percentage of the limit, not rounded.
    fn percent(&self, bytes: u64) -> Option<f64> {
        self.limit_bytes.map(|limit| bytes as f64 * 100.0 / limit as f64)
    }

    pub(super) fn fullness(&self) -> Fullness {
        Fullness::new(self.peak_bytes, self.limit_bytes)
    }

    /// A key that lists first the memory that has come closest to its limit.
    pub fn fullest_first(&self) -> impl Ord + use<> {
        Reverse(self.fullness())
    }

    /// `≥50.2 GiB (63.1%)`.
    pub fn peak_with_share(&self) -> String {
        let share = self.percent(self.peak_bytes).map(|pct| format!(" ({pct:.1}%)"));
        self.peak() + &share.unwrap_or_default()
    }

    /// `≥50.2 GiB (63.1% of 79.6 GiB)`.
    pub fn peak_of_limit(&self) -> String {
        self.peak() + &self.of_limit(self.peak_bytes)
    }

    /// `RSS 1.20 GiB (5.1% of 23.5 GiB)`.
    pub(super) fn last_of_limit(&self) -> Option<String> {
        let bytes = self.last_bytes?;
        let reserved = self.reserved().map(|text| format!(" with {text}")).unwrap_or_default();
        Some(format!("{} {}{}{reserved}", self.space.label(), Bytes(bytes), self.of_limit(bytes)))
    }

    /// `14.9 GiB reserved`, if that is more than is in use.
    pub fn reserved(&self) -> Option<String> {
        let bytes = self.last_reserved_bytes.filter(|&bytes| Some(bytes) > self.last_bytes)?;
        Some(format!("{} reserved", Bytes(bytes)))
    }

    /// `≥50.2 GiB`.
    pub fn peak(&self) -> String {
        at_least(Bytes(self.peak_bytes), self.peak_exact)
    }

    fn of_limit(&self, bytes: u64) -> String {
        let share = self.percent(bytes).zip(self.limit_bytes);
        share.map(|(pct, limit)| format!(" ({pct:.1}% of {})", Bytes(limit))).unwrap_or_default()
    }
}
