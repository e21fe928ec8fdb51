//! Whether a series' floor keeps rising.

use super::point::{Point, RECENT};

/// A collection that doubles more often than this may be no more than a cache filling.
const MIN_DOUBLING_CALLS: u64 = 32;

/// A rise of the floor that is still going on at the latest sample.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Growth {
    pub(super) from: u64,
    pub(super) to: u64,
    pub(super) calls: u64,
    pub(super) rising_calls: u64,
    pub(super) per_call: f64,
    pub(super) began_ns: u64,
    pub(super) until_ns: u64,
    /// How many points show it.
    pub(super) points: usize,
}

impl Growth {
    pub(super) fn of(points: &[Point], min_bytes: u64) -> Option<Self> {
        let ((latest, earlier), curve) = (points.split_last()?, Curve::new(points)?);
        // A data set's last batch is smaller than the rest, and makes the floor dip.
        let before_a_dip = || {
            let dip = |growth: &Self| {
                (1..growth.bytes() / 2).contains(&growth.to.saturating_sub(latest.low))
            };
            Curve::new(earlier)?.steady_growth(min_bytes).filter(dip)
        };
        (curve.steady_growth(min_bytes).or_else(before_a_dip))
            .or_else(|| curve.doubling_growth(min_bytes))
    }

    pub(super) fn bytes(&self) -> u64 {
        self.to - self.from
    }

    pub(super) fn lasted_ns(&self) -> u64 {
        self.until_ns - self.began_ns
    }

    pub(super) fn overlaps(&self, other: &Self) -> bool {
        self.began_ns <= other.until_ns && other.began_ns <= self.until_ns
    }
}

struct Curve<'a> {
    points: &'a [Point],
    /// For each point, the lowest figure from that point on.
    floors: Vec<u64>,
    last: usize,
}

impl<'a> Curve<'a> {
    fn new(points: &'a [Point]) -> Option<Self> {
        let mut floors: Vec<_> = points.iter().map(|point| point.low).collect();
        for index in (1..floors.len()).rev() {
            floors[index - 1] = floors[index - 1].min(floors[index]);
        }
        Some(Self { last: points.len().checked_sub(1)?, points, floors })
    }

    /// The longest stretch over which the floor rose steadily.
    fn steady_growth(&self, min_bytes: u64) -> Option<Growth> {
        (0..self.last)
            .take_while(|&start| self.rise(start, self.last) >= min_bytes)
            .find_map(|start| self.growth_from(start))
    }

    /// The rise of one collection that doubles its capacity: each step is twice as high as the one
    /// before, and the next is not overdue.
    fn doubling_growth(&self, min_bytes: u64) -> Option<Growth> {
        let is_step = |&at: &usize| self.rise(at - 1, at) > self.rise(0, self.last) / 32;
        let mut steps = (1..=self.last).rev().filter(is_step);
        let steps = [steps.next()?, steps.next()?, steps.next()?];
        let height = |at: usize| self.rise(at - 1, at) as f64;
        let doubles = |pair: &[usize]| (1.5..2.5).contains(&(height(pair[0]) / height(pair[1])));
        let [latest, before, start] = steps;
        // A merged point hides when its step came, so the next may take 2.5 pauses, not 2.
        let pause = self.calls(before, latest);
        let is_overdue = self.calls(latest, self.last) / 5 > pause / 2;
        let is_doubling =
            steps.windows(2).all(doubles) && pause >= MIN_DOUBLING_CALLS && !is_overdue;
        // A collection doubles only when full, so the bytes of the earliest step were already
        // earned before it, and only the later steps count toward `min_bytes`.
        (is_doubling
            && self.rise(start, self.last) >= min_bytes
            && !self.was_given_back_before(start))
        .then(|| self.growth(start - 1, height(before) / pause as f64))
    }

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
        Some(
            self.growth(
                (start..start.midpoint(self.last)).find(is_typical).unwrap_or(start),
                per_call,
            ),
        )
    }

    fn growth(&self, start: usize, per_call: f64) -> Growth {
        let (first, last) = (self.points[start], self.points[self.last]);
        Growth {
            from: self.floors[start],
            to: last.low,
            calls: last.call - first.call,
            rising_calls: last.rises - first.rises,
            per_call,
            began_ns: first.at_ns,
            until_ns: last.at_ns,
            points: self.last - start + 1,
        }
    }

    /// The median rate of the stretch's four quarters, if each holds over a tenth of the rise.
    /// That rules out a single step, a warm-up and growth that is levelling off.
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

    /// Whether an earlier rise of a similar height and length was freed again. If so, this one is
    /// taken for the latest round of a cycle, such as an epoch, and not for a leak.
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
