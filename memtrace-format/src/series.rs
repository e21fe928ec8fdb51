//! A level over a whole run, in bounded memory.
//!
//! The newest samples are kept one by one, so that a leak that starts late is seen early. Older ones
//! merge into points that grow wider as the run grows longer.

use serde::{Deserialize, Serialize};

/// How many of the newest samples are never merged.
pub const RECENT: usize = 32;
/// Before those come this many narrow points. They show a leak that is too young for the wide
/// points, and too noisy for single samples.
const NARROW: u64 = 24;
const NARROW_IN_A_WIDE: u64 = 8;
/// The whole run makes between half this many wide points and this many.
const WIDE: u64 = 36;
/// Points merge when there are this many, which leaves room for twenty more.
const MAX_POINTS: usize = 112;

/// A moment on an owner's clock.
///
/// Time would make a verdict depend on how busy the machine was, so the clock counts calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Moment {
    /// The scope's calls. While it has had only a few, the calls directly inside it count too, and so
    /// does each pause in which it had neither.
    pub tick: u64,
    /// The scope's calls alone.
    pub calls: u64,
    /// The time.
    pub at_ns: u64,
}

/// Blocks that were allocated at about the same time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cohort {
    /// Their size together.
    pub bytes: i64,
    /// How many they are.
    pub blocks: i64,
    /// The most ticks that one of them lived before it was freed.
    pub longest_life: u64,
}

impl Cohort {
    /// Takes in more blocks, or with negative figures gives some up.
    #[inline]
    pub fn add(&mut self, other: Self) {
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.blocks = self.blocks.saturating_add(other.blocks);
        self.longest_life = self.longest_life.max(other.longest_life);
    }
}

/// One sample of a level, or several merged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "[u64; 14]", into = "[u64; 14]")]
pub struct Point {
    /// When the level was lowest.
    pub at: Moment,
    /// The tick of its first sample.
    pub first_tick: u64,
    /// How many samples it stands for.
    pub samples: u64,
    /// The lowest of them.
    pub low: u64,
    /// The highest of them.
    pub high: u64,
    /// The root of the sum of squares of the steps down to its samples.
    pub falls: u64,
    /// How many calls before `at` had raised the level.
    pub rises: u64,
    /// The fewest blocks that made up the level, where it is an owner's.
    pub blocks: u64,
    /// What was left, at the owner's last allocation, of the blocks from this point's ticks.
    pub survivors: Cohort,
    /// The change in those since then. It is kept apart because a program frees even its leaks on
    /// its way out.
    pub since: Cohort,
}

impl Point {
    /// The point for a sample that follows the unmerged point `before`.
    #[inline]
    pub fn after(before: Option<&Self>, at: Moment, level: u64) -> Self {
        let (rises, falls) = before.map_or((0, 0), |before| {
            let calls = at.calls.saturating_sub(before.at.calls);
            let rose_over = if level > before.low { calls } else { 0 };
            (before.rises.saturating_add(rose_over), before.low.saturating_sub(level))
        });
        let first_tick = at.tick;
        Self {
            at,
            first_tick,
            samples: 1,
            low: level,
            high: level,
            falls,
            rises,
            ..Self::default()
        }
    }

    /// Makes this point stand for the `later` one as well.
    pub fn merge(&mut self, later: &Self) {
        if later.low <= self.low {
            (self.at, self.low, self.rises) = (later.at, later.low, later.rises);
        }
        if later.falls > 0 {
            self.falls = (self.falls as f64).hypot(later.falls as f64) as u64;
        }
        (self.high, self.blocks) = (self.high.max(later.high), self.blocks.min(later.blocks));
        self.samples = self.samples.saturating_add(later.samples);
        self.survivors.add(later.survivors);
        self.since.add(later.since);
    }
}

impl From<Point> for [u64; 14] {
    fn from(point: Point) -> Self {
        let Point {
            at,
            first_tick,
            samples,
            low,
            high,
            falls,
            rises,
            blocks: held,
            survivors,
            since,
        } = point;
        let [bytes, blocks, freed] =
            [survivors.bytes, survivors.blocks, since.bytes.saturating_neg()]
                .map(|it| it.max(0) as u64);
        let (lead, spread) = (at.tick.saturating_sub(first_tick), high.saturating_sub(low));
        let life = survivors.longest_life;
        [
            at.tick, at.calls, at.at_ns, lead, samples, low, spread, falls, rises, held, bytes,
            blocks, life, freed,
        ]
    }
}

impl From<[u64; 14]> for Point {
    fn from(numbers: [u64; 14]) -> Self {
        // Far above any real figure, and low enough for a damaged file's to add up.
        let [
            tick,
            calls,
            _,
            lead,
            samples,
            low,
            spread,
            falls,
            rises,
            held,
            bytes,
            blocks,
            life,
            freed,
        ] = numbers.map(|it| it.min(1 << 55));
        Self {
            at: Moment { tick, calls, at_ns: numbers[2] },
            first_tick: tick.saturating_sub(lead),
            samples,
            low,
            high: low + spread,
            falls,
            rises,
            blocks: held,
            survivors: Cohort { bytes: bytes as i64, blocks: blocks as i64, longest_life: life },
            since: Cohort { bytes: -(freed as i64), ..Cohort::default() },
        }
    }
}

/// Points in the order of their ticks.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Vec<Point>")]
pub struct Series(Vec<Point>);

impl TryFrom<Vec<Point>> for Series {
    type Error = &'static str;

    fn try_from(points: Vec<Point>) -> Result<Self, Self::Error> {
        let is_in_order =
            points.is_sorted_by_key(|it| it.at.tick) && points.is_sorted_by_key(|it| it.at.calls);
        let is_sound = is_in_order && points.len() <= MAX_POINTS;
        is_sound.then_some(Self(points)).ok_or("a series is too long or out of order")
    }
}

impl Series {
    /// One with no samples.
    pub const fn new() -> Self {
        Self(Vec::new())
    }

    /// The oldest first.
    #[inline]
    pub fn points(&self) -> &[Point] {
        &self.0
    }

    /// Like [`points`](Self::points), for their cohorts to be changed.
    #[inline]
    pub fn points_mut(&mut self) -> &mut [Point] {
        &mut self.0
    }

    /// Adds a sample that is later than the last. It is left out if memory has run out.
    #[inline]
    pub fn push(&mut self, at: Moment, level: u64) {
        // Most levels never change, and then take two points.
        if let [first, last] = &mut self.0[..]
            && first.low == level
            && last.low == level
            && last.survivors.bytes == 0
        {
            first.survivors.add(last.survivors);
            *last = Point::after(Some(first), at, level);
        } else if self.0.len() < self.0.capacity() || self.make_room() {
            self.0.push(Point::after(self.0.last(), at, level));
        }
    }

    /// Adds a point of another series, which must be later than the last.
    pub fn append(&mut self, point: Point) {
        if self.0.len() < self.0.capacity() || self.make_room() {
            self.0.push(point);
        }
    }

    #[cold]
    fn make_room(&mut self) -> bool {
        if self.0.len() >= MAX_POINTS {
            self.thin();
        }
        let more = (3 * self.0.len()).max(2).min(MAX_POINTS.saturating_sub(self.0.len()));
        more > 0 && self.0.try_reserve_exact(more).is_ok()
    }

    /// Merges the points that start in the same stretch. Stretches are aligned and a power of two
    /// long, so that each is made of whole narrower ones. Only an appended point can straddle two.
    fn thin(&mut self) {
        let all = self.0.iter().fold(0_u64, |sum, it| sum.saturating_add(it.samples));
        let wide = all.div_ceil(WIDE).next_power_of_two();
        let narrow = (wide / NARROW_IN_A_WIDE).max(1);
        let recent_from = all.saturating_sub(RECENT as u64);
        let narrow_from = recent_from.saturating_sub(NARROW * narrow);
        let mut passed = self.0[0].samples;
        self.0.dedup_by(|point, earlier| {
            let start = passed;
            passed = passed.saturating_add(point.samples);
            let width = if start < narrow_from { wide } else { narrow };
            let merges = start < recent_from && earlier.samples <= start % width;
            if merges {
                earlier.merge(point);
            }
            merges
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_length_stays_bounded_with_every_sample_counted_and_the_newest_apart() {
        let mut series = Series::new();
        for tick in 1..=300_000 {
            series.push(Moment { tick, calls: tick, at_ns: tick }, tick);
            let points = series.points();
            assert!(points.len() <= MAX_POINTS);
            assert!(points.iter().rev().take(RECENT).all(|point| point.samples == 1));
        }
        let samples = series.points().iter().map(|point| point.samples);
        assert_eq!(samples.clone().sum::<u64>(), 300_000);
        assert!(samples.max() <= Some(2 * 300_000 / WIDE));
    }

    #[test]
    fn series_that_are_appended_keep_their_detail() {
        let (mut whole, mut tick) = (Series::new(), 0);
        for _ in 0..5 {
            let mut round = Series::new();
            for _ in 0..405 {
                tick += 1;
                round.push(Moment { tick, calls: tick, at_ns: tick }, tick);
            }
            round.points().iter().for_each(|&point| whole.append(point));
        }
        let samples = whole.points().iter().map(|point| point.samples);
        assert_eq!(samples.clone().sum::<u64>(), tick);
        assert!(samples.max() <= Some(4 * tick / WIDE));
    }

    #[test]
    fn a_level_that_never_changes_takes_two_points() {
        let mut series = Series::new();
        (1..1000).for_each(|tick| series.push(Moment { tick, calls: tick, at_ns: 0 }, 7));
        assert_eq!(series.points().iter().map(|it| it.at.tick).collect::<Vec<_>>(), [1, 999]);
    }
}
