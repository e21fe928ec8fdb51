//! Thins the reports of hot scopes before they reach the tree.
//!
//! A live summary's tree is behind one lock, which costs a microsecond a call once two threads
//! contend for it. So each thread's shard adds up a hot scope's reports, and passes the totals on
//! with one report a millisecond, or sooner if memory has moved. Only the reports that are passed
//! on are sampled for leaks.
//!
//! Which reports those are affects a leak's figures, so a recording is thinned too, and every
//! choice here depends on the reports alone.

use std::borrow::Cow;
use std::collections::HashMap;

use super::leak;
use super::totals::Totals;
use super::tree::{RowIndex, Tree};
use crate::model::report::Report;

pub(crate) const SHARDS: usize = 32;

/// A scope's first reports are all passed on, so that a short run loses no sample.
const REPORTS_UNTIL_HOT: u32 = 256;
const MAX_AGE_NS: u64 = 1_000_000;
const MAX_MOVE_BYTES: u64 = leak::MIN_BYTES / 2;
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
    for shard in shards {
        shard.merge_into(&mut tree);
    }
    tree
}

/// The reports of some threads that have not yet been passed on, added up by path.
#[derive(Debug, Default)]
pub(crate) struct Shard {
    batches: Vec<Batch>,
    by_path: HashMap<Cow<'static, str>, usize>,
    /// Each batch's path, if it is interned: a shortcut past `by_path` that gives the same index.
    interned: Vec<Option<&'static str>>,
}

#[derive(Debug, Default)]
struct Batch {
    totals: Totals,
    passed_on: u32,
    last_passed_on: Mark,
}

/// When a call began, and the memory that its report shows.
#[derive(Debug, Default)]
struct Mark {
    start_ns: u64,
    heap_bytes: u64,
    rss_bytes: u64,
}

impl Mark {
    #[inline]
    fn of(report: &Report) -> Self {
        Self {
            start_ns: report.start_ns,
            heap_bytes: report.process_heap_entry_bytes.unwrap_or(0),
            rss_bytes: report.rss_bytes.unwrap_or(0),
        }
    }

    #[inline]
    fn is_close_to(&self, earlier: &Self) -> bool {
        self.start_ns.saturating_sub(earlier.start_ns) < MAX_AGE_NS
            && self.heap_bytes.abs_diff(earlier.heap_bytes) < MAX_MOVE_BYTES
            && self.rss_bytes.abs_diff(earlier.rss_bytes) < MAX_MOVE_BYTES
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
    /// Adds the report up here and returns `true`, unless it has to be [passed on](Self::pass_on).
    #[inline]
    pub(crate) fn absorbs(&mut self, report: &Report) -> bool {
        let Some(index) = self.batch_of(report) else { return false };
        let batch = &mut self.batches[index];
        let absorbs = batch.passed_on >= REPORTS_UNTIL_HOT
            && report.devices.is_empty()
            && Mark::of(report).is_close_to(&batch.last_passed_on);
        if absorbs {
            batch.totals.add(report);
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

    /// The map's order shows in no figure: only the overflow row gets more than one batch, and it
    /// keeps nothing but sums and maxima.
    fn merge_into(&self, tree: &mut Tree) {
        for (path, &index) in &self.by_path {
            tree.merge(path, &self.batches[index].totals);
        }
    }
}
