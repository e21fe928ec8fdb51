//! Small, stable numbers for threads.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering};

/// This thread's number: from 1, in the order that threads ask.
#[inline]
pub(crate) fn number() -> u64 {
    static NUMBERED: AtomicU64 = AtomicU64::new(0);
    thread_local!(static NUMBER: Cell<u64> = const { Cell::new(0) });

    if NUMBER.get() == 0 {
        NUMBER.set(NUMBERED.fetch_add(1, Ordering::Relaxed) + 1);
    }
    NUMBER.get()
}
