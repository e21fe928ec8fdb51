//! Lets any number of overlapping scopes share one resettable high-water mark.
//!
//! Resetting the mark at entry and reading it at exit would let an inner or concurrent scope erase
//! another's peak. So each reset ends an *epoch* and files the mark under it. A scope remembers the
//! epoch it began in, and its peak is the highest mark since.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::SeqCst;

use crate::base::sync::{AtomicI64, AtomicU64, Lock};

/// The marks of ended epochs that some open scope still needs.
#[derive(Debug, Default)]
pub struct Epochs {
    current: u64,
    /// How many scopes began in the current epoch and are still open.
    holders: usize,
    /// Marks fall as epochs rise: a mark takes the place of the lower ones before it, since every
    /// scope that saw those saw it too. Each has a holder, so there are no more than open scopes.
    ended: BTreeMap<u64, Ended>,
}

#[derive(Debug)]
struct Ended {
    mark: u64,
    holders: usize,
}

impl Epochs {
    pub(crate) const fn new() -> Self {
        Self { current: 0, holders: 0, ended: BTreeMap::new() }
    }

    /// Ends the current epoch. Call it with the mark that a reset is about to erase.
    pub fn end(&mut self, mark: u64) {
        let mut holders = std::mem::take(&mut self.holders);
        while let Some(lower) = self.ended.last_entry().filter(|last| last.get().mark <= mark) {
            holders += lower.remove().holders;
        }
        if holders > 0 {
            self.ended.insert(self.current, Ended { mark, holders });
        }
        self.current += 1;
    }

    /// Begins a scope, which must [`release`](Self::release) the epoch that it is given.
    pub fn hold(&mut self) -> u64 {
        self.holders += 1;
        self.current
    }

    /// The highest mark of the epochs that have ended since `epoch` began.
    pub fn highest_since(&self, epoch: u64) -> u64 {
        self.ended.range(epoch..).next().map_or(0, |(_, ended)| ended.mark)
    }

    /// Ends a scope that began in `epoch`.
    pub fn release(&mut self, epoch: u64) {
        match self.ended.range_mut(epoch..).next() {
            Some((_, ended)) if ended.holders > 1 => ended.holders -= 1,
            Some((&last_held, _)) => drop(self.ended.remove(&last_held)),
            // A forked child may have had to start again from no holders.
            None => self.holders = self.holders.saturating_sub(1),
        }
    }
}

/// A level and its high-water mark, which any thread moves without a lock.
#[derive(Debug, Default)]
pub(crate) struct Watermark {
    level: AtomicI64,
    mark: AtomicI64,
    /// A copy of the current epoch, so that most scopes never take the lock.
    epoch: AtomicU64,
    epochs: Lock<Epochs>,
}

impl Watermark {
    #[cfg(not(memtrace_loom))]
    pub(crate) const fn new() -> Self {
        Self {
            level: AtomicI64::new(0),
            mark: AtomicI64::new(0),
            epoch: AtomicU64::new(0),
            epochs: Lock::new(Epochs::new()),
        }
    }

    #[inline]
    pub(crate) fn level(&self) -> i64 {
        self.level.load(SeqCst)
    }

    #[inline]
    fn mark(&self) -> u64 {
        self.mark.load(SeqCst).max(0) as u64
    }

    #[inline]
    pub(crate) fn add(&self, bytes: i64) {
        let level = self.level.fetch_add(bytes, SeqCst) + bytes;
        if bytes > 0 {
            self.mark.fetch_max(level, SeqCst);
        }
    }

    /// Starts watching for the highest level from now on.
    pub(crate) fn watch(&self) -> Watch<'_> {
        let mut epochs = self.epochs.lock();
        let level = self.level();
        if self.mark.load(SeqCst) > level {
            // The epoch moves first: whoever sees the lowered mark must see that it has.
            self.epoch.fetch_add(1, SeqCst);
            epochs.end(self.mark.swap(level, SeqCst).max(0) as u64);
            // A rise since `level` was read went to the old mark, and may still be standing.
            self.mark.fetch_max(self.level.fetch_add(0, SeqCst), SeqCst);
        }
        Watch { watermark: self, held: epochs.hold(), epoch: self.epoch.load(SeqCst) }
    }
}

/// Sees the highest level since it was made.
#[derive(Debug)]
pub(crate) struct Watch<'a> {
    watermark: &'a Watermark,
    held: u64,
    epoch: u64,
}

impl Watch<'_> {
    /// Whether it has seen nothing above the present level, and so can serve a new scope as well.
    #[inline]
    pub(crate) fn is_fresh(&self) -> bool {
        let Watermark { mark, epoch, .. } = self.watermark;
        mark.load(SeqCst) <= self.watermark.level() && epoch.load(SeqCst) == self.epoch
    }

    #[inline]
    pub(crate) fn highest(&self) -> u64 {
        let unless_reset = self.watermark.mark();
        if self.watermark.epoch.load(SeqCst) == self.epoch {
            unless_reset
        } else {
            self.highest_across_resets()
        }
    }

    #[inline(never)]
    fn highest_across_resets(&self) -> u64 {
        let epochs = self.watermark.epochs.lock();
        epochs.highest_since(self.held).max(self.watermark.mark())
    }
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        self.watermark.epochs.lock().release(self.held);
    }
}

#[cfg(all(test, not(memtrace_loom)))]
mod tests {
    use super::Watermark;

    #[test]
    fn a_slowly_draining_level_keeps_no_more_marks_than_open_scopes() {
        let watermark = Watermark::new();
        watermark.add(1_000_000);
        let outer = watermark.watch();
        for left in (990_000..1_000_000).rev() {
            let inner = watermark.watch();
            watermark.add(-1);
            assert_eq!(inner.highest(), left + 1);
        }
        assert_eq!(outer.highest(), 1_000_000);
        assert_eq!(watermark.epochs.lock().ended.len(), 1);
    }
}
