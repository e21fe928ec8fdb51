//! A series as a checkpoint of version 1 has it.

use memtrace_format::series::{Moment, Point, Series};
use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct OldSeries {
    older: Older,
    /// The call, the time and the level of each.
    recent: Vec<[u64; 3]>,
}

/// Each point is a call, a time, the rises so far, the low, the high less that, and the falls.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Older {
    points: Vec<[u64; 6]>,
    finer: Vec<[u64; 6]>,
    /// The newest sample in those, unmerged.
    newest: Option<[u64; 6]>,
}

impl OldSeries {
    /// An empty one if it is not as any run would have left it.
    pub(super) fn converted(&self) -> Series {
        let merged = |&[call, at_ns, rises, low, spread, falls]: &[u64; 6]| {
            Point::from([call, call, at_ns, 0, 1, low, spread, falls, rises, 0, 0, 0, 0, 0])
        };
        let mut points: Vec<_> =
            self.older.points.iter().chain(&self.older.finer).map(merged).collect();
        // How many samples a point stands for was not kept, and is about its distance from the next.
        for index in 1..points.len() {
            points[index - 1].samples =
                points[index].at.tick.saturating_sub(points[index - 1].at.tick).max(1);
        }
        let mut before = self.older.newest.as_ref().map(merged);
        for &[call, at_ns, bytes] in &self.recent {
            let point =
                Point::after(before.as_ref(), Moment { tick: call, calls: call, at_ns }, bytes);
            points.push(*before.insert(<[u64; 14]>::from(point).into()));
        }
        points.try_into().unwrap_or_default()
    }
}
