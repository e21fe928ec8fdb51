//! What one holder has of one resource, in a form that a `fast` scope can read without a lock.

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

use crossbeam_utils::CachePadded;

use crate::base::thread;
use crate::model::held::{Held, LARGE_BYTES};

/// On any further device, leaks are judged from the process's total.
pub(super) const MAX_DEVICES: usize = 16;
const STRIPES: usize = 4;

#[derive(Debug, Default)]
pub(crate) struct Stock {
    large_bytes: AtomicI64,
    blocks: AtomicI64,
    small_bytes: AtomicI64,
}

impl Stock {
    pub(super) const fn new() -> Self {
        Self {
            large_bytes: AtomicI64::new(0),
            blocks: AtomicI64::new(0),
            small_bytes: AtomicI64::new(0),
        }
    }

    /// Counts one block in, or out if `bytes` is negative.
    #[inline]
    pub(super) fn add_block(&self, bytes: i64) {
        if bytes.unsigned_abs() < LARGE_BYTES {
            return self.add_small_bytes(bytes);
        }
        self.large_bytes.fetch_add(bytes, Relaxed);
        self.blocks.fetch_add(bytes.signum(), Relaxed);
    }

    #[inline]
    pub(crate) fn add_small_bytes(&self, bytes: i64) {
        self.small_bytes.fetch_add(bytes, Relaxed);
    }

    #[inline]
    pub(super) fn read(&self) -> Held {
        sum([self])
    }
}

/// A stock for each device. Threads that allocate in the same path write to different stripes,
/// since sharing a counter would cost them more than all the rest of hearing a block.
#[derive(Debug)]
pub(super) struct DeviceStocks(Box<[CachePadded<[Stock; MAX_DEVICES]>; STRIPES]>);

impl DeviceStocks {
    /// `None` if memory has run out.
    pub(super) fn try_new() -> Option<Self> {
        let mut stripes = Vec::new();
        stripes.try_reserve_exact(STRIPES).ok()?;
        stripes.resize_with(STRIPES, CachePadded::default);
        stripes.try_into().ok().map(Self)
    }

    #[inline]
    pub(super) fn add_block(&self, ordinal: usize, bytes: i64) {
        self.0[thread::slot() % STRIPES].get(ordinal).inspect(|stock| stock.add_block(bytes));
    }

    pub(super) fn read_all(&self) -> impl Iterator<Item = Held> {
        (0..MAX_DEVICES).map(|ordinal| self.read(ordinal))
    }

    /// `ordinal` is below [`MAX_DEVICES`].
    pub(super) fn read(&self, ordinal: usize) -> Held {
        sum(self.0.each_ref().map(|stripe| &stripe[ordinal]))
    }
}

/// A part may be negative, where its thread has freed another's blocks.
#[inline]
fn sum<const N: usize>(parts: [&Stock; N]) -> Held {
    let total = |figure: fn(&Stock) -> &AtomicI64| {
        parts.iter().map(|part| figure(part).load(Relaxed)).sum::<i64>().max(0) as u64
    };
    Held {
        large_bytes: total(|part| &part.large_bytes),
        blocks: total(|part| &part.blocks),
        small_bytes: total(|part| &part.small_bytes),
    }
}
