//! Whether a series' floor keeps rising.

use super::chance;
use super::curve::{Curve, Part};
use super::growth::Growth;
use memtrace_format::series::{Point, RECENT};

/// A collection that doubles more often than this may be no more than a cache filling.
const MIN_DOUBLING_CALLS: u64 = 32;

/// The rise that is still going on at the last point, if it has come to `min_bytes`.
pub(super) fn growth(points: &[Point], min_bytes: u64) -> Option<Growth> {
    let ((latest, earlier), curve) = (points.split_last()?, Curve::new(points)?);
    // A data set's last batch is smaller than the rest, and makes the floor dip.
    let before_a_dip = || {
        earlier.last().filter(|before| before.low > latest.low)?;
        let dip = |growth: &Growth| growth.to.saturating_sub(latest.low) < growth.bytes() / 2;
        steady(&Curve::new(earlier)?, min_bytes).filter(dip)
    };
    steady(&curve, min_bytes).or_else(before_a_dip).or_else(|| doubling(&curve, min_bytes))
}

/// The longest stretch over which the floor rose steadily.
fn steady(curve: &Curve<'_>, min_bytes: u64) -> Option<Growth> {
    if is_levelling_off(curve) {
        return None;
    }
    (0..curve.last)
        .take_while(|&start| curve.rise(start, curve.last) >= min_bytes)
        .filter(|&start| curve.rise(start, start + 1) > 0)
        .find_map(|start| steady_from(curve, start).filter(|growth| growth.bytes() >= min_bytes))
}

fn steady_from(curve: &Curve<'_>, start: usize) -> Option<Growth> {
    let (last, calls) = (curve.last, curve.calls(start, curve.last));
    // A few calls at the end of a long run are no trend.
    let is_brief = last - start < RECENT / 4 || (last - start < RECENT / 2 && calls < 64);
    if is_brief && calls < curve.calls(0, last) / 4 {
        return None;
    }
    let per_call = steady_rate(curve, start)?;
    let rise = curve.growth(start, per_call).bytes();
    if was_given_back_before(curve, start, rise)
        || !chance::is_beyond(curve, start, rise, per_call)
        || has_stopped(curve, start)
    {
        return None;
    }

    // The stretch may begin with a warm-up's jump.
    let is_typical =
        |&at: &usize| curve.rise(at, at + 1) > 0 && curve.rate(at, last) < per_call * 1.25;
    Some(curve.growth((start..start.midpoint(last)).find(is_typical).unwrap_or(start), per_call))
}

/// The median rate of the stretch's four quarters, if each has its share of the rise. That rules
/// out a single step and a warm-up. The last may have more, since it ends on one noisy figure.
fn steady_rate(curve: &Curve<'_>, start: usize) -> Option<f64> {
    let quarters = curve.parts::<4>(start);
    let share = curve.rise(start, quarters[2].to) / 8;
    if quarters.iter().any(|part| curve.rise(part.from, part.to) <= share) {
        return None;
    }
    let mut rates = quarters.map(|part| curve.rate(part.from, part.to));
    rates.sort_by(f64::total_cmp);
    Some(f64::midpoint(rates[1], rates[2]))
}

/// Whether each quarter of the whole series rose clearly less than the one before, as a cache does
/// whose misses become rare. Any short stretch of that looks straight.
fn is_levelling_off(curve: &Curve<'_>) -> bool {
    let rates = curve.parts::<4>(0).map(|part| curve.rate(part.from, part.to));
    let slows = |pair: &[f64]| pair[0] > 1.15 * pair[1];
    rates.windows(2).all(slows) && rates[1] > 1.8 * rates[3] && rates[0] > 3.0 * rates[3]
}

/// Whether the floor has been nearly flat since some point, and has by now fallen twice as far
/// behind its earlier pace as it ever was during the rise.
fn has_stopped(curve: &Curve<'_>, start: usize) -> bool {
    let mut widest_gap = 0;
    (start + 1..curve.last).any(|at| {
        // A merged point hides the pauses within it.
        widest_gap = widest_gap.max(curve.calls(at - 1, at));
        let pace = curve.rate(start, at);
        let expected = pace * curve.calls(at, curve.last) as f64;
        let shortfall = expected - curve.rise(at, curve.last) as f64;
        let usual = || {
            let lag = curve.lag(Part { from: start, to: at }, pace, |point| point.low);
            lag + pace * widest_gap as f64
        };
        // A ring that is full begins to free what it had only added to.
        let turns_over = || {
            let falls = curve.points[at + 1..].iter().filter(|point| point.falls > 0).count();
            at - start >= 3 && falls >= 2 && curve.walk(start, at) == 0.0
        };
        let is_late = curve.calls(start, at) >= curve.calls(at, curve.last);
        (is_late && shortfall > 0.75 * expected && shortfall > 2.0 * usual())
            || (shortfall > 0.5 * expected && turns_over())
    })
}

/// Whether an earlier rise of a similar height and length was freed again. If so, this one is
/// taken for the latest round of a cycle, such as an epoch, and not for a leak.
fn was_given_back_before(curve: &Curve<'_>, start: usize, rise: u64) -> bool {
    let (calls, mut held_for) = (curve.calls(start, curve.last), 0_u64);
    (0..start).any(|at| {
        let is_held = curve.points[at].high - curve.floors[at] > rise / 4;
        held_for = if is_held { held_for.saturating_add(curve.calls(at, at + 1)) } else { 0 };
        held_for > calls / 2
    })
}

/// The rise of one collection that doubles its capacity: each step is twice as high as the one
/// before and comes after a longer pause, and the next is not overdue.
fn doubling(curve: &Curve<'_>, min_bytes: u64) -> Option<Growth> {
    let last = curve.last;
    let is_step = |&at: &usize| curve.rise(at - 1, at) > curve.rise(0, last) / 32;
    let mut steps = (1..=last).rev().filter(is_step);
    let steps = [steps.next()?, steps.next()?, steps.next()?];
    let height = |at: usize| curve.rise(at - 1, at) as f64;
    let doubles = |pair: &[usize]| (1.5..2.5).contains(&(height(pair[0]) / height(pair[1])));
    let [latest, before, start] = steps;
    // A step shows at the point after the call that made it. A merged point hides when that was, so
    // the next step may take 2.5 pauses, not 2.
    let pause = curve.calls(before - 1, latest - 1);
    let is_overdue = curve.calls(latest - 1, last) / 5 > pause / 2;
    // A collection doubles only when full, so the bytes of the earliest step were already earned
    // before it, and only the later steps count toward `min_bytes`.
    let rise = curve.rise(start, last);
    let is_doubling = steps.windows(2).all(doubles)
        && pause >= MIN_DOUBLING_CALLS.max(curve.calls(start - 1, before - 1))
        && !is_overdue
        && rise >= min_bytes
        && !was_given_back_before(curve, start, rise)
        && rise as f64 >= 6.0 * curve.walk(start - 1, last);
    is_doubling
        .then(|| Growth { doubles: true, ..curve.growth(start - 1, height(before) / pause as f64) })
}
