//! Judges one owner's history.
//!
//! A leak is seen most directly by age: cohort after cohort outlives all that the owner has ever
//! freed. Where its blocks live too long for that, or are replaced, the trend of its floor remains.

use memtrace_format::history::{Calls, History, LOOP_CALLS};
use memtrace_format::series::{Cohort, Moment, Point};

use super::growth::Growth;
use super::limits::{MIN_CALLS, MIN_OWNER_BYTES, MIN_TIMED_NS, MIN_URGENT_CALLS, URGENT_CALLS};
use super::rise::{Found, Rise, Share};
use super::trend;
use super::verdict::{Cause, FindingKind};
use super::work::Work;
use crate::counts::Row;

/// An owner that runs loops is judged in the calls of this many, the busiest.
const MAX_LOOPS: usize = 4;
const NS_A_MS: u64 = 1_000_000;

/// Adds the history's rise, if it has one.
pub(super) fn judge<'a>(history: &'a History, work: &Work<'a>, found: &mut Found<'a>) {
    let in_own_calls = || {
        let points = by_own_calls(history)?;
        let growth = rise_in(history, &points, work)?;
        let (looped_in, ratio) = outermost_loop(history, growth.calls);
        let rise =
            Rise::new(&history.space, Some(looped_in), growth.counted_in(ratio), Cause::Scopes);
        Some((rise, points, growth))
    };
    let in_a_loop_inside = || {
        work.loops_inside(&history.path).iter().take(MAX_LOOPS).find_map(|row| {
            let points = by_ticks(history, row)?;
            let growth = rise_in(history, &points, work)?;
            let ratio = share_of_ticks(row, &growth, work.loops_inside(&history.path));
            Some((
                Rise::new(&history.space, Some(&row.path), growth.counted_in(ratio), Cause::Scopes),
                points,
                growth,
            ))
        })
    };
    let in_time = || {
        let points = by_time(history, work)?;
        let growth = rise_in(history, &points, work).filter(|it| it.lasted_ns() >= MIN_TIMED_NS)?;
        // A few calls that each keep a block or two may all be warm-up, however slow they are.
        let calls = history.lineage.last().map_or(1, |own| own.count);
        let blocks = sum(&points[growth.start..], |it| it.survivors.blocks);
        (calls <= 1 || blocks >= calls * MIN_CALLS)
            .then(|| (Rise::new(&history.space, None, growth, Cause::Scopes), points, growth))
    };
    let is_a_loop = history.lineage.last().is_some_and(|own| own.count >= LOOP_CALLS);
    let seen = in_own_calls().filter(|(rise, ..)| has_lasted(rise, work));
    let seen = seen.or_else(|| (!is_a_loop).then(|| in_a_loop_inside().or_else(in_time))?);
    let Some((mut rise, points, growth)) = seen.filter(|(rise, ..)| has_lasted(rise, work)) else {
        return;
    };
    if is_in_flight(history, &growth, work)
        || is_one_of_many_rounds(history, &points, &growth, work)
    {
        return;
    }

    let stretch = &points[growth.start..];
    // The last call's activations are always freed, and may be more than all of the rise.
    let old =
        points.get(growth.start..settled(&points)).filter(|it| !it.is_empty()).unwrap_or(stretch);
    let (held, freed) = (sum(old, |it| it.survivors.bytes), sum(old, |it| -it.since.bytes));
    rise.given_back_ns = (freed > held / 2).then_some(history.freed.until_ns);
    let live = if growth.has_fallen { growth.floor() } else { history.bytes.max(growth.to) };
    // The last call's blocks were freed in the same tick, and so never had a cohort.
    let last_call =
        if rise.given_back_ns.is_some() && live == growth.to { growth.per_call as u64 } else { 0 };
    rise.owners =
        vec![Share { history, grown: growth.bytes(), live: live.saturating_add(last_call) }];
    match fate(stretch, &growth) {
        Fate::Stays if history.path.is_empty() => rise.cause = Cause::OutsideScopes,
        Fate::Stays => {}
        Fate::Waits(calls) => {
            let pace_ns = growth.lasted_ns() / growth.calls.max(1);
            (rise.cause, rise.wait_ns) = (Cause::Backlog, Some(calls.saturating_mul(pace_ns)));
        }
        // Buffers that are made larger at each call are a leak only once they threaten the limit.
        Fate::IsReplaced
            if work.room(rise.space, rise.looped_in).is_some_and(|it| it / 3 < growth.bytes()) => {}
        Fate::IsReplaced => {
            let is_worth_a_note =
                rise.looped_in.is_some() && growth.bytes() >= super::limits::MIN_BYTES;
            return found
                .findings
                .extend(is_worth_a_note.then(|| rise.as_finding(FindingKind::GrowingBuffers)));
        }
    }
    found.rises.push(rise);
}

fn sum(points: &[Point], figure: impl Fn(&Point) -> i64) -> u64 {
    points.iter().fold(0, |sum, point| sum.saturating_add(figure(point).max(0) as u64))
}

/// The points, placed by the owner's own calls. `None` if the loop around it has gone on without it,
/// as it does once a cache is full.
pub(super) fn by_own_calls(history: &History) -> Option<Vec<Point>> {
    let is_overdue = |calls: &Calls| {
        calls.since >= MIN_CALLS.saturating_mul(calls.during.div_ceil(calls.count.max(1)))
    };
    if history.lineage.iter().any(is_overdue) {
        return None;
    }
    let placed = history.series.points().iter().map(|point| in_calls(point, history.now));
    Some(ended_at(placed, history.now.calls, history.bytes))
}

/// The point on a clock whose only ticks are the owner's calls. `now` is its history's.
pub(super) fn in_calls(point: &Point, now: Moment) -> Point {
    let other_ticks = |at: Moment| at.tick.saturating_sub(at.calls);
    // Ticks that were no calls came only during the first few.
    let meanwhile = other_ticks(now).saturating_sub(other_ticks(point.at));
    let life = point.survivors.longest_life;
    let longest_life = life.saturating_sub(meanwhile).max(life.min(1));
    Point {
        at: Moment { tick: point.at.calls, ..point.at },
        first_tick: point.first_tick.saturating_sub(other_ticks(point.at)),
        survivors: Cohort { longest_life, ..point.survivors },
        ..*point
    }
}

/// The points up to the end of a loop that the owner runs. `None` if it had stopped allocating.
fn by_ticks(history: &History, row: &Row) -> Option<Vec<Point>> {
    let points = history.series.points();
    let (during, after) =
        points.split_at(points.partition_point(|it| it.at.at_ns <= row.last_end_ns()));
    let (first, last) =
        (during.iter().find(|it| it.at.at_ns >= row.first_start_ns())?, during.last()?);
    let idle_ns = row.last_end_ns().saturating_sub(last.at.at_ns);
    let ticks_since =
        after.first().map_or(history.now, |it| it.at).tick.saturating_sub(last.at.tick);
    // Later loops tick too, so the time must agree that this one went on without the owner.
    let by_time = (last.at.tick - first.at.tick) as f64 * idle_ns as f64
        / last.at.at_ns.saturating_sub(first.at.at_ns).max(1) as f64;
    let end = last.at.tick.saturating_add(ticks_since.min(by_time as u64));
    let rose = during.iter().map(|it| Point { rises: it.at.tick, ..*it });
    Some(ended_at(rose, end, after.first().map_or(history.bytes, |it| it.low)))
}

/// How many calls `row` has for each tick of an owner that runs all these `loops`.
fn share_of_ticks(row: &Row, growth: &Growth, loops: &[&Row]) -> f64 {
    let is_meanwhile =
        |it: &&&Row| it.first_start_ns() < growth.until_ns && it.last_end_ns() > growth.began_ns;
    let all: f64 = loops.iter().filter(is_meanwhile).map(|it| it.totals.calls as f64).sum();
    row.totals.calls as f64 / all.max(growth.calls as f64).max(row.totals.calls as f64)
}

/// The points, placed by milliseconds, up to the end of the program's work. Lives are not known in
/// those, so there are no ages to go by.
fn by_time(history: &History, work: &Work<'_>) -> Option<Vec<Point>> {
    let last_ns = history.series.points().last()?.at.at_ns;
    // One long load, after which the program began other work.
    if work.facts.rows.iter().any(|row| row.first_start_ns() > last_ns) {
        return None;
    }
    let has_ended = work.row(&history.path).is_some();
    let end_ns = work.end_ns().filter(|_| has_ended).unwrap_or(history.now.at_ns).max(last_ns);
    let placed = history.series.points().iter().map(|point| {
        let (tick, life) = (point.at.at_ns / NS_A_MS, point.survivors.longest_life);
        let survivors =
            Cohort { longest_life: if life > 0 { u64::MAX } else { 0 }, ..point.survivors };
        Point {
            at: Moment { tick, ..point.at },
            first_tick: tick,
            rises: tick,
            survivors,
            ..*point
        }
    });
    Some(ended_at(placed, end_ns / NS_A_MS, history.bytes))
}

/// Merges the points that have one place, and adds the time that the owner has been idle since.
fn ended_at(placed: impl Iterator<Item = Point>, tick: u64, bytes: u64) -> Vec<Point> {
    let mut points: Vec<_> = placed.collect();
    points.dedup_by(|next, first| {
        let is_together = next.at.tick <= first.at.tick;
        if is_together {
            first.merge(&Point { at: first.at, samples: 0, falls: 0, ..*next });
        }
        is_together
    });
    // What it held after its last allocation shows in the next tick, and has stayed since.
    for tick in [points.last().map_or(0, |last| last.at.tick + 1).min(tick), tick] {
        if let Some(last) = points.last().filter(|last| tick > last.at.tick) {
            let rises = last.rises.saturating_add(u64::from(bytes > last.low));
            let blocks = last.blocks.saturating_add_signed(last.survivors.blocks);
            points.push(Point {
                samples: 0,
                rises,
                blocks,
                ..Point::after(Some(last), Moment { tick, ..last.at }, bytes)
            });
        }
    }
    points
}

/// The floor's rise where nothing disturbs it. Otherwise ages give the better rate, and those of the
/// blocks that are left now come first: an owner may both gather results, which are freed, and leak.
fn rise_in(history: &History, points: &[Point], work: &Work<'_>) -> Option<Growth> {
    // The last round of a sawtooth must not hide a leak that runs through all of them.
    let of_floor = trend::growth(points, MIN_OWNER_BYTES)
        .filter(|growth| !is_one_of_many_rounds(history, points, growth, work));
    let left_now = |it: &Point| it.survivors.bytes.saturating_add(it.since.bytes);
    let has_lost_much =
        sum(points, |it| -it.since.bytes) > sum(points, |it| it.survivors.bytes) / 4;
    (has_lost_much.then(|| by_age(points, left_now)).flatten())
        .or(of_floor.filter(|growth| !growth.has_fallen))
        .or_else(|| by_age(points, |it| it.survivors.bytes))
        .or(of_floor)
        .or_else(|| by_count(points))
}

/// The rise in the number of blocks. A full cache holds as many as ever, however their sizes wander
/// and however long they live. The rate in bytes is an estimate, from the blocks that are left.
fn by_count(points: &[Point]) -> Option<Growth> {
    let mut curve = Vec::<Point>::new();
    for point in points {
        let at = Moment { calls: point.at.tick, ..point.at };
        curve
            .push(Point { samples: point.samples, ..Point::after(curve.last(), at, point.blocks) });
    }
    let counted = trend::growth(&curve, MIN_CALLS).filter(|growth| !growth.doubles)?;
    let older = &points[counted.start..counted.start.midpoint(points.len())];
    let mut sizes: Vec<_> =
        older.iter().filter_map(|it| it.survivors.bytes.checked_div(it.survivors.blocks)).collect();
    sizes.sort_unstable();
    let per_call = counted.per_call * *sizes.get(sizes.len() / 2)? as f64;
    let to = (per_call * counted.calls as f64) as u64;
    (to >= MIN_OWNER_BYTES).then_some(Growth {
        from: 0,
        to,
        per_call,
        has_fallen: true,
        is_rough: true,
        ..counted
    })
}

/// How many of the points are older than any block has been when it was freed.
pub(super) fn settled(points: &[Point]) -> usize {
    let longest_life = points.iter().map(|it| it.survivors.longest_life).max().unwrap_or(0);
    let until = points.last().map_or(0, |last| last.at.tick.saturating_sub(longest_life));
    points.iter().skip(1).take_while(|next| next.first_tick <= until).count()
}

/// The rise of the survivors of settled cohorts, carried on to the last point.
fn by_age(points: &[Point], survivors: impl Fn(&Point) -> i64) -> Option<Growth> {
    let (count, last) = (settled(points), points.last()?);
    let mut curve = Vec::<Point>::new();
    let mut held = 0_u64;
    for point in &points[..=count] {
        let at = Moment { tick: point.first_tick, calls: point.first_tick, ..point.at };
        curve.push(Point { samples: point.samples, ..Point::after(curve.last(), at, held) });
        held = held.saturating_add(survivors(point).max(0) as u64);
    }
    let growth = trend::growth(&curve, MIN_OWNER_BYTES).filter(|growth| !growth.doubles)?;
    let blocks = sum(&points[growth.start..count], |it| it.survivors.blocks);
    let young_calls = last.at.tick.saturating_sub(points[count].first_tick);
    // The young cohorts must hold their share of the leak, whatever else they hold.
    let (young, expected) =
        (sum(&points[count..], &survivors), growth.per_call * young_calls as f64);
    let usual_gap = growth.calls / blocks.max(1);
    let goes_on = young_calls <= 2 * usual_gap || young as f64 >= expected / 2.0;
    (blocks >= MIN_CALLS - 1 && goes_on).then(|| Growth {
        to: growth.to.saturating_add(expected as u64),
        calls: growth.calls + young_calls,
        rising_calls: growth.rising_calls + young_calls * growth.rising_calls / growth.calls.max(1),
        until_ns: last.at.at_ns.max(growth.began_ns),
        has_fallen: true,
        ..growth
    })
}

/// The outermost scope that was repeated during `calls` of the owner's, and its calls to each of those.
pub(super) fn outermost_loop(history: &History, calls: u64) -> (&str, f64) {
    let (mut found, mut ratio) = ((&*history.path, 1.0), 1.0);
    for pair in history.lineage.windows(2).rev() {
        ratio *= pair[1].during.min(pair[0].count).max(1) as f64 / pair[1].count.max(1) as f64;
        if calls as f64 * ratio >= (MIN_CALLS - 2) as f64 || (ratio >= 1.0 && pair[0].count > 1) {
            found = (history.path_of(&pair[0]), ratio);
        }
    }
    found
}

fn has_lasted(rise: &Rise<'_>, work: &Work<'_>) -> bool {
    let growth = &rise.growth;
    let calls_left =
        || Some((work.room(rise.space, rise.looped_in)? as f64 / growth.per_call) as u64);
    growth.samples >= MIN_CALLS
        || growth.doubles
        || (growth.samples >= MIN_URGENT_CALLS && calls_left().is_some_and(|it| it <= URGENT_CALLS))
}

/// Calls that overlap each find what the others are still using.
fn is_in_flight(history: &History, growth: &Growth, work: &Work<'_>) -> bool {
    let own = work.row(&history.path).filter(|row| row.totals.calls >= LOOP_CALLS);
    own.and_then(|row| row.totals.median_ns()).is_some_and(|ns| growth.lasted_ns() / 2 < ns)
}

/// Whether the rise is within one call of a scope whose earlier calls freed theirs, as a request frees
/// its cache. The trend knows a round that is like the earlier ones, but not one that is far longer.
fn is_one_of_many_rounds(
    history: &History,
    points: &[Point],
    growth: &Growth,
    work: &Work<'_>,
) -> bool {
    let most_before =
        |of: fn(&Point) -> u64| points[..growth.start].iter().map(of).max().unwrap_or(0);
    // Activations raise the level too, but do not last for any part of a round.
    most_before(|it| it.high).saturating_sub(growth.from) >= growth.bytes() / 16
        && most_before(|it| it.survivors.longest_life) >= growth.calls / 64
        && work.is_in_a_later_round(&history.path, growth)
}

/// What becomes of the blocks of a floor that rises.
enum Fate {
    Stays,
    /// They are freed, each later than the last, and the latest after this many calls.
    Waits(u64),
    /// The same few are replaced by larger ones.
    IsReplaced,
}

fn fate(stretch: &[Point], growth: &Growth) -> Fate {
    /// Fewer cohorts, or shorter waits, show no trend.
    const MIN_EMPTIED: usize = 6;
    const MIN_WAIT_CALLS: u64 = 4;
    let Some(first) = stretch.first().filter(|_| !growth.doubles) else { return Fate::Stays };
    // The first cohort may hold what a warm-up left.
    let emptied =
        &stretch[1..=stretch[1..].iter().take_while(|it| it.survivors.bytes <= 0).count()];
    let life = |third| {
        let part = &emptied[emptied.len() * third / 3..emptied.len() * (third + 1) / 3];
        part.iter().map(|it| it.survivors.longest_life).max().unwrap_or(0)
    };
    let [early, middle, late] = [0, 1, 2].map(life);
    let waits_longer = early < middle
        && middle < late
        && late / 2 >= early
        && late >= MIN_WAIT_CALLS.max(growth.calls / 64);
    // Calls that overlap free some blocks late, and most at once. A queue holds all that are younger.
    let unfreed = &stretch[1 + emptied.len()..];
    let is_queued = unfreed.iter().filter(|it| it.survivors.bytes <= 0).count() <= 2;
    let until = |calls| stretch.partition_point(|it| it.at.tick <= first.at.tick + calls);
    let has_more_blocks =
        stretch[stretch.len() - 1].blocks / 3 > stretch[until(growth.calls / 4) - 1].blocks / 2;
    let older = until(growth.calls / 2);
    let older = stretch.get(1..older.max(4).min(stretch.len() - 1)).unwrap_or_default();
    if emptied.len() >= MIN_EMPTIED && waits_longer && is_queued && has_more_blocks {
        Fate::Waits(late)
    } else if sum(older, |it| it.survivors.blocks) > 1
        && sum(older, |it| it.survivors.bytes) >= growth.bytes() / 16
    {
        Fate::Stays
    } else {
        Fate::IsReplaced
    }
}
