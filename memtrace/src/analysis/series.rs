//! A figure at each call of a scope, in bounded memory.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::curve::Curve;
use super::growth::Growth;
use super::point::{Point, RECENT, Sample, Tick};
use super::trend;

/// Older samples are merged into two tiers of no more than this many points each.
const OLDER: usize = 32;
/// A point of the oldest tier stands for up to `2^FINER` of the tier after it, which shows a leak
/// that is too young for the one and too noisy for the recent samples.
const FINER: u32 = 3;
/// A new high must pass the last one by this much to be worth a look.
const NOTABLE_BYTES: u64 = 128 << 10;

/// A figure that has never changed, as most do not, takes two samples.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Series {
    #[serde(skip_serializing_if = "Option::is_none")]
    older: Option<Box<Older>>,
    recent: VecDeque<Sample>,
    notable_above: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Older {
    points: Vec<Point>,
    /// Each point stands for `2^doublings` samples.
    doublings: u32,
    /// How many more finer points the last point has room for.
    room: u64,
    finer: VecDeque<Point>,
    /// How many more samples the last of `finer` has room for.
    finer_room: u64,
    /// The newest sample in it, unmerged.
    newest: Option<Point>,
}

impl Older {
    #[inline]
    fn push(&mut self, sample: Sample) {
        let point = *self.newest.insert(Point::after(self.newest, sample));
        if let Some(last) = self.finer.back_mut().filter(|_| self.finer_room > 0) {
            *last = last.merged(point);
            self.finer_room -= 1;
            return;
        }
        if self.finer.len() == OLDER
            && let Some(oldest) = self.finer.pop_front()
        {
            self.retire(oldest);
        }
        self.finer.reserve_exact(OLDER - self.finer.len());
        self.finer.push_back(point);
        self.finer_room = 2_u64.saturating_pow(self.doublings.saturating_sub(FINER)) - 1;
    }

    fn retire(&mut self, point: Point) {
        if let Some(last) = self.points.last_mut().filter(|_| self.room > 0) {
            *last = last.merged(point);
            self.room -= 1;
            return;
        }
        if self.points.len() == OLDER {
            self.points = self.points.chunks_exact(2).map(|pair| pair[0].merged(pair[1])).collect();
            self.doublings = self.doublings.saturating_add(1);
        }
        self.points.reserve_exact(OLDER - self.points.len());
        self.points.push(point);
        self.room = (1 << self.doublings.min(FINER)) - 1;
    }
}

impl Series {
    /// Adds a figure, and says whether it is a notable new high. Calls that overlap end out of
    /// order, so the figure takes its place by the time that its call began.
    #[inline]
    pub(super) fn push(&mut self, Tick { call, at_ns }: Tick, bytes: u64) -> bool {
        let (sample, recent) = (Sample { call, at_ns, bytes }, &mut self.recent);
        if recent.len() == 2 && recent[0].bytes == bytes && recent[1].bytes == bytes {
            recent[1] = Sample { at_ns: at_ns.max(recent[1].at_ns), ..sample };
            return false;
        }
        if recent.len() == RECENT {
            if at_ns < recent[0].at_ns {
                return false;
            }
            self.older.get_or_insert_default().push(recent[0]);
            recent.pop_front();
        }
        if recent.len() == 2 {
            // All at once, or the series' own growth would add to the heap's rate.
            recent.reserve_exact(RECENT - 2);
        }
        recent.push_back(sample);
        let mut at = recent.len() - 1;
        while at > 0 && recent[at - 1].at_ns > at_ns {
            let earlier = recent[at - 1];
            recent[at] = Sample { call: recent[at].call, ..earlier };
            recent[at - 1] = Sample { call: earlier.call, ..sample };
            at -= 1;
        }
        let is_high = bytes >= self.notable_above;
        if is_high {
            self.notable_above = bytes.saturating_add(NOTABLE_BYTES);
        }
        is_high
    }

    /// Adds a figure, unless the series has none yet.
    pub(super) fn extend(&mut self, tick: Tick, bytes: u64) {
        if !self.recent.is_empty() {
            self.push(tick, bytes);
        }
    }

    pub(super) fn latest(&self) -> Option<u64> {
        Some(self.recent.back()?.bytes)
    }

    fn points(&self) -> impl Iterator<Item = Point> {
        let older = self.older.as_deref();
        let recent = self.recent.iter().scan(older.and_then(|it| it.newest), |before, &sample| {
            Some(*before.insert(Point::after(*before, sample)))
        });
        older
            .into_iter()
            .flat_map(|older| older.points.iter().chain(&older.finer).copied())
            .chain(recent)
    }

    /// The lowest figure of the calls that began at `at_ns` or later.
    pub(super) fn floor_since(&self, at_ns: u64) -> Option<u64> {
        self.points().filter(|point| point.at_ns >= at_ns).map(|point| point.low).min()
    }

    /// The latest figure less the lowest.
    pub(super) fn rise_so_far(&self) -> u64 {
        self.latest().zip(self.floor_since(0)).map_or(0, |(latest, lowest)| latest - lowest)
    }

    /// The highest figure less the lowest, of the calls that began at `at_ns` or later.
    pub(super) fn swing_since(&self, at_ns: u64) -> u64 {
        let highest = self.points().filter(|point| point.at_ns >= at_ns).map(|it| it.high).max();
        highest.zip(self.floor_since(at_ns)).map_or(0, |(high, low)| high - low)
    }

    /// How far the floor rose over the first three quarters of `growth`'s time, scaled to the
    /// whole. The last quarter is left out, since its last figure may be high by chance.
    pub(super) fn rise_during(&self, growth: &Growth) -> u64 {
        let late = self.floor_since(growth.until_ns - growth.lasted_ns() / 4).or(self.latest());
        let rise = late.zip(self.floor_since(growth.began_ns)).map(|(late, early)| late - early);
        (rise.unwrap_or(0) / 3).saturating_mul(4)
    }

    /// The most that was given back before `at_ns`.
    pub(super) fn fall_before(&self, at_ns: u64) -> u64 {
        let highest = self.points().filter(|point| point.at_ns <= at_ns).map(|it| it.high).max();
        highest.zip(self.floor_since(at_ns)).map_or(0, |(high, low)| high.saturating_sub(low))
    }

    /// How many calls had begun by `at_ns`, with the fraction of the way to the next.
    pub(super) fn calls_by(&self, at_ns: u64) -> f64 {
        let mut before = None::<Point>;
        for point in self.points() {
            if point.at_ns > at_ns {
                return before.map_or(0.0, |before| {
                    let share = (at_ns - before.at_ns) as f64 / (point.at_ns - before.at_ns) as f64;
                    before.call as f64 + share * point.call.saturating_sub(before.call) as f64
                });
            }
            before = Some(point);
        }
        before.map_or(0.0, |last| last.call as f64)
    }

    /// How the floor has been rising up to now, if it has by `min_bytes` or more.
    pub(super) fn growth(&self, min_bytes: u64) -> Option<Growth> {
        if self.rise_so_far() < min_bytes {
            return None;
        }
        trend::growth(&self.points().collect::<Vec<_>>(), min_bytes)
    }

    /// The whole series as a rise, if every figure is above the one before.
    pub(super) fn unbroken_rise(&self) -> Option<Growth> {
        let points: Vec<_> = self.points().collect();
        let curve = Curve::new(&points).filter(|curve| curve.last > 0)?;
        let always_rose = points.windows(2).all(|pair| pair[0].high < pair[1].low);
        always_rose.then(|| curve.growth(0, curve.rate(0, curve.last)))
    }

    /// The memory that it takes on the heap.
    pub(super) fn footprint(&self) -> usize {
        let older = self.older.as_ref().map_or(0, |_| 2 * OLDER * size_of::<Point>());
        older + if self.recent.len() > 2 { RECENT } else { 4 } * size_of::<Sample>()
    }

    pub(super) fn is_sound(&self) -> bool {
        self.recent.len() <= RECENT
            && self.older.as_ref().is_none_or(|it| it.points.len().max(it.finer.len()) <= OLDER)
    }
}
