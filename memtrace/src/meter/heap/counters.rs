//! The calling thread's counters: all that a small block touches.

use std::cell::Cell;
use std::marker::PhantomData;
use std::sync::atomic::Ordering;

use super::account::Tally;
use super::{INSTALLED, PROCESS, ledger};

/// How far a thread's small blocks may move its heap before the process total hears of it.
const BATCH_BYTES: i64 = 64 << 10;

struct Counters {
    /// Net bytes that the process total has yet to hear of.
    unflushed: Cell<i64>,
    /// The highest `unflushed` since the program last had the thread back from memtrace.
    high: Cell<i64>,
    /// Allocations since then.
    allocs: Cell<u64>,
    /// How far `unflushed` may stray. It is 0, so that every block takes the slow path, until the
    /// thread has a hook to flush it at exit, and again once that hook has run.
    slack: Cell<i64>,
    /// `unflushed` when the program last had the thread back.
    base: Cell<i64>,
    /// What the program did before that, and the ledger has not been told.
    pending: Cell<Tally>,
    in_memtrace: Cell<bool>,
}

thread_local! {
    // Constant and without a destructor, so that it is there for a thread's first and last block.
    static COUNTERS: Counters = const {
        Counters {
            unflushed: Cell::new(0),
            high: Cell::new(0),
            allocs: Cell::new(0),
            slack: Cell::new(0),
            base: Cell::new(0),
            pending: Cell::new(Tally::ZERO),
            in_memtrace: Cell::new(false),
        }
    };
    static FLUSH_AT_EXIT: FlushAtExit = const { FlushAtExit };
}

struct FlushAtExit;

impl Drop for FlushAtExit {
    fn drop(&mut self) {
        COUNTERS.with(|counters| counters.slack.set(0));
        batch_is_full();
    }
}

#[inline]
pub(super) fn small_allocated(bytes: usize) {
    COUNTERS.with(|counters| {
        let unflushed = counters.unflushed.get() + bytes as i64;
        counters.unflushed.set(unflushed);
        counters.allocs.set(counters.allocs.get() + 1);
        if unflushed > counters.high.get() {
            counters.high.set(unflushed);
            if unflushed > counters.slack.get() {
                batch_is_full();
            }
        }
    });
}

#[inline]
pub(super) fn small_freed(bytes: usize) {
    COUNTERS.with(|counters| {
        let unflushed = counters.unflushed.get() - bytes as i64;
        counters.unflushed.set(unflushed);
        if unflushed + counters.slack.get() < 0 {
            batch_is_full();
        }
    });
}

#[cold]
#[inline(never)]
fn batch_is_full() {
    let unmetered = Unmetered::begin();
    flush(0);
    if let Some(unmetered) = unmetered {
        ledger::settle(&unmetered);
    }
}

/// Tells the process total of this thread's small blocks, and of `large_bytes` more. The thread
/// must be in memtrace, so that the program's tally has been set aside.
pub(super) fn flush(large_bytes: i64) {
    COUNTERS.with(|counters| {
        counters.high.set(0);
        PROCESS.0.add(counters.unflushed.take() + large_bytes);
        if counters.slack.get() == 0 {
            INSTALLED.store(true, Ordering::Relaxed);
            // Set first, since the standard library may allocate to register the hook.
            counters.slack.set(BATCH_BYTES);
            if FLUSH_AT_EXIT.try_with(|_| ()).is_err() {
                counters.slack.set(0);
            }
        }
    });
}

#[inline]
pub(super) fn unflushed() -> i64 {
    COUNTERS.with(|counters| counters.unflushed.get())
}

/// Proof that the thread is running memtrace, or a subscriber on its behalf.
///
/// Meanwhile blocks count toward the process and toward no scope, and scopes do not open. That is
/// what stops a scope in a subscriber, a probe or an allocator from recursing.
#[derive(Debug)]
pub(crate) struct Unmetered(PhantomData<*const ()>);

impl Unmetered {
    /// `None` if the thread is in memtrace already.
    #[inline]
    pub(crate) fn begin() -> Option<Self> {
        COUNTERS.with(|counters| {
            if counters.in_memtrace.replace(true) {
                return None;
            }
            let (base, allocs) = (counters.base.get(), counters.allocs.get());
            let net = counters.unflushed.get() - base;
            if allocs > 0 || net != 0 {
                let since = Tally { net, peak: counters.high.get() - base, allocs };
                counters.pending.set(counters.pending.get().then(since));
            }
            Some(Self(PhantomData))
        })
    }

    /// Swaps what the program has done since the ledger last heard.
    #[inline]
    #[expect(clippy::unused_self, reason = "only its holder has an up-to-date tally")]
    pub(super) fn replace_pending(&self, tally: Tally) -> Tally {
        COUNTERS.with(|counters| counters.pending.replace(tally))
    }
}

impl Drop for Unmetered {
    #[inline]
    fn drop(&mut self) {
        COUNTERS.with(|counters| {
            counters.base.set(counters.unflushed.get());
            counters.high.set(counters.unflushed.get());
            counters.allocs.set(0);
            counters.in_memtrace.set(false);
        });
    }
}
