//! The calling thread's counters: all that a small block on the heap touches.
//!
//! One running sum serves two readers. The process total hears of it in batches, and the thread's
//! stack takes the program's part as a tally whenever memtrace runs.

use std::cell::Cell;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

use super::tally::Tally;
use crate::base::local::local;

struct Counters {
    /// Net bytes that the process total has yet to hear of.
    unflushed: Cell<i64>,
    /// `unflushed` when the stack last took a tally.
    base: Cell<i64>,
    /// The highest `unflushed` since then.
    high: Cell<i64>,
    /// The program's allocations since then.
    allocs: Cell<u64>,
    /// How far `unflushed` may stray from 0 before it is due to be flushed.
    slack: Cell<i64>,
    /// Net bytes of C and C++ that [`NATIVE`] has yet to hear of.
    native: Cell<i64>,
}

/// The part of the heap that came through `malloc` and not through Rust's allocator.
static NATIVE: AtomicI64 = AtomicI64::new(0);

thread_local! {
    // Constant and without a destructor, so that it is there for a thread's first and last block.
    static COUNTERS: Counters = const {
        Counters {
            unflushed: Cell::new(0),
            base: Cell::new(0),
            high: Cell::new(0),
            allocs: Cell::new(0),
            slack: Cell::new(0),
            native: Cell::new(0),
        }
    };
}

impl Counters {
    /// Moves the sum without touching the program's tally.
    #[inline]
    fn shift(&self, bytes: i64) {
        for figure in [&self.unflushed, &self.base, &self.high] {
            figure.set(figure.get() + bytes);
        }
    }
}

/// Counts a block of the program's, and says whether a flush is due.
#[inline]
#[must_use]
pub(crate) fn allocated(bytes: usize) -> bool {
    local(&COUNTERS, |counters| {
        let unflushed = counters.unflushed.get() + bytes as i64;
        counters.unflushed.set(unflushed);
        counters.allocs.set(counters.allocs.get() + 1);
        counters.high.set(counters.high.get().max(unflushed));
        unflushed > counters.slack.get()
    })
}

/// Counts a free by the program, and says whether a flush is due.
#[inline]
#[must_use]
pub(crate) fn freed(bytes: usize) -> bool {
    local(&COUNTERS, |counters| {
        let unflushed = counters.unflushed.get() - bytes as i64;
        counters.unflushed.set(unflushed);
        unflushed + counters.slack.get() < 0
    })
}

/// Counts a subscriber's change toward the process alone, and says whether a flush is due.
#[inline]
#[must_use]
pub(crate) fn moved_outside_scopes(bytes: i64) -> bool {
    local(&COUNTERS, |counters| {
        counters.shift(bytes);
        counters.unflushed.get().abs() > counters.slack.get()
    })
}

#[inline]
pub(crate) fn unflushed() -> i64 {
    local(&COUNTERS, |counters| counters.unflushed.get())
}

/// Takes what the process total has yet to hear of.
#[inline]
pub(crate) fn take_unflushed() -> i64 {
    local(&COUNTERS, |counters| {
        let unflushed = counters.unflushed.get();
        counters.shift(-unflushed);
        unflushed
    })
}

/// Notes that a change which is being counted is of C or C++.
#[inline]
#[cfg(all(target_os = "linux", target_env = "gnu", not(target_feature = "crt-static")))]
pub(crate) fn add_native(bytes: i64) {
    local(&COUNTERS, |counters| counters.native.set(counters.native.get() + bytes));
}

#[inline]
pub(crate) fn flush_native() {
    match local(&COUNTERS, |counters| counters.native.take()) {
        0 => {}
        bytes => _ = NATIVE.fetch_add(bytes, Relaxed),
    }
}

/// What C and C++ have of the heap, less what threads have yet to flush.
#[inline]
pub fn native_bytes() -> u64 {
    NATIVE.load(Relaxed).max(0) as u64
}

/// With the first slack of 0, every block is due at once.
#[inline]
pub(crate) fn slack() -> i64 {
    local(&COUNTERS, |counters| counters.slack.get())
}

pub(crate) fn set_slack(bytes: i64) {
    local(&COUNTERS, |counters| counters.slack.set(bytes));
}

/// Whether the program has allocated or freed since [`take_tally`].
#[inline]
pub(super) fn has_tally() -> bool {
    local(&COUNTERS, |it| it.allocs.get() > 0 || it.unflushed.get() != it.base.get())
}

/// What the program's small blocks have come to since the last call.
#[inline]
pub(super) fn take_tally() -> Tally {
    local(&COUNTERS, |counters| {
        let now = counters.unflushed.get();
        let (base, high) = (counters.base.replace(now), counters.high.replace(now));
        Tally { net: now - base, peak: high - base, allocs: counters.allocs.take() }
    })
}
