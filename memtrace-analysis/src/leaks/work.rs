//! What the program was doing, by its rows: which scopes repeat, and what followed what.

use std::collections::HashMap;

use memtrace_format::space::SpaceId;

use super::growth::Growth;
use super::limits::MIN_CALLS;
use crate::counts::floors::Figure;
use crate::counts::row::{OVERFLOW, contains};
use crate::counts::{Facts, Row};
use crate::latest::Latest;

pub(super) struct Work<'a> {
    pub(super) facts: &'a Facts,
    pub(super) latest: &'a Latest,
    by_path: HashMap<&'a str, &'a Row>,
    /// The loops directly inside each path, the busiest first.
    loops_inside: HashMap<&'a str, Vec<&'a Row>>,
}

impl<'a> Work<'a> {
    pub(super) fn new(facts: &'a Facts, latest: &'a Latest) -> Self {
        let by_path = facts.rows.iter().map(|row| (&*row.path, row)).collect();
        let mut loops: Vec<_> =
            facts.rows.iter().filter(|row| row.totals.calls >= MIN_CALLS).collect();
        loops.sort_by_key(|row| std::cmp::Reverse(row.totals.calls));
        let mut loops_inside = HashMap::<_, Vec<_>>::new();
        for row in loops.into_iter().filter(|row| row.path != OVERFLOW) {
            loops_inside.entry(row.parent_path().unwrap_or_default()).or_default().push(row);
        }
        Self { facts, latest, by_path, loops_inside }
    }

    pub(super) fn row(&self, path: &str) -> Option<&'a Row> {
        self.by_path.get(path).copied()
    }

    pub(super) fn loops_inside(&self, path: &str) -> &[&'a Row] {
        self.loops_inside.get(path).map_or(&[], Vec::as_slice)
    }

    /// Each path that has loops directly inside it, with those.
    pub(super) fn loops(&self) -> impl Iterator<Item = (&'a str, &[&'a Row])> {
        self.loops_inside.iter().map(|(&path, loops)| (path, &loops[..]))
    }

    /// When the last call ended.
    pub(super) fn end_ns(&self) -> Option<u64> {
        self.facts.rows.iter().map(Row::last_end_ns).max()
    }

    /// Whether the program went on to other work than the loop in which something grew: to a scope
    /// that it had not called before, or to any for half as long again, in time or in calls. A cache's
    /// misses are slow, so its hits may be most of the calls and little of the time.
    pub(super) fn has_moved_on(&self, looped_in: &str, growth: &Growth) -> bool {
        let ended_ns = self.row(looped_in).map_or(0, Row::last_end_ns).max(growth.until_ns);
        let is_other_work = |row: &Row| {
            let afterwards_ns = row.last_end_ns().saturating_sub(ended_ns);
            let has_many_more_calls = || {
                let later = row.floors.first_call_after(ended_ns).unwrap_or(u64::MAX);
                row.totals.calls.saturating_sub(later) > later.max(growth.calls) / 2
            };
            row.first_start_ns() > ended_ns
                || (row.totals.last_start_ns > ended_ns
                    && (afterwards_ns > growth.lasted_ns() / 2 || has_many_more_calls()))
        };
        self.facts.rows.iter().any(|row| !contains(looped_in, &row.path) && is_other_work(row))
    }

    /// Whether `growth` lies within one call of a scope around `path` that has had others before.
    pub(super) fn is_in_a_later_round(&self, path: &str, growth: &Growth) -> bool {
        let around = path.match_indices('/').map(|(at, _)| &path[..at]).chain([path]);
        around.filter_map(|path| self.row(path)).any(|row| {
            let is_unfinished = row.last_end_ns() <= growth.began_ns;
            is_unfinished || (row.totals.calls > 1 && row.totals.last_start_ns <= growth.began_ns)
        })
    }

    /// The limit of a space less the peak of the latest call of `path`, or else less its latest level.
    pub(super) fn room(&self, space: &SpaceId, path: Option<&str>) -> Option<u64> {
        let held = self.latest.holdings_of(space).map(|(_, held)| held);
        let (level, row) = (self.facts.levels.of(space), path.and_then(|path| self.row(path)));
        let limit = held.and_then(|it| Some(it.limit?.bytes)).or_else(|| level?.limit_bytes);
        if space.device.is_none() {
            let last_call = row.map(|row| row.totals.last_host_bytes);
            let sample = self.latest.sample();
            let ours = last_call.or(held.map(|it| it.bytes)).or_else(|| sample?.rss_bytes)?;
            let children = self.latest.host().and_then(|it| it.children).map_or(0, |it| it.bytes);
            return Some(
                limit
                    .or_else(|| sample?.memory_limit_bytes)?
                    .saturating_sub(ours)
                    .saturating_sub(children),
            );
        }
        // A `fast` scope has no figures of the device itself.
        let of = |row: &Row| row.floors.of(space, Figure::Owned)?.room;
        let latest = || {
            self.facts.rows.iter().filter(|row| of(row).is_some()).max_by_key(|it| it.last_end_ns())
        };
        row.and_then(of)
            .or_else(|| of(latest()?))
            .or_else(|| Some(limit?.saturating_sub(held?.bytes)))
    }
}
