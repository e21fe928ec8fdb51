//! One thread's share of the counting.
//!
//! A live summary's tree is behind one lock, which costs a microsecond a call once two threads
//! contend for it. So a shard adds up a hot scope's reports, and passes one on only when the tree's
//! floors have something to learn from it. A recording goes through shards too, and every choice here
//! depends on the reports alone, so that the two agree.

use std::borrow::Cow;

use memtrace_format::report::Report;
use rustc_hash::FxHashMap;

use super::levels::Levels;
use super::totals::Totals;
use super::tree::Tree;

/// How many there are for all threads.
pub const SHARDS: usize = 32;
/// A scope's first reports are all passed on, so that a short run loses no sample.
const REPORTS_UNTIL_HOT: u32 = 256;
/// Between a model's layers the tree falls out of the cache, so each look at it takes microseconds.
const MAX_AGE_NS: u64 = 10_000_000;
const MAX_MOVE_BYTES: u64 = 1 << 20;

/// Which of the [`SHARDS`] a report belongs to.
#[inline]
pub fn shard_of(report: &Report) -> usize {
    (report.thread % SHARDS as u64) as usize
}

/// The reports of some threads that have not been passed on.
#[derive(Debug, Default)]
pub struct Shard {
    pub(super) levels: Levels,
    pub(super) batches: Vec<Batch>,
    /// By the address and length of an interned path, which spares a look at its text.
    by_address: FxHashMap<(usize, usize), usize>,
    by_row: FxHashMap<usize, usize>,
}

/// Those of one row.
#[derive(Debug, Default)]
pub(super) struct Batch {
    pub(super) row: usize,
    pub(super) totals: Totals,
    passed_on: u32,
    /// Of the last report that was.
    start_ns: u64,
    rss_bytes: u64,
}

impl Batch {
    #[inline]
    fn absorbs(&mut self, report: &Report) -> bool {
        let is_no_news = |rss: u64| {
            self.passed_on >= REPORTS_UNTIL_HOT
                && report.start_ns.saturating_sub(self.start_ns) < MAX_AGE_NS
                && rss.abs_diff(self.rss_bytes) < MAX_MOVE_BYTES
        };
        let absorbs = report.devices.is_empty() && report.rss_bytes.is_none_or(is_no_news);
        if absorbs {
            self.totals.add(report);
        }
        absorbs
    }
}

#[inline]
fn address_of(report: &Report) -> Option<(usize, usize)> {
    match report.path {
        Cow::Borrowed(path) => Some((path.as_ptr().addr(), path.len())),
        Cow::Owned(_) => None,
    }
}

impl Shard {
    /// Adds the report up here and returns `true`, unless it has to be [passed on](Self::pass_on).
    #[inline]
    pub fn absorbs(&mut self, report: &Report) -> bool {
        self.levels.add(report);
        let batch = address_of(report).and_then(|address| self.by_address.get(&address));
        batch.is_some_and(|&index| self.batches[index].absorbs(report))
    }

    /// Counts a report that [`absorbs`](Self::absorbs) has turned down.
    #[inline(never)]
    pub fn pass_on(&mut self, report: &Report, tree: &mut Tree) {
        let known = address_of(report).and_then(|address| self.by_address.get(&address).copied());
        let index = known.unwrap_or_else(|| {
            let row = tree.row_for(report);
            let index = *self.by_row.entry(row).or_insert_with(|| {
                self.batches.push(Batch { row, ..Batch::default() });
                self.batches.len() - 1
            });
            self.by_address.extend(address_of(report).map(|address| (address, index)));
            index
        });
        let batch = &mut self.batches[index];
        if !batch.absorbs(report) {
            tree.add(batch.row, &batch.totals, report);
            batch.totals.clear();
            batch.passed_on = batch.passed_on.saturating_add(1);
            (batch.start_ns, batch.rss_bytes) = (report.start_ns, report.rss_bytes.unwrap_or(0));
        }
    }
}
