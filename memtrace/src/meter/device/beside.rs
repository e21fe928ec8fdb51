//! Notices memory beside the pool, such as `cuMemAlloc`'s, another pool's or a graph's.
//!
//! Without the listener the pool's mark is the only peak that there is, and it misses all of those.
//! The card shows them, but mixed with the context's own memory and, without NVML, with other
//! processes'. So what the card holds beyond the pool is never reported as the program's: it only
//! turns the pool's peak into a lower bound.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use super::card::CardUse;

/// A context took 520 to 528 MiB on an H100 and an H200.
const MOST_FOR_A_CONTEXT: u64 = 640 << 20;
/// A context grows a little as it loads kernels.
const MOST_FOR_KERNELS: u64 = 16 << 20;

pub(super) struct BesideThePool {
    /// The least that has been seen beside it, in this process's share and on the whole card.
    least_of_ours: AtomicU64,
    least_of_all: AtomicU64,
    was_seen: AtomicBool,
}

impl BesideThePool {
    pub(super) fn new() -> Self {
        Self {
            least_of_ours: AtomicU64::new(u64::MAX),
            least_of_all: AtomicU64::new(u64::MAX),
            was_seen: AtomicBool::new(false),
        }
    }

    /// Takes a reading of the card, and what the pool had reserved at that moment.
    pub(super) fn note(&self, card: CardUse, reserved: u64) {
        let (used, least) = match card.by_this_process {
            Some(ours) => (ours, &self.least_of_ours),
            None => (card.by_all, &self.least_of_all),
        };
        let beside = used.saturating_sub(reserved);
        let rise = beside.saturating_sub(least.fetch_min(beside, Relaxed));
        if beside > MOST_FOR_A_CONTEXT || rise > MOST_FOR_KERNELS {
            self.note_some();
        }
    }

    /// For memory that is known of without the card.
    pub(super) fn note_some(&self) {
        self.was_seen.store(true, Relaxed);
    }

    /// It stays true: a program that has had such memory may have it again between two readings.
    pub(super) fn was_seen(&self) -> bool {
        self.was_seen.load(Relaxed)
    }
}
