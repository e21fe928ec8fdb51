//! How high each kind of memory went, and where it stood last.

use serde::{Deserialize, Serialize};

use super::observation::Observation;
use super::space::Space;
use crate::model::holdings::{HighPoint, Holdings, Owner};
use crate::model::resource::Fullness;

/// One space over a whole run.
#[derive(Debug, Serialize)]
pub struct Memory {
    /// What was read.
    #[serde(flatten)]
    pub space: Space,
    /// The highest level on record.
    pub peak_bytes: u64,
    /// Whether the peak is exact, and not a lower bound.
    pub peak_exact: bool,
    /// The latest level read.
    pub last_bytes: Option<u64>,
    /// When that was.
    pub last_at_ns: Option<u64>,
    /// Who held the memory at the latest reading that has owners, the largest first.
    pub last_owners: Vec<Owner>,
    /// When that was.
    pub last_owners_at_ns: Option<u64>,
    /// The device's capacity, or the host's memory limit.
    pub limit_bytes: Option<u64>,
}

impl Memory {
    /// `bytes` as a percentage of the limit, not rounded.
    pub(crate) fn percent(&self, bytes: u64) -> Option<f64> {
        self.limit_bytes.map(|limit| bytes as f64 * 100.0 / limit as f64)
    }

    pub(super) fn fullness(&self) -> Fullness {
        Fullness::new(self.peak_bytes, self.limit_bytes)
    }
}

/// What the observations of one space add up to so far.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Levels {
    highest_level: u64,
    highest_peak: Option<u64>,
    any_inexact: bool,
    last_bytes: Option<u64>,
    last_at_ns: Option<u64>,
    limit_bytes: Option<u64>,
    /// The highest point of the whole run, by the ledger or the kernel.
    mark: Option<u64>,
    last_owners: Vec<Owner>,
    last_owners_at_ns: Option<u64>,
}

impl Levels {
    /// Adds an observation whose peak is of the whole run.
    pub(super) fn add_sampled(&mut self, observation: &Observation<'_>) {
        self.mark = self.mark.max(observation.peak.map(|peak| peak.bytes));
        self.add(&Observation { peak: None, ..*observation });
    }

    pub(super) fn add_high_point(&mut self, point: &HighPoint) {
        self.mark = self.mark.max(Some(point.holdings.bytes));
    }

    pub(super) fn add_owners(&mut self, holdings: &Holdings, at_ns: u64) {
        if self.last_owners_at_ns <= Some(at_ns) {
            self.last_owners.clone_from(&holdings.owners);
            self.last_owners_at_ns = Some(at_ns);
        }
    }

    pub(super) fn add(&mut self, observation: &Observation<'_>) {
        self.limit_bytes = observation.limit_bytes.or(self.limit_bytes);
        if let Some(peak) = observation.peak {
            self.highest_peak = self.highest_peak.max(Some(peak.bytes));
            self.any_inexact |= !peak.exact;
        }
        if let Some(bytes) = observation.bytes {
            self.highest_level = self.highest_level.max(bytes);
            // Threads write out of order.
            if self.last_at_ns <= Some(observation.at_ns) {
                (self.last_bytes, self.last_at_ns) = (Some(bytes), Some(observation.at_ns));
            }
        }
    }

    /// The highest level so far, as a lower bound.
    pub(super) fn highest<'a>(&self, space: &'a Space) -> Observation<'a> {
        Observation {
            resource: space.resource,
            device: space.device.as_deref(),
            at_ns: self.last_at_ns.unwrap_or(0),
            bytes: Some(self.highest_level),
            peak: None,
            limit_bytes: self.limit_bytes,
        }
    }

    /// `ended` says that the run's end is on record, and `whole` that every call's is too.
    pub(super) fn memory(
        &self,
        space: Space,
        host_limit_bytes: Option<u64>,
        ended: bool,
        whole: bool,
    ) -> Memory {
        let host_limit_bytes = host_limit_bytes.filter(|_| space.device.is_none());
        let calls_exact =
            whole && !self.any_inexact && self.highest_peak >= Some(self.highest_level);
        Memory {
            space,
            peak_bytes: self.highest_peak.max(self.mark).unwrap_or(0).max(self.highest_level),
            peak_exact: calls_exact || (ended && self.mark.is_some()),
            last_bytes: self.last_bytes,
            last_at_ns: self.last_at_ns,
            last_owners: self.last_owners.clone(),
            last_owners_at_ns: self.last_owners_at_ns,
            limit_bytes: self.limit_bytes.or(host_limit_bytes).filter(|&limit| limit > 0),
        }
    }
}
