//! Thins the reports of hot scopes before they reach the tree.
//!
//! A live summary's tree is behind one lock, which costs a microsecond a call once two threads
//! contend for it. So each thread's shard adds up a hot scope's reports, and passes the totals on
//! with one report in ten milliseconds, or sooner if memory has moved. Only the reports that are passed
//! on, and the very latest, are sampled for leaks.
//!
//! Which reports those are affects a leak's figures, so a recording is thinned too, and every
//! choice here depends on the reports alone.

use std::borrow::Cow;
use std::cmp::max_by_key;
use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::mark::Mark;
use super::pile::MIN_BYTES;
use super::totals::Totals;
use super::tree::{RowIndex, Tree};
use crate::model::report::Report;

pub(crate) const SHARDS: usize = 32;

/// A scope's first reports are all passed on, so that a short run loses no sample.
const REPORTS_UNTIL_HOT: u32 = 256;
/// Between a model's layers the tree falls out of the cache, so each look at it takes microseconds.
const MAX_AGE_NS: u64 = 10_000_000;
const MAX_MOVE_BYTES: u64 = MIN_BYTES / 2;
const MAX_PATHS: usize = 128;
/// A longer path is never thinned, so that a damaged recording cannot use up memory.
const MAX_PATH_BYTES: usize = 4096;

/// Which of the [`SHARDS`] a report belongs to.
#[inline]
pub(crate) fn index_for(report: &Report) -> usize {
    (report.thread % SHARDS as u64) as usize
}

/// A copy of `tree` that includes what `shards` have not yet passed on.
pub(crate) fn settled<'a>(tree: &Tree, shards: impl IntoIterator<Item = &'a Shard>) -> Tree {
    let mut tree = tree.clone();
    let mut latest = HashMap::<&str, Mark>::new();
    for shard in shards {
        shard.merge_into(&mut tree);
        for (path, batch) in shard.batches().filter(|(_, batch)| !batch.totals.is_empty()) {
            let mark = latest.entry(path).or_insert(batch.last_absorbed);
            *mark = max_by_key(*mark, batch.last_absorbed, |mark| mark.start_ns);
        }
    }
    // Without these, a rise that stopped during the absorbed calls would seem to be going on.
    for (path, mark) in latest {
        tree.sample_mark(path, &mark);
    }
    tree
}

/// The reports of some threads that have not yet been passed on, added up by path.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Shard {
    batches: Vec<Batch>,
    by_path: HashMap<Cow<'static, str>, usize>,
    /// Each batch's path, if it is interned: a shortcut past `by_path` that gives the same index.
    /// A checkpoint's reader has no use for it, since the paths that it reads are never interned.
    #[serde(skip)]
    interned: Vec<Option<&'static str>>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct Batch {
    totals: Totals,
    passed_on: u32,
    last_passed_on: Mark,
    /// Of the latest call in `totals` that was not recursive, or of an older one if there is none.
    last_absorbed: Mark,
}

impl Batch {
    /// Whether the path is hot, and little has changed since a report was last passed on.
    #[inline]
    fn can_absorb(&self, now: &Mark) -> bool {
        let then = &self.last_passed_on;
        self.passed_on >= REPORTS_UNTIL_HOT
            && now.start_ns.saturating_sub(then.start_ns) < MAX_AGE_NS
            && now.heap_bytes.abs_diff(then.heap_bytes) < MAX_MOVE_BYTES
            && now.rss_bytes.abs_diff(then.rss_bytes) < MAX_MOVE_BYTES
            && now.vram_held_bytes == then.vram_held_bytes
    }
}

#[inline]
fn interned_path(report: &Report) -> Option<&'static str> {
    match report.path {
        Cow::Borrowed(path) => Some(path),
        Cow::Owned(_) => None,
    }
}

impl Shard {
    pub(super) fn is_sound(&self) -> bool {
        let mut indices: Vec<_> = self.by_path.values().copied().collect();
        indices.sort_unstable();
        self.batches.len() <= MAX_PATHS
            && indices.into_iter().eq(0..self.batches.len())
            && self.batches.iter().all(|batch| batch.totals.is_sound())
    }

    /// Adds the report up here and returns `true`, unless it has to be [passed on](Self::pass_on).
    #[inline]
    pub(crate) fn absorbs(&mut self, report: &Report) -> bool {
        let Some(index) = self.batch_of(report) else { return false };
        let batch = &mut self.batches[index];
        let mark = Mark::of(report);
        let absorbs = report.devices.is_empty() && batch.can_absorb(&mark);
        if absorbs {
            batch.totals.add(report);
            if !report.recursive {
                batch.last_absorbed = mark;
            }
        }
        absorbs
    }

    /// Adds the report to the tree, after those with its path that were absorbed before it.
    pub(crate) fn pass_on(&mut self, report: &Report, tree: &mut Tree) -> Option<RowIndex> {
        if report.path.len() <= MAX_PATH_BYTES {
            let index = self.batch_of(report).unwrap_or_else(|| self.new_batch(report, tree));
            let batch = &mut self.batches[index];
            tree.merge(&report.path, &std::mem::take(&mut batch.totals));
            batch.passed_on = batch.passed_on.saturating_add(1);
            batch.last_passed_on = Mark::of(report);
        }
        tree.add(report)
    }

    #[inline]
    fn batch_of(&self, report: &Report) -> Option<usize> {
        let by_address = interned_path(report).and_then(|path| {
            self.interned.iter().position(|known| known.is_some_and(|it| std::ptr::eq(it, path)))
        });
        by_address.or_else(|| self.batch_by_text(&report.path))
    }

    #[inline(never)]
    fn batch_by_text(&self, path: &str) -> Option<usize> {
        self.by_path.get(path).copied()
    }

    fn new_batch(&mut self, report: &Report, tree: &mut Tree) -> usize {
        if self.batches.len() == MAX_PATHS {
            self.merge_into(tree);
            self.batches.clear();
            self.by_path.clear();
            self.interned.clear();
        }
        let index = self.batches.len();
        self.batches.push(Batch::default());
        self.by_path.insert(report.path.clone(), index);
        self.interned.push(interned_path(report));
        index
    }

    fn merge_into(&self, tree: &mut Tree) {
        for (path, batch) in self.batches() {
            tree.merge(path, &batch.totals);
        }
    }

    /// In no fixed order, which shows in no figure: only the overflow row gets more than one of a
    /// shard's batches, and it reports nothing but sums and maxima.
    fn batches(&self) -> impl Iterator<Item = (&str, &Batch)> {
        self.by_path.iter().map(|(path, &index)| (&**path, &self.batches[index]))
    }
}
