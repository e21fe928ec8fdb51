//! A figure at each call of a scope, in bounded memory, and whether its floor keeps rising.

use std::collections::VecDeque;

/// The newest samples are kept one by one, so that a leak that starts late is still seen early.
const RECENT: usize = 32;
/// Older samples are merged into no more than this many points.
const OLDER: usize = 32;

/// One sample, or the lowest of several.
#[derive(Clone, Copy, Debug, Default)]
struct Point {
    call: u64,
    at_ns: u64,
    /// How many calls before this one had raised the figure.
    rises: u64,
    low: u64,
    /// The highest of the samples.
    high: u64,
}

impl Point {
    fn merged(self, later: Self) -> Self {
        Self { high: self.high.max(later.high), ..if later.low < self.low { later } else { self } }
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Series {
    older: Vec<Point>,
    /// Each older point stands for 2^this samples.
    doublings: u32,
    /// How many more the last of them has room for.
    room: u64,
    recent: VecDeque<Point>,
}

/// A steady rise of the floor, up to the latest sample.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Growth {
    pub(super) from: u64,
    pub(super) to: u64,
    pub(super) calls: u64,
    pub(super) rising_calls: u64,
    pub(super) per_call: f64,
    pub(super) lasted_ns: u64,
    /// How many points show it.
    pub(super) points: usize,
}

impl Growth {
    pub(super) fn bytes(&self) -> u64 {
        self.to - self.from
    }
}

impl Series {
    /// Adds the figure at call number `call`, which must be later than the one before.
    #[inline]
    pub(super) fn push(&mut self, call: u64, at_ns: u64, bytes: u64) {
        let rises = self
            .recent
            .back()
            .map_or(0, |last| last.rises + if bytes > last.low { call - last.call } else { 0 });
        if self.recent.len() == RECENT
            && let Some(oldest) = self.recent.pop_front()
        {
            self.retire(oldest);
        }
        self.recent.push_back(Point { call, at_ns, rises, low: bytes, high: bytes });
    }

    #[inline]
    fn retire(&mut self, point: Point) {
        if let Some(last) = self.older.last_mut().filter(|_| self.room > 0) {
            *last = last.merged(point);
            self.room -= 1;
            return;
        }
        if self.older.len() == OLDER {
            self.older = self.older.chunks_exact(2).map(|pair| pair[0].merged(pair[1])).collect();
            self.doublings += 1;
        }
        self.older.push(point);
        self.room = (1 << self.doublings) - 1;
    }

    /// How many calls, at the least, began after `at_ns`.
    pub(super) fn calls_after(&self, at_ns: u64) -> u64 {
        let first = self.older.iter().chain(&self.recent).find(|point| point.at_ns > at_ns);
        first.zip(self.recent.back()).map_or(0, |(first, last)| last.call - first.call + 1)
    }

    /// The longest stretch, up to now, over which the floor rose steadily by `min_bytes` or more.
    pub(super) fn growth(&self, min_bytes: u64) -> Option<Growth> {
        let points: Vec<_> = self.older.iter().chain(&self.recent).copied().collect();
        // The floor at a point is what was never given back after it.
        let mut floors: Vec<_> = points.iter().map(|point| point.low).collect();
        for index in (1..floors.len()).rev() {
            floors[index - 1] = floors[index - 1].min(floors[index]);
        }
        let curve = Curve { last: points.len().checked_sub(1)?, points, floors };
        (0..curve.last)
            .take_while(|&start| curve.rise(start, curve.last) >= min_bytes)
            .find_map(|start| curve.growth_from(start))
    }
}

struct Curve {
    points: Vec<Point>,
    floors: Vec<u64>,
    last: usize,
}

impl Curve {
    fn rise(&self, from: usize, to: usize) -> u64 {
        self.floors[to] - self.floors[from]
    }

    fn calls(&self, from: usize, to: usize) -> u64 {
        self.points[to].call - self.points[from].call
    }

    fn rate(&self, from: usize, to: usize) -> f64 {
        self.rise(from, to) as f64 / self.calls(from, to) as f64
    }

    fn growth_from(&self, start: usize) -> Option<Growth> {
        let (rise, calls) = (self.rise(start, self.last), self.calls(start, self.last));
        // A few calls at the end of a long run are no trend.
        if self.last - start < RECENT - 1 && calls < self.calls(0, self.last) / 4 {
            return None;
        }
        let per_call = self.steady_rate(start)?;
        let wanders = (start..self.last).any(|at| self.points[at].low - self.floors[at] > rise / 2);
        if wanders || self.has_stopped(start, per_call) || self.was_given_back_before(start) {
            return None;
        }

        // The stretch may begin with flat calls, or with a warm-up's jump.
        let is_typical =
            |&at: &usize| self.rise(at, at + 1) > 0 && self.rate(at, self.last) < per_call * 1.25;
        let start = (start..start.midpoint(self.last)).find(is_typical).unwrap_or(start);
        let (first, last) = (self.points[start], self.points[self.last]);
        Some(Growth {
            from: self.floors[start],
            to: last.low,
            calls: last.call - first.call,
            rising_calls: last.rises - first.rises,
            per_call,
            lasted_ns: last.at_ns - first.at_ns,
            points: self.last - start + 1,
        })
    }

    /// The median rate of the stretch's four quarters, if each has its part in the rise. A single
    /// step, a warm-up and growth that is levelling off all leave some quarter without one.
    fn steady_rate(&self, start: usize) -> Option<f64> {
        let (rise, calls) = (self.rise(start, self.last), self.calls(start, self.last));
        let boundary = |quarter: u64| {
            let call =
                self.points[start].call + (u128::from(calls) * u128::from(quarter) / 4) as u64;
            self.points.partition_point(|point| point.call <= call) - 1
        };
        let quarters = [0, 1, 2, 3].map(|quarter| (boundary(quarter), boundary(quarter + 1)));
        if quarters.iter().any(|&(from, to)| self.rise(from, to) <= rise / 10) {
            return None;
        }
        let mut rates = quarters.map(|(from, to)| self.rate(from, to));
        rates.sort_by(f64::total_cmp);
        Some(f64::midpoint(rates[1], rates[2]))
    }

    /// Whether the floor has now been flat for twice as long as it ever was during the rise.
    fn has_stopped(&self, start: usize, per_call: f64) -> bool {
        let (mut latest_step, mut longest_pause) = (None, 0);
        for at in (start + 1..=self.last).filter(|&at| self.rate(at - 1, at) > per_call / 10.0) {
            longest_pause = longest_pause.max(self.calls(latest_step.unwrap_or(at - 1), at));
            latest_step = Some(at);
        }
        latest_step.is_none_or(|at| self.calls(at, self.last) / 2 > longest_pause)
    }

    /// Whether a rise like this one, as high and as long, came before and was given back. Then
    /// this is only the latest tooth of a saw.
    fn was_given_back_before(&self, start: usize) -> bool {
        let (rise, calls) = (self.rise(start, self.last), self.calls(start, self.last));
        let mut held_for = 0;
        (0..start).any(|at| {
            let given_back = self.points[at].high - self.floors[at];
            held_for = if given_back > rise / 4 { held_for + self.calls(at, at + 1) } else { 0 };
            held_for > calls / 2
        })
    }
}
