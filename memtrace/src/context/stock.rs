//! What one holder has of one resource, in a form that a `fast` scope can read without a lock.

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

use crate::model::held::{Held, LARGE_BYTES};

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
        let read = |figure: &AtomicI64| figure.load(Relaxed).max(0) as u64;
        Held {
            large_bytes: read(&self.large_bytes),
            blocks: read(&self.blocks),
            small_bytes: read(&self.small_bytes),
        }
    }
}
