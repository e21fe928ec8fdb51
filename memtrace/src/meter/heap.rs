//! The host heap, in two views: a scope's own, and the whole process's.
//!
//! - [`allocator`] sees every block. A small one touches only the thread's [`counters`].
//! - Those are batched into the process total, and handed to the thread's [`ledger`] of open scopes
//!   whenever memtrace runs.
//! - A scope gets an [`account`] that other threads can reach only once it needs one: for a large
//!   block, a handle or a future.
//! - [`owners`] remembers which accounts each large block was charged to.

mod account;
mod allocator;
mod counters;
mod ledger;
mod owners;

use std::sync::atomic::{AtomicBool, Ordering};

pub(crate) use self::account::Chain;
pub use self::allocator::Allocator;
pub(crate) use self::counters::Unmetered;
pub(crate) use self::ledger::{Live, Roaming, close, enclosing, join, leave, open};
use crate::context::epochs::{Watch, Watermark};

/// Blocks of this size and above remember their owner.
const LARGE_BYTES: usize = 32 << 10;

/// The heap of all threads, less what each has yet to flush.
static PROCESS: Aligned<Watermark> = Aligned(Watermark::new());
static INSTALLED: AtomicBool = AtomicBool::new(false);

/// Keeps what every thread writes off the cache lines of what every scope reads.
#[repr(align(128))]
struct Aligned<T>(T);

/// Whether an [`Allocator`] is at work. Without one there are no heap figures.
#[inline]
pub(crate) fn is_installed() -> bool {
    INSTALLED.load(Ordering::Relaxed)
}

/// The heap of all threads.
#[inline]
pub(crate) fn process_bytes() -> Option<u64> {
    is_installed().then(|| (PROCESS.0.level() + counters::unflushed()).max(0) as u64)
}

/// Runs memtrace's own `work` for a caller, who is charged only for the result. Scopes do not open
/// meanwhile, so one in the program's allocator cannot come back for a lock that `work` holds.
pub(crate) fn on_behalf<T: Clone>(work: impl FnOnce() -> T) -> T {
    let unmetered = Unmetered::begin();
    let result = work();
    drop(unmetered);
    hand_over(result)
}

/// Copies what memtrace allocated for the program, so that the program's scopes count the
/// allocation as well as the free that is to come.
pub(crate) fn hand_over<T: Clone>(value: T) -> T {
    let copy = value.clone();
    let _unmetered = Unmetered::begin();
    drop(value);
    copy
}

/// The process's heap over one scope, and then over another.
#[derive(Debug, Default)]
pub(crate) struct ProcessWindow(Option<Watch<'static>>);

impl ProcessWindow {
    /// Starts watching, and gives the heap now.
    #[inline]
    pub(crate) fn open(&mut self, _: &Unmetered) -> Option<u64> {
        // The last scope's watch serves while it is fresh, so most scopes write nothing shared.
        if is_installed() && !self.0.as_ref().is_some_and(Watch::is_fresh) {
            self.0 = Some(PROCESS.0.watch());
        }
        process_bytes()
    }

    /// The heap now, and the highest since it was `entry_bytes`.
    #[inline]
    pub(crate) fn close(&self, entry_bytes: u64) -> Option<(u64, u64)> {
        let current = process_bytes()?;
        Some((current, self.0.as_ref()?.highest().max(entry_bytes).max(current)))
    }
}
