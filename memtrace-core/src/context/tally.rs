//! What a stretch of allocations and frees came to.

/// One resource over one stretch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub net: i64,
    /// The highest that `net` stood, from its start at 0.
    pub peak: i64,
    pub allocs: u64,
}

impl Tally {
    pub(crate) const ZERO: Self = Self { net: 0, peak: 0, allocs: 0 };

    #[inline]
    pub(crate) fn allocation(bytes: u64) -> Self {
        Self { net: bytes as i64, peak: bytes as i64, allocs: 1 }
    }

    #[inline]
    pub(crate) fn free(bytes: u64) -> Self {
        Self { net: -(bytes as i64), ..Self::ZERO }
    }

    /// This stretch followed by `later`.
    #[inline]
    pub(crate) fn then(self, later: Self) -> Self {
        Self {
            net: self.net + later.net,
            peak: self.peak.max(self.net + later.peak),
            allocs: self.allocs + later.allocs,
        }
    }
}

/// Every resource that a call has figures of its own for, over one stretch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tallies {
    /// The heap.
    pub heap: Tally,
    /// All devices together.
    pub vram: Tally,
}

impl Tallies {
    pub(crate) const ZERO: Self = Self { heap: Tally::ZERO, vram: Tally::ZERO };

    #[inline]
    pub(crate) fn of_heap(heap: Tally) -> Self {
        Self { heap, ..Self::ZERO }
    }

    #[inline]
    pub(crate) fn of_vram(vram: Tally) -> Self {
        Self { vram, ..Self::ZERO }
    }

    /// This stretch followed by `later`.
    #[inline]
    pub(crate) fn then(self, later: Self) -> Self {
        Self { heap: self.heap.then(later.heap), vram: self.vram.then(later.vram) }
    }

    /// Extends this stretch by `later`.
    #[inline]
    pub(crate) fn append(&mut self, later: Self) {
        *self = self.then(later);
    }
}
