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

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

pub(crate) use self::account::{Chain, Tally};
pub use self::allocator::Allocator;
pub(crate) use self::counters::Unmetered;
pub(crate) use self::ledger::{Live, Roaming, enclosing, join, leave, open};
use super::peaks::{Watch, Watermark};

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

/// The process's heap over one scope.
#[derive(Debug)]
pub(crate) struct ProcessWindow {
    pub(crate) entry_bytes: u64,
    watch: Arc<Watch<'static>>,
}

impl ProcessWindow {
    #[inline]
    pub(crate) fn open(_: &Unmetered) -> Option<Self> {
        thread_local! {
            /// Scopes share a watch while it is fresh, so that most touch no shared cache line.
            static LATEST: RefCell<Option<Arc<Watch<'static>>>> = const { RefCell::new(None) };
        }
        if !is_installed() {
            return None;
        }
        let watch = LATEST.try_with(|latest| match &mut *latest.borrow_mut() {
            Some(watch) if watch.is_fresh() => Arc::clone(watch),
            stale => Arc::clone(stale.insert(Arc::new(PROCESS.0.watch()))),
        });
        let watch = watch.unwrap_or_else(|_| Arc::new(PROCESS.0.watch()));
        Some(Self { entry_bytes: process_bytes()?, watch })
    }

    /// The heap now, and the highest since the window opened.
    #[inline]
    pub(crate) fn current_and_peak(&self) -> (u64, u64) {
        let current = process_bytes().unwrap_or(self.entry_bytes);
        (current, self.watch.highest().max(self.entry_bytes).max(current))
    }
}
