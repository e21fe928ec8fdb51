//! From rises to verdicts: one for each leak, with its word.

use std::cmp::Reverse;

use memtrace_format::source;
use memtrace_format::space::Resource;

use super::growth::Growth;
use super::limits::MIN_BYTES;
use super::rise::{Found, Rise, Share};
use super::verdict::{Cause, Consequence, Finding, FindingKind, Leak, Word};
use super::work::Work;
use super::{cache, culprit, owner, parts, pool, rounds, total};
use crate::counts::row::contains;
use crate::counts::{Facts, Row};
use crate::latest::Latest;

/// What there is to say of a run's rises.
pub(crate) struct Verdicts {
    /// The most urgent first.
    pub(crate) leaks: Vec<Leak>,
    pub(crate) kept: Vec<Leak>,
    pub(crate) findings: Vec<Finding>,
}

/// A verdict, with the rise that it is of.
struct Case<'a> {
    leak: Leak,
    rise: Rise<'a>,
}

pub(crate) fn judge(facts: &Facts, latest: &Latest) -> Verdicts {
    let work = Work::new(facts, latest);
    let (all, mut findings) = verdicts(&work);
    if all.is_empty() && findings.iter().all(|it| it.kind == FindingKind::IdleReserve) {
        findings.extend(total::too_few_calls(&work));
    }
    let (leaks, kept) = all.into_iter().partition(|it| it.word == Word::Leak);
    Verdicts { leaks, kept, findings }
}

pub(super) fn verdicts(work: &Work<'_>) -> (Vec<Leak>, Vec<Finding>) {
    let histories = rounds::joined(work);
    let (mut found, mut rest) = (Found::default(), Vec::new());
    for history in histories.iter().map(|it| &**it) {
        let known = found.rises.len();
        // A small owner's sample is too coarse to be judged alone.
        if history.bytes >= MIN_BYTES {
            owner::judge(history, work, &mut found);
        }
        rest.extend((found.rises.len() == known).then_some(history));
    }
    pool::of_one_off_scopes(&rest, &mut found);
    rest.retain(|history| history.bytes < MIN_BYTES);
    pool::of_small_owners(&rest, &mut found);
    total::judge(work, &mut found);
    parts::judge(work, &mut found);
    cache::judge(work, &mut found);

    let Found { mut rises, findings } = found;
    rises.sort_by_key(|rise| Reverse(rise.growth.bytes()));
    let mut groups: Vec<Vec<Rise<'_>>> = Vec::new();
    for rise in rises {
        match groups.iter_mut().find(|group| is_one_leak(&group[0], &rise)) {
            Some(group) => group.push(rise),
            None => groups.push(vec![rise]),
        }
    }
    let mut all: Vec<_> = groups.iter().filter_map(|group| Case::of(group, work)).collect();
    all.sort_by_key(|case| case.leak.device.is_none());
    let mut cases: Vec<Case<'_>> = Vec::new();
    for case in all {
        if !cases.iter_mut().any(|earlier| earlier.absorbs(&case)) {
            cases.push(case);
        }
    }
    // The time left is good to a factor of two at best. Within that, the earlier leak comes first.
    cases.sort_by_key(|case| {
        (
            case.leak.time_left_ns.map_or(u32::MAX, |time| time.max(1).ilog2()),
            case.rise.growth.began_ns,
        )
    });
    (cases.into_iter().map(|case| case.leak).collect(), findings)
}

fn last_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Whether `other` is part of the same loop at the same time, or is a total that rose in that loop
/// under another scope at another time, as in epochs that each have a name of their own.
fn is_one_leak(rise: &Rise<'_>, other: &Rise<'_>) -> bool {
    let is_alike = rise.owners.is_empty() == other.owners.is_empty()
        && [Cause::Backlog, Cause::Shared, Cause::Stacks, Cause::Cache]
            .iter()
            .all(|&it| (rise.cause == it) == (other.cause == it));
    let in_one_loop = match rise.looped_in.zip(other.looped_in) {
        Some((a, b)) if rise.growth.overlaps(&other.growth) => a == b,
        Some((a, b)) => rise.owners.is_empty() && a != b && last_name(a) == last_name(b),
        None => rise.looped_in == other.looped_in && rise.growth.overlaps(&other.growth),
    };
    rise.space == other.space && is_alike && in_one_loop
}

impl<'a> Case<'a> {
    /// Rises that were over before the latest began add to the size and not to the rate. `None` if
    /// together they are too small, or are the rounds of a sawtooth.
    fn of(group: &[Rise<'a>], work: &Work<'a>) -> Option<Self> {
        let latest = group.iter().max_by_key(|rise| rise.growth.until_ns)?;
        let (current, earlier): (Vec<_>, Vec<_>) =
            group.iter().partition(|it| it.growth.overlaps(&latest.growth));
        let (chief, grown) =
            (current.first()?, |sum: u64, rise: &Rise<'_>| sum.saturating_add(rise.growth.bytes()));
        let is_a_round = |it: &&Rise<'_>| {
            it.given_back_ns.is_some_and(|at| at <= latest.growth.until_ns)
                && it.growth.bytes() >= chief.growth.bytes() / 4
        };
        if group.iter().fold(0, grown) < MIN_BYTES
            || earlier.iter().any(is_a_round)
            || (chief.owners.is_empty() && earlier.is_empty() && has_filled(chief, work))
        {
            return None;
        }
        let sum = |figure: fn(&Growth) -> u64| {
            current.iter().fold(0_u64, |sum, it| sum.saturating_add(figure(&it.growth)))
        };
        let per_call = current.iter().map(|it| it.growth.per_call * calls_to_each(it, chief)).sum();
        let growth =
            Growth { from: sum(|it| it.from), to: sum(Growth::floor), per_call, ..chief.growth };
        let owners = current.iter().flat_map(|it| it.owners.iter().copied()).collect();
        let rise = Rise { growth, owners, ..(*chief).clone() };

        let ends_with_the_work = |path: &str| {
            let around =
                work.facts.rows.iter().filter(|row| row.path != path && contains(&row.path, path));
            let is_freed_around = rise
                .given_back_ns
                .is_some_and(|at| around.into_iter().any(|row| row.last_end_ns() >= at));
            !is_freed_around && !work.has_moved_on(path, &growth)
        };
        let verdict =
            if rise.looped_in.is_none_or(ends_with_the_work) { Word::Leak } else { Word::Kept };
        Some(Self { leak: rise.verdict(verdict, work), rise })
    }

    /// Takes in a growth on the host that follows from this one on a device, as the handles of leaked
    /// tensors do, and says whether `other` was one.
    fn absorbs(&mut self, other: &Self) -> bool {
        let (this, that) = (&self.rise, &other.rise);
        let per_call = that.growth.per_call * calls_to_each(that, this);
        let follows = if this.owners.is_empty() || that.owners.is_empty() {
            // A driver may keep a copy of what is on the device.
            let share = if that.space.resource == Resource::Rss { 2.0 } else { 1.0 / 16.0 };
            per_call <= this.growth.per_call * share
        } else {
            let is_shared = |it: &Share<'_>| {
                that.owners.iter().any(|other| other.history.label() == it.history.label())
            };
            this.owners.iter().take(64).any(is_shared)
        };
        let absorbs = follows
            && this.space.device.is_some()
            && that.space.device.is_none()
            && this.growth.overlaps(&that.growth);
        if absorbs {
            let (resource, bytes_per_call) = (that.space.resource, per_call.round() as u64);
            self.leak.consequences.push(Consequence { resource, device: None, bytes_per_call });
        }
        absorbs
    }
}

/// How many calls of `rise` there are to each of `chief`.
fn calls_to_each(rise: &Rise<'_>, chief: &Rise<'_>) -> f64 {
    let pace_ns = |it: &Growth| it.lasted_ns().max(1) as f64 / it.calls.max(1) as f64;
    if rise.looped_in == chief.looped_in {
        1.0
    } else {
        pace_ns(&chief.growth) / pace_ns(&rise.growth)
    }
}

/// Whether the same loop ran again in a later scope and showed no rise, as once a cache is full.
fn has_filled(rise: &Rise<'_>, work: &Work<'_>) -> bool {
    let Some(own) = rise.looped_in.and_then(|path| work.row(path)) else { return false };
    let is_again = |row: &Row| {
        row.name() == own.name()
            && row.first_start_ns() >= own.last_end_ns()
            && row.totals.calls >= own.totals.calls / 2
    };
    work.facts.rows.iter().any(|row| row.path != own.path && is_again(row))
}

impl Rise<'_> {
    #[expect(clippy::similar_names, reason = "both are the plain words")]
    fn verdict(&self, word: Word, work: &Work<'_>) -> Leak {
        let (growth, is_timed) = (&self.growth, self.looped_in.is_none());
        let room = self
            .room
            .or_else(|| work.room(self.space, self.looped_in))
            .filter(|_| word == Word::Leak);
        let calls_left = room.map(|bytes| (bytes as f64 / growth.per_call) as u64);
        let pace_ns = growth.lasted_ns().max(1) as f64 / growth.calls.max(1) as f64;
        let grown = |counts: fn(&&Share<'_>) -> bool| {
            self.owners.iter().filter(counts).map(|it| it.grown as f64).sum::<f64>()
        };
        let still_live = culprit::named(&self.owners, self.looped_in, work);
        let in_calls = |figure: u64| if is_timed { 0 } else { figure };
        let row = self.looped_in.and_then(|path| work.row(path)).filter(|row| !row.file.is_empty());
        let own_path = still_live.first().map_or("", |owner| &owner.path);
        Leak {
            word,
            path: self.looped_in.unwrap_or(own_path).to_owned(),
            resource: self.space.resource,
            device: self.space.device.clone(),
            bytes_per_call: in_calls(growth.per_call.round() as u64),
            bytes_per_second: (growth.per_call * 1e9 / pace_ns) as u64,
            calls: in_calls(growth.calls),
            rising_calls: in_calls(growth.rising_calls.min(growth.calls)),
            every: self.every,
            lasted_ns: growth.lasted_ns(),
            from_bytes: growth.from,
            to_bytes: growth.to,
            calls_left: calls_left.filter(|_| !is_timed),
            time_left_ns: calls_left.map(|calls| (calls as f64 * pace_ns) as u64),
            estimated: growth.is_rough || grown(|it| it.is_estimated()) > grown(|_| true) / 100.0,
            given_back: self.given_back_ns.is_some(),
            cause: if self.cause == Cause::OutsideScopes
                && still_live.iter().any(|it| it.thread.is_none())
            {
                Cause::Scopes
            } else {
                self.cause
            },
            wait_ns: self.wait_ns,
            field: self.field.clone(),
            is_heap_flat: self.is_heap_flat,
            began_ns: growth.began_ns,
            ages: self.owners.iter().max_by_key(|it| it.grown).map(Share::ages).unwrap_or_default(),
            source: row.map(|row| source::place(&row.file, row.line)),
            has_stacks: work.latest.all_holdings_of(self.space).any(|it| it.stacks.is_some()),
            is_in_malloc: self.is_in_malloc,
            threads: work
                .latest
                .host()
                .filter(|_| self.cause == Cause::Stacks)
                .and_then(|it| it.threads.clone()),
            still_live,
            consequences: Vec::new(),
        }
    }
}
