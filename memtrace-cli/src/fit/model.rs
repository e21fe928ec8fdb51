//! The formula that a set of peaks supports, and how far it can be trusted.

use super::formula::{Formula, Point, Sizes, highest_that};
use super::least_squares::{self, Solution};

/// A formula fits if it misses no peak by more than this share of the range of the peaks.
pub const TOLERANCE: f64 = 0.03;

/// A term is kept if it stands this many standard errors above zero.
const SIGNIFICANCE: f64 = 2.0;
/// The margin has this many standard errors of the formula.
const CAUTION: f64 = 3.0;
/// Logs, names and padding move a peak by about this much, which is no sign of another term.
const JITTER_BYTES: f64 = 16.0 * 1024.0;
/// Of a sweep of small sizes, no more than this share of the range counts as jitter.
const MAX_JITTER_SHARE: f64 = 0.001;

/// A formula is exact if it misses no peak by more than the jitter, or this share of their range.
const EXACT_SHARE: f64 = 0.0005;

/// The simplest formula that explains the peaks.
#[derive(Debug)]
pub struct Model {
    chosen: Solution,
    /// The others that explain them as well.
    rivals: Vec<Solution>,
    /// The standard deviation of the peaks around the formula.
    noise: f64,
    /// The most that a peak lies above the formula.
    pub excess: f64,
    /// The peak that lies furthest from the formula.
    pub worst: Point,
    /// The highest peak less the lowest.
    pub range: f64,
}

/// The values at which the peak reaches a limit.
#[derive(Clone, Copy, Debug)]
pub struct Reach {
    /// By the formula alone, or the most hopeful rival that is as simple.
    pub highest: f64,
    /// With the margin, and by any rival that is as simple.
    pub safe: f64,
    /// By the worst that the data would bear.
    pub lowest: f64,
}

impl Reach {
    pub const ENDLESS: Self =
        Self { highest: f64::INFINITY, safe: f64::INFINITY, lowest: f64::INFINITY };

    /// Where the first of two phases reaches the limit.
    pub fn or_less(self, other: Self) -> Self {
        Self {
            highest: self.highest.min(other.highest),
            safe: self.safe.min(other.safe),
            lowest: self.lowest.min(other.lowest),
        }
    }
}

impl Model {
    /// `None` for fewer than two points, or if all are zero.
    pub fn of(points: &[Point]) -> Option<Self> {
        let peaks = points.iter().map(|point| point.bytes);
        let range = peaks.clone().reduce(f64::max)? - peaks.reduce(f64::min)?;
        let jitter = (range * MAX_JITTER_SHARE).clamp(1.0, JITTER_BYTES).powi(2);
        let mut rivals = least_squares::solutions(points);
        rivals.retain(|solution| solution.least_contribution() > jitter);

        // Mallows's criterion: each term must explain more than noise would.
        let variance = |it: &Solution| it.squares / (points.len() - it.terms()) as f64;
        let least_variance = rivals.iter().map(variance).reduce(f64::min)?.max(jitter);
        let cost =
            |it: &Solution| it.squares + it.terms() as f64 * SIGNIFICANCE.powi(2) * least_variance;
        let chosen = rivals.iter().min_by(|a, b| cost(a).total_cmp(&cost(b)))?.clone();
        rivals.retain(|rival| rival.squares <= chosen.squares + least_variance);

        let error = |point: &Point| point.bytes - chosen.formula.bytes(point.sizes);
        let worst = *points.iter().max_by(|a, b| error(a).abs().total_cmp(&error(b).abs()))?;
        let excess = points.iter().map(error).fold(0.0, f64::max);
        Some(Self { noise: variance(&chosen).sqrt(), chosen, rivals, excess, worst, range })
    }

    pub fn formula(&self) -> &Formula {
        &self.chosen.formula
    }

    /// How far the formula is from the peak that it misses most.
    pub fn worst_error(&self) -> f64 {
        (self.worst.bytes - self.formula().bytes(self.worst.sizes)).abs()
    }

    pub fn fits(&self) -> bool {
        self.worst_error() <= TOLERANCE * self.range
    }

    /// How far a peak may be from an exact formula.
    pub fn slack(&self) -> f64 {
        (self.range * EXACT_SHARE).max((self.range * MAX_JITTER_SHARE).clamp(1.0, JITTER_BYTES))
    }

    pub fn is_exact(&self) -> bool {
        self.worst_error() <= self.slack()
    }

    /// How far above the formula a peak may be. It widens with the distance from the data.
    pub fn margin(&self, sizes: Sizes) -> f64 {
        self.excess + CAUTION * self.noise * self.chosen.sensitivity(sizes)
    }

    /// How far `from.by` can rise within `room` bytes. `None` if there is no room for `from` itself.
    pub fn reach(&self, from: Sizes, room: f64) -> Option<Reach> {
        let is_within = |bytes: f64| bytes.round() <= room;
        let reach = |bytes: &dyn Fn(Sizes) -> f64| {
            highest_that(from.by, |by| is_within(bytes(Sizes { by, ..from })))
        };
        let with_margin = |sizes| self.formula().bytes(sizes) + self.margin(sizes);
        let cautious = is_within(with_margin(from)).then(|| reach(&with_margin))?;
        let expected = reach(&|sizes| self.formula().bytes(sizes));
        let mut reached = Reach { safe: cautious, lowest: cautious, highest: expected };
        for rival in &self.rivals {
            let value = reach(&|sizes| rival.formula.bytes(sizes));
            reached.lowest = reached.lowest.min(value);
            if rival.terms() <= self.chosen.terms() {
                reached.safe = reached.safe.min(value);
                reached.highest = reached.highest.max(value);
            }
        }
        Some(reached)
    }
}
