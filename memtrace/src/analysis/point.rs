//! The points of a series.

use serde::{Deserialize, Serialize};

/// The newest samples are kept one by one, so that a leak that starts late is still seen early.
pub(super) const RECENT: usize = 32;

/// One sample, or several merged. A merged point has the call and time of its lowest sample.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Point {
    pub(super) call: u64,
    pub(super) at_ns: u64,
    /// How many calls before this one had raised the figure.
    pub(super) rises: u64,
    /// The lowest of the samples.
    pub(super) low: u64,
    /// The highest of the samples.
    pub(super) high: u64,
}

impl Point {
    pub(super) fn merged(self, later: Self) -> Self {
        Self { high: self.high.max(later.high), ..if later.low < self.low { later } else { self } }
    }
}
