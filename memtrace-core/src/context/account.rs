//! How other threads count toward a call.
//!
//! A call's figures are on the stack of the thread that runs it, its *home*, which adds to them
//! without any synchronization. Other threads post their part to the call's account, and the home
//! thread collects that before it next counts anything large. So the two keep their order, which
//! is what a peak depends on.

use std::sync::atomic::Ordering::Relaxed;

use super::tally::{Tallies, Tally};
use crate::base::sync::{AtomicBool, AtomicU64, Lock};

/// Tells one thread's stack from another's. It is never 0, which stands for none.
pub(crate) type StackId = u64;

/// Fewer sampled frees than this say too little, and would spoil a figure that is nearly exact.
const MIN_SAMPLES: u64 = 4;
const MIN_SAMPLED_BYTES: u64 = 128 << 10;

/// The orderings are relaxed: the program's own joins and channels order a worker's posts before
/// the call's end, and a post that races with the end may fall on either side.
#[derive(Debug, Default)]
pub(crate) struct Account {
    /// What other threads did since the home thread last collected.
    posted: Lock<Tallies>,
    /// None while the call is a future that nothing is polling.
    home: AtomicU64,
    closed: AtomicBool,
    /// How many sampled small blocks other threads have freed, and the bytes not yet posted.
    sampled_frees: Lock<(u64, u64)>,
    is_estimated: AtomicBool,
}

impl Account {
    /// Adds another thread's part, and gives the home that has to be told of it.
    pub(crate) fn post(&self, tallies: Tallies) -> StackId {
        self.posted.lock().append(tallies);
        // After the lock: a thread that moves in meanwhile is either seen here or collects this.
        self.home()
    }

    /// Notes that another thread has freed a sampled block, and gives what is to be posted for it.
    pub(crate) fn weigh_sampled_free(&self, bytes: u64) -> Option<Tallies> {
        let (count, unposted) = &mut *self.sampled_frees.lock();
        (*count, *unposted) = (*count + 1, *unposted + bytes);
        (self.is_estimated() || (*count >= MIN_SAMPLES && *unposted >= MIN_SAMPLED_BYTES)).then(
            || {
                self.is_estimated.store(true, Relaxed);
                Tallies::of_heap(Tally::free(std::mem::take(unposted)))
            },
        )
    }

    /// Whether a sample is part of the call's figures for the heap.
    pub(crate) fn is_estimated(&self) -> bool {
        self.is_estimated.load(Relaxed)
    }

    pub(crate) fn collect(&self) -> Tallies {
        std::mem::take(&mut self.posted.lock())
    }

    #[inline]
    pub(crate) fn home(&self) -> StackId {
        self.home.load(Relaxed)
    }

    #[inline]
    pub(crate) fn set_home(&self, home: StackId) {
        self.home.store(home, Relaxed);
    }

    /// Ends the call, and gives what had not been collected.
    pub fn close(&self) -> Tallies {
        self.closed.store(true, Relaxed);
        self.collect()
    }

    #[inline]
    pub(crate) fn is_open(&self) -> bool {
        !self.closed.load(Relaxed)
    }
}
