//! Small, stable numbers for threads.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::LocalKey;

/// This thread's number: from 1, in the order that threads ask.
#[inline]
pub fn number() -> u64 {
    static NUMBERED: AtomicU64 = AtomicU64::new(0);
    thread_local!(static NUMBER: Cell<u64> = const { Cell::new(0) });
    assigned(&NUMBER, &NUMBERED)
}

/// Like [`number`], but counted apart, so that a thread that only allocates uses up none of those.
/// It spreads threads over shards.
#[inline]
pub fn slot() -> usize {
    static TAKEN: AtomicU64 = AtomicU64::new(0);
    thread_local!(static SLOT: Cell<u64> = const { Cell::new(0) });
    assigned(&SLOT, &TAKEN) as usize
}

#[inline]
fn assigned(own: &'static LocalKey<Cell<u64>>, last: &AtomicU64) -> u64 {
    if own.get() == 0 {
        own.set(last.fetch_add(1, Ordering::Relaxed) + 1);
    }
    own.get()
}

/// `LocalKey::with` for a constant without a destructor, which is always there. The standard
/// library's is not inlined across codegen units, and then costs three calls.
#[inline(always)]
#[expect(clippy::inline_always, reason = "that is its purpose")]
pub fn local<T, R>(key: &'static LocalKey<T>, work: impl FnOnce(&T) -> R) -> R {
    key.try_with(work).unwrap_or_else(|_| unreachable!("it has no destructor"))
}
