//! Whether a rise could be noise.
//!
//! Memory that is in use goes down as well as up, and its steps down give the size of the noise.
//! A full ring of items of random size wanders like a random walk. Requests in flight scatter
//! around a level. A rise must be too large for the first, or too straight for the second.

use super::curve::{Curve, Part};

/// How many standard deviations of a random walk a rise must come to. A rise hides some of its
/// steps down, and many stretches are tried, so this is more than it would be for one fair test.
const WALKS: f64 = 6.0;
/// The same for a rise that is small beside what was held before it, as a full cache's wandering is.
const WALKS_IF_SLIGHT: f64 = 12.0;
/// The t statistic that the slope of eight lows must reach. By chance that is 4 in a million.
const MIN_T: f64 = 14.0;

/// Whether the `rise` from `start` on, at this rate, is more than the series' noise explains.
pub(super) fn is_beyond(curve: &Curve<'_>, start: usize, rise: u64, per_call: f64) -> bool {
    let walk = curve.walk(start, curve.last);
    let is_slight = rise < curve.floors[start] / 3;
    let walks = if is_slight { WALKS_IF_SLIGHT } else { WALKS };
    if rise as f64 >= walks * walk.max(walk_as_before(curve, start)) {
        return true;
    }
    // A random walk strays about as far as its steps add up to. Scatter stays far closer.
    let strays = curve.lag(Part { from: start, to: curve.last }, per_call, |point| point.high);
    walk >= 1.5 * strays && slope_t(curve, start) >= if is_slight { 2.0 * MIN_T } else { MIN_T }
}

/// The walk over as many calls at the pace of the points before `start`. It takes their upper
/// quartile, so that one large free at the end of a warm-up does not count.
fn walk_as_before(curve: &Curve<'_>, start: usize) -> f64 {
    let pace = |at: usize| curve.walk(at - 1, at).powi(2) / curve.calls(at - 1, at).max(1) as f64;
    let mut paces: Vec<_> = (start.saturating_sub(16).max(1)..=start).map(pace).collect();
    if paces.len() < 8 {
        return 0.0;
    }
    paces.sort_by(f64::total_cmp);
    (paces[paces.len() * 3 / 4 - 1] * curve.calls(start, curve.last) as f64).sqrt()
}

/// Student's t for the slope of a line through the lowest point of each eighth of the stretch.
fn slope_t(curve: &Curve<'_>, start: usize) -> f64 {
    let lowest = |Part { from, to }| {
        let point = curve.points.get(from + 1..=to)?.iter().min_by_key(|point| point.low)?;
        Some([point.at.tick as f64, point.low as f64])
    };
    let Some(lows) = curve.parts::<8>(start).into_iter().map(lowest).collect::<Option<Vec<_>>>()
    else {
        return 0.0;
    };
    let count = lows.len() as f64;
    let means = [0, 1].map(|axis| lows.iter().map(|low| low[axis]).sum::<f64>() / count);
    let moment = |a: usize, b: usize| {
        lows.iter().map(|low| (low[a] - means[a]) * (low[b] - means[b])).sum::<f64>()
    };
    let correlation = moment(0, 1) / (moment(0, 0) * moment(1, 1)).sqrt();
    correlation * ((count - 2.0) / (1.0 - correlation.powi(2)).max(f64::EPSILON)).sqrt()
}
