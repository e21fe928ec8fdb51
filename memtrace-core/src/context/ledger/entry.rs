//! What a ledger is told.

use std::ops::AddAssign;

use memtrace_format::history::Size;
use memtrace_format::series::Moment;

use crate::base::clock;
use crate::context::path::Holder;

/// A change in what a holder has, or all of them together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Change {
    /// In blocks that are known one by one. Only these move the level.
    pub exact: i64,
    /// In small blocks, judged by a sample. Their true sum is among the bytes outside scopes.
    pub estimated: i64,
}

impl Change {
    pub(super) const NONE: Self = Self { exact: 0, estimated: 0 };

    #[inline]
    pub(crate) fn exact(bytes: i64) -> Self {
        Self { exact: bytes, ..Self::NONE }
    }

    #[inline]
    pub(crate) fn estimated(bytes: i64) -> Self {
        Self { estimated: bytes, ..Self::NONE }
    }
}

impl AddAssign for Change {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.exact += other.exact;
        self.estimated += other.estimated;
    }
}

/// What happened during one tick to a holder's blocks from one tick.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Entry {
    pub(crate) holder: &'static Holder,
    pub(crate) change: Change,
    pub(crate) blocks: i64,
    /// `None` for bytes that have no age.
    pub(crate) size: Option<Size>,
    pub(crate) birth: u64,
    pub(crate) now: Moment,
}

impl Entry {
    /// Whether `other` can be added to it.
    #[inline]
    pub(super) fn is_like(&self, other: &Self) -> bool {
        std::ptr::eq(self.holder, other.holder)
            && (self.birth, self.now.tick, self.size) == (other.birth, other.now.tick, other.size)
    }

    #[inline]
    pub(super) fn add(&mut self, other: &Self) {
        self.change += other.change;
        self.blocks += other.blocks;
    }

    /// With the time, if it has an age. Entries that are added to it need none.
    #[inline]
    pub(super) fn timed(mut self) -> Self {
        if self.size.is_some() {
            self.now.at_ns = clock::now_ns_in_allocator();
        }
        self
    }
}
