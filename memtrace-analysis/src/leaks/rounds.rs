//! Joins the rounds of a loop that each have a name of their own, as `epoch 1` and `epoch 2` do.
//!
//! They are known by their shape, not their names: scopes side by side, each called once, that run
//! the same loops. An owner's histories in all of them are then judged as one.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use memtrace_format::history::History;
use memtrace_format::series::{Cohort, Moment, Point, Series};

use super::owner;
use super::work::Work;

/// Two such scopes may be training and evaluation, so what stops after the first is still judged.
const MIN_ROUNDS_TO_STOP: usize = 3;

/// Joining takes time in the square of their number, and more than this are judged as one-off scopes.
const MAX_ROUNDS: usize = 128;

/// Every history, with those of one owner in several rounds joined under the last one's path.
pub(super) fn joined<'a>(work: &Work<'a>) -> Vec<Cow<'a, History>> {
    let mut alike = BTreeMap::<_, Vec<_>>::new();
    for (path, loops) in
        work.loops().filter(|(path, _)| work.row(path).is_none_or(|row| row.totals.calls == 1))
    {
        let names: BTreeSet<_> = loops.iter().map(|row| row.name()).collect();
        let outer = path.rsplit_once('/').map_or("", |(outer, _)| outer);
        alike
            .entry((outer, names))
            .or_default()
            .extend((!path.is_empty()).then_some((loops[0].first_start_ns(), path)));
    }
    alike.values_mut().for_each(|rounds| rounds.sort_unstable());
    // For each round: which loop it is of, its number, and how many there are.
    let mut places = HashMap::new();
    for (index, rounds) in
        alike.values().enumerate().filter(|(_, rounds)| (2..=MAX_ROUNDS).contains(&rounds.len()))
    {
        places.extend(
            rounds
                .iter()
                .enumerate()
                .map(|(number, &(_, path))| (path, (index, number, rounds.len()))),
        );
    }

    let (mut all, mut parts) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
    for history in work.latest.histories() {
        let mut lineage = history.lineage.iter().enumerate();
        match lineage.find_map(|(depth, calls)| {
            Some((depth, history.path_of(calls), places.get(history.path_of(calls))?))
        }) {
            Some((depth, round, &(index, number, count))) => {
                let owner = (history.space.label(), history.size, &history.path[round.len()..]);
                parts.entry((index, count, depth, owner)).or_default().push((number, history));
            }
            None => all.push(Cow::Borrowed(history)),
        }
    }
    for ((_, count, depth, _), mut parts) in parts {
        parts.sort_by_key(|&(number, _)| number);
        all.push(Cow::Owned(join(&parts, count, depth)));
    }
    all
}

/// `parts` are numbered among `count` rounds, whose scope has this depth. There is at least one.
fn join(parts: &[(usize, &History)], count: usize, depth: usize) -> History {
    let (last_number, last) = parts[parts.len() - 1];
    let mut whole = History { series: Series::new(), ..last.clone() };
    // A loop's first calls have several ticks each, which would make a pause of each round's start.
    let is_own_loop = last.lineage.len() > depth + 1;
    let length = |part: &History| if is_own_loop { part.now.calls } else { part.now.tick };
    // An owner with no history in a round is taken to have had the usual calls there, and kept nothing.
    let usual = parts.iter().map(|it| length(it.1) / parts.len() as u64).sum::<u64>();
    let (mut before, mut rises, mut next) = (0_u64, 0_u64, parts[0].0);
    for (index, &(number, part)) in parts.iter().enumerate() {
        before = before.saturating_add(usual.saturating_mul((number - next) as u64));
        let freed = if number == last_number { 0 } else { part.freed_at_work.bytes as i64 };
        for point in settled(part, freed) {
            let point = if is_own_loop { owner::in_calls(&point, part.now) } else { point };
            let [tick, first_tick] =
                [point.at.tick, point.first_tick].map(|it| it.saturating_add(before));
            let at = Moment { tick, calls: if is_own_loop { tick } else { 1 }, ..point.at };
            let [low, high] = [point.low, point.high]
                .map(|it| it.saturating_add(held(&parts[..index], at.at_ns)));
            whole.series.append(Point {
                at,
                first_tick,
                low,
                high,
                rises: point.rises.saturating_add(rises),
                blocks: 0,
                ..point
            });
        }
        (before, next) = (before.saturating_add(length(part)), number + 1);
        rises = rises.saturating_add(part.series.points().last().map_or(0, |it| it.rises + 1));
        for (sum, calls) in whole
            .lineage
            .iter_mut()
            .zip(&part.lineage)
            .skip(depth + 1)
            .filter(|_| number != last_number)
        {
            (sum.count, sum.during) =
                (sum.count.saturating_add(calls.count), sum.during.saturating_add(calls.during));
        }
    }
    let idle_rounds = if count >= MIN_ROUNDS_TO_STOP { count - next } else { 0 };
    let tick = before.saturating_add(usual.saturating_mul(idle_rounds as u64));
    let bytes = last.bytes.saturating_add(held(&parts[..parts.len() - 1], span_ns(last).1));
    History {
        now: Moment { tick, calls: if is_own_loop { tick } else { 1 }, ..last.now },
        bytes,
        ..whole
    }
}

/// A round's points, with so many `bytes` of what it freed after its last allocation counted as work.
/// Which blocks they were is not known. They are taken for those that are no older than others have
/// become, as the last call's activations are, and then for the oldest.
fn settled(part: &History, mut bytes: i64) -> Vec<Point> {
    let mut points = part.series.points().to_vec();
    let (old, young) = points.split_at_mut(owner::settled(part.series.points()));
    for point in young.iter_mut().chain(old) {
        let share = bytes.min(-point.since.bytes);
        if share > 0 {
            let longest_life = life(part, point);
            point.survivors.add(Cohort { bytes: -share, blocks: 0, longest_life });
            (point.since.bytes, bytes) = (point.since.bytes + share, bytes - share);
        }
    }
    points
}

/// When it first and last allocated.
fn span_ns(history: &History) -> (u64, u64) {
    let at_ns = |point: Option<&Point>| point.map_or(0, |it| it.at.at_ns);
    (at_ns(history.series.points().first()), at_ns(history.series.points().last()))
}

/// What earlier rounds still held at this time, if each freed its blocks at an even pace.
fn held(parts: &[(usize, &History)], at_ns: u64) -> u64 {
    let of = |&(_, part): &(usize, &History)| {
        let (ended_ns, freed) = (span_ns(part).1, part.freed_at_work);
        let share = at_ns.saturating_sub(ended_ns) as f64
            / freed.until_ns.saturating_sub(ended_ns).max(1) as f64;
        part.bytes.saturating_sub((freed.bytes as f64 * share.min(1.0)) as u64)
    };
    parts.iter().map(of).fold(0, u64::saturating_add)
}

/// The most ticks that a block from this point lived, if it was freed while the program was at work.
fn life(part: &History, point: &Point) -> u64 {
    let (began_ns, ended_ns) = span_ns(part);
    let later = part.freed_at_work.until_ns.saturating_sub(ended_ns) as f64
        / ended_ns.saturating_sub(began_ns).max(1) as f64;
    part.now
        .tick
        .saturating_sub(point.first_tick)
        .saturating_add((later * part.now.tick as f64) as u64)
        .max(1)
}
