//! The points of a series.

use serde::{Deserialize, Serialize};

/// The newest samples are kept one by one, so that a leak that starts late is still seen early.
pub(super) const RECENT: usize = 32;

/// Which call a figure is of.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Tick {
    /// How many calls have ended, this one included.
    pub(super) call: u64,
    /// When it began.
    pub(super) at_ns: u64,
}

/// A figure at one call.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(from = "[u64; 3]", into = "[u64; 3]")]
pub(super) struct Sample {
    pub(super) call: u64,
    pub(super) at_ns: u64,
    pub(super) bytes: u64,
}

impl From<[u64; 3]> for Sample {
    fn from([call, at_ns, bytes]: [u64; 3]) -> Self {
        Self { call, at_ns, bytes }
    }
}

impl From<Sample> for [u64; 3] {
    fn from(sample: Sample) -> Self {
        [sample.call, sample.at_ns, sample.bytes]
    }
}

/// One sample, or several merged. A merged point has the call and time of its lowest sample.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(from = "[u64; 6]", into = "[u64; 6]")]
pub(super) struct Point {
    pub(super) call: u64,
    pub(super) at_ns: u64,
    /// How many calls before this one had raised the figure.
    pub(super) rises: u64,
    /// The lowest of the samples.
    pub(super) low: u64,
    /// The highest of the samples.
    pub(super) high: u64,
    /// The root of the sum of squares of the steps down to its samples.
    pub(super) falls: u64,
}

impl Point {
    /// The point for `sample`, given the unmerged point before it.
    #[inline]
    pub(super) fn after(before: Option<Self>, Sample { call, at_ns, bytes }: Sample) -> Self {
        let before = before.unwrap_or(Self { low: bytes, ..Self::default() });
        let rose_over = if bytes > before.low { call.saturating_sub(before.call) } else { 0 };
        let (rises, falls) =
            (before.rises.saturating_add(rose_over), before.low.saturating_sub(bytes));
        Self { call, at_ns, rises, low: bytes, high: bytes, falls }
    }

    #[inline]
    pub(super) fn merged(self, later: Self) -> Self {
        let falls = match later.falls {
            0 => self.falls,
            more => ((self.falls as f64).powi(2) + (more as f64).powi(2)).sqrt() as u64,
        };
        let lowest = if later.low <= self.low { later } else { self };
        Self { high: self.high.max(later.high), falls, ..lowest }
    }
}

impl From<[u64; 6]> for Point {
    fn from([call, at_ns, rises, low, spread, falls]: [u64; 6]) -> Self {
        Self { call, at_ns, rises, low, high: low.saturating_add(spread), falls }
    }
}

impl From<Point> for [u64; 6] {
    fn from(Point { call, at_ns, rises, low, high, falls }: Point) -> Self {
        [call, at_ns, rises, low, high - low, falls]
    }
}
