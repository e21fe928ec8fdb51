//! A series' points with their floors, and the measures that are taken of them. A point's tick is its
//! place along the curve, and is called a call here, as it nearly always is.

use super::growth::Growth;
use memtrace_format::series::Point;

pub(super) struct Curve<'a> {
    pub(super) points: &'a [Point],
    /// For each point, the lowest figure from that point on.
    pub(super) floors: Vec<u64>,
    pub(super) last: usize,
}

impl<'a> Curve<'a> {
    pub(super) fn new(points: &'a [Point]) -> Option<Self> {
        let mut floors: Vec<_> = points.iter().map(|point| point.low).collect();
        for index in (1..floors.len()).rev() {
            floors[index - 1] = floors[index - 1].min(floors[index]);
        }
        Some(Self { last: points.len().checked_sub(1)?, points, floors })
    }

    pub(super) fn rise(&self, from: usize, to: usize) -> u64 {
        self.floors[to].saturating_sub(self.floors[from])
    }

    pub(super) fn calls(&self, from: usize, to: usize) -> u64 {
        self.points[to].at.tick.saturating_sub(self.points[from].at.tick)
    }

    pub(super) fn rate(&self, from: usize, to: usize) -> f64 {
        self.rise(from, to) as f64 / self.calls(from, to).max(1) as f64
    }

    /// Cuts the stretch from `start` on into `N` parts of about as many calls each.
    pub(super) fn parts<const N: usize>(&self, start: usize) -> [Part; N] {
        let calls = u128::from(self.calls(start, self.last));
        let boundary = |part: usize| {
            let call = self.points[start].at.tick + (calls * part as u128 / N as u128) as u64;
            start + self.points[start + 1..].partition_point(|point| point.at.tick <= call)
        };
        std::array::from_fn(|part| Part { from: boundary(part), to: boundary(part + 1) })
    }

    /// How far a random walk would get over these points, if its steps were like their steps down.
    pub(super) fn walk(&self, from: usize, to: usize) -> f64 {
        let squares = (from + 1..=to).map(|at| (self.points[at].falls as f64).powi(2));
        (2.0 * squares.sum::<f64>()).sqrt()
    }

    /// The most that `figure` of a point ever stood above a later low, beside a line of this slope.
    pub(super) fn lag(
        &self,
        Part { from, to }: Part,
        slope: f64,
        figure: fn(&Point) -> u64,
    ) -> f64 {
        let (mut highest, mut lag) = (f64::MIN, 0.0_f64);
        for at in from..=to {
            let (point, line) = (&self.points[at], slope * self.calls(from, at) as f64);
            highest = highest.max(figure(point) as f64 - line);
            lag = lag.max(highest - (point.low as f64 - line));
        }
        lag
    }

    pub(super) fn growth(&self, start: usize, per_call: f64) -> Growth {
        let (first, last) = (self.points[start], self.points[self.last]);
        Growth {
            from: self.floors[start],
            to: last.low,
            calls: self.calls(start, self.last),
            rising_calls: last.rises.saturating_sub(first.rises),
            per_call,
            began_ns: first.at.at_ns,
            until_ns: last.at.at_ns.max(first.at.at_ns),
            start,
            samples: self.points[start..].iter().fold(0, |sum, it| it.samples.saturating_add(sum)),
            has_fallen: self.walk(start, self.last) > 0.0,
            doubles: false,
            is_rough: false,
        }
    }
}

/// The indices of a stretch's first and last point.
#[derive(Clone, Copy)]
pub(super) struct Part {
    pub(super) from: usize,
    pub(super) to: usize,
}
