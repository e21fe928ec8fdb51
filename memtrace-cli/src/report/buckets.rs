//! What a chart keeps of each stretch of time.
//!
//! A page holds tens of thousands of these, so they are written as arrays, without their keys.

use std::cmp::{max_by_key, min_by_key};

use serde::{Serialize, Serializer};

use super::thinned::Merge;

/// A point of a line.
#[derive(Clone, Copy, PartialEq)]
pub struct Point {
    pub at_ns: u64,
    pub bytes: u64,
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
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Moment {
    Entry,
    Exit,
    Peak,
    /// A lower bound on the peak.
    Bound,
}

/// The four points of a bucket that are enough to draw it as all of its points would.
pub struct Extremes {
    first: Point,
    low: Point,
    high: Point,
    last: Point,
}

impl Extremes {
    pub fn of(point: Point) -> Self {
        Self { first: point, low: point, high: point, last: point }
    }

    pub fn points(&self) -> [Point; 4] {
        [self.first, self.low, self.high, self.last]
    }
}

impl Merge for Extremes {
    fn merge(&mut self, other: Self) {
        self.first = min_by_key(self.first, other.first, |point| point.at_ns);
        self.last = max_by_key(self.last, other.last, |point| point.at_ns);
        self.low = min_by_key(self.low, other.low, |point| point.bytes);
        self.high = max_by_key(other.high, self.high, |point| point.bytes);
    }
}

/// Calls with one path, drawn as one bar.
#[derive(Clone, Copy)]
pub struct Calls {
    pub start_ns: u64,
    pub end_ns: u64,
    pub count: u64,
    /// The time of the calls together, without the gaps between them.
    pub total_ns: u64,
}

impl Serialize for Calls {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        [self.start_ns, self.end_ns, self.count, self.total_ns].serialize(serializer)
    }
}

impl Merge for Calls {
    fn merge(&mut self, other: Self) {
        self.start_ns = self.start_ns.min(other.start_ns);
        self.end_ns = self.end_ns.max(other.end_ns);
        self.count += other.count;
        self.total_ns = self.total_ns.saturating_add(other.total_ns);
    }
}
