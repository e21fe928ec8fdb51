//! Judges small owners together: a leak may be spread over every layer of a model, or over scopes
//! that are each called once.

use std::collections::{BTreeMap, HashMap};

use memtrace_format::history::{History, LOOP_CALLS};
use memtrace_format::series::{Moment, Point, Series};
use memtrace_format::space::SpaceId;

use super::growth::Growth;
use super::limits::{MIN_BYTES, MIN_CALLS, MIN_ONE_OFF_SCOPES};
use super::rise::{Found, Rise, Share};
use super::verdict::Cause;
use super::{owner, trend};

/// The loop's calls are divided into this many cohorts.
const COHORTS: u64 = 64;

/// Adds the rises of the owners inside each loop, each of which is too small to be judged alone.
pub(super) fn of_small_owners<'a>(histories: &[&'a History], found: &mut Found<'a>) {
    let mut loops = BTreeMap::<_, Vec<_>>::new();
    for &history in histories {
        let outermost = history.lineage.iter().find(|it| it.count >= LOOP_CALLS);
        if let Some((outermost, points)) = outermost.zip(owner::by_own_calls(history)) {
            let key = (history.space.label(), history.path_of(outermost));
            loops.entry(key).or_insert_with(Vec::new).push((history, points, outermost.count));
        }
    }
    for ((_, path), members) in loops {
        let calls = members.iter().map(|it| it.2).max().unwrap_or(1);
        let cohorts = COHORTS.min(calls);
        let (mut kept, mut times) =
            (vec![0.0; cohorts as usize], vec![(u64::MAX, 0); cohorts as usize]);
        let mut owners = Vec::new();
        for (history, points, _) in &members {
            // What is in use for long cannot be told from what is kept.
            let (own, count) =
                (history.lineage.last().map_or(1, |it| it.count.max(1)), owner::settled(points));
            let idle = points
                .last()
                .map_or(0, |last| last.at.tick.saturating_sub(points[count].first_tick));
            let cohort = |tick: u64| {
                (u128::from(
                    tick.saturating_add(own).saturating_sub(history.now.calls + 1).min(own - 1),
                ) * u128::from(cohorts)
                    / u128::from(own)) as usize
            };
            let mut grown = 0;
            for (point, next) in
                points[..count].iter().zip(points.iter().skip(1)).filter(|_| idle <= own / 8)
            {
                let bytes = point.survivors.bytes.max(0) as u64;
                let (first, last) = (
                    cohort(point.first_tick),
                    cohort(if point.samples > 1 {
                        next.first_tick.saturating_sub(1)
                    } else {
                        point.first_tick
                    }),
                );
                kept[first..=last.max(first)]
                    .iter_mut()
                    .for_each(|it| *it += bytes as f64 / (last.max(first) - first + 1) as f64);
                times[first] =
                    (times[first].0.min(point.at.at_ns), times[first].1.max(next.at.at_ns));
                grown += bytes;
            }
            owners.extend((grown > 0).then_some(Share { history, grown, live: history.bytes }));
        }
        let first_ns = times.iter().map(|it| it.0).min().unwrap_or(0);
        let steps = kept.iter().zip(&times).zip(0..).map(|((&bytes, time), index)| {
            (
                calls * index / cohorts,
                if time.0 == u64::MAX { first_ns } else { time.0 },
                bytes as u64,
            )
        });
        let until_ns = times.iter().map(|it| it.1).max().unwrap_or(0);
        if let Some(growth) = growth_of(steps, until_ns) {
            found.rises.push(rise(&members[0].0.space, path, growth, owners));
        }
    }
}

/// Adds the rises of the scopes that are each called once, side by side, as `step 1` and `step 2` are.
pub(super) fn of_one_off_scopes<'a>(histories: &[&'a History], found: &mut Found<'a>) {
    let one_offs =
        histories.iter().filter(|it| it.lineage.iter().all(|calls| calls.count < LOOP_CALLS));
    // Each history under every scope around it, by the scope around that.
    let mut siblings = HashMap::<_, BTreeMap<_, Vec<_>>>::new();
    for &history in one_offs {
        let paths = history.lineage.iter().map(|calls| history.path_of(calls));
        for (outer, path) in [""].into_iter().chain(paths.clone()).zip(paths) {
            siblings
                .entry((&history.space, outer))
                .or_default()
                .entry(path)
                .or_default()
                .push(history);
        }
    }
    let mut siblings: Vec<_> =
        siblings.into_iter().filter(|it| it.1.len() >= MIN_ONE_OFF_SCOPES).collect();
    siblings.sort_by_cached_key(|((space, outer), _)| (space.label(), *outer));
    siblings.dedup_by(|inner, outer| inner.0.0 == outer.0.0 && inner.0.1.starts_with(outer.0.1));
    for ((space, _), scopes) in siblings {
        let born_ns =
            |history: &&History| history.series.points().first().map_or(0, |it| it.at.at_ns);
        let mut scopes: Vec<_> = scopes
            .into_iter()
            .map(|(path, all)| (all.iter().map(born_ns).min(), path, all))
            .collect();
        scopes.sort_by_key(|it| it.0);
        let held = |history: &History| history.bytes;
        let steps = scopes.iter().zip(0..).map(|((at_ns, _, all), index)| {
            (
                index,
                at_ns.unwrap_or(0),
                all.iter().fold(0_u64, |sum, it| sum.saturating_add(held(it))),
            )
        });
        let Some((&(last_ns, last, _), growth)) = scopes.last().zip(growth_of(steps, 0)) else {
            continue;
        };
        let all = scopes.iter().flat_map(|it| &it.2);
        let owners =
            all.map(|&history| Share { history, grown: held(history), live: held(history) });
        let until_ns = last_ns.unwrap_or(0).max(growth.began_ns);
        found.rises.push(rise(space, last, Growth { until_ns, ..growth }, owners.collect()));
    }
}

/// The rise of a level that gains so many bytes at each of these calls and times.
fn growth_of(steps: impl Iterator<Item = (u64, u64, u64)>, until_ns: u64) -> Option<Growth> {
    let (mut series, mut level, mut latest_ns) = (Series::new(), 0_u64, 0);
    let mut rising_steps = 0;
    for (calls, at_ns, bytes) in steps {
        latest_ns = at_ns.max(latest_ns);
        series.push(Moment { tick: calls, calls, at_ns: latest_ns }, level);
        (level, rising_steps) = (level.saturating_add(bytes), rising_steps + u64::from(bytes > 0));
    }
    let points: &[Point] = series.points();
    let growth = trend::growth(points, MIN_BYTES / 2)
        .filter(|it| it.samples.min(rising_steps) >= MIN_CALLS)?;
    Some(Growth { until_ns: until_ns.max(growth.until_ns), ..growth })
}

fn rise<'a>(space: &'a SpaceId, path: &'a str, growth: Growth, owners: Vec<Share<'a>>) -> Rise<'a> {
    let sum = |figure: fn(&History) -> u64| {
        owners.iter().fold(0_u64, |sum, it| sum.saturating_add(figure(it.history)))
    };
    let was_given_back = sum(|it| it.freed.bytes) > sum(|it| it.bytes) / 2;
    let given_back_ns =
        owners.iter().map(|it| it.history.freed.until_ns).max().filter(|_| was_given_back);
    Rise { owners, given_back_ns, ..Rise::new(space, Some(path), growth, Cause::Scopes) }
}
