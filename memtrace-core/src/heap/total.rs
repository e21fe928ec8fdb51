//! The heap of all threads.

use std::cell::Cell;
use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};

use crossbeam_utils::CachePadded;

use crate::base::guard::{Bookkeeping, Unmetered};
use crate::base::thread;
use crate::context::epochs::{Watch, Watermark};
use crate::context::ledger::HEAP;
use crate::context::path::OUTSIDE;
use crate::context::{self, counters};

/// How far a thread's small blocks may move its heap before the total hears of it.
const BATCH_BYTES: RangeInclusive<i64> = 1 << 10..=64 << 10;
/// All threads' batches share this much, or a part in [`SHARE`] of the heap if that is more.
const ALL_BATCHES_BYTES: i64 = 2 << 20;
const SHARE: i64 = 64;

/// How many threads keep a batch.
static BATCHING: AtomicI64 = AtomicI64::new(0);

/// The ledger's level once more, in a form that a `fast` scope can read without a lock.
static PROCESS: CachePadded<Watermark> = CachePadded::new(Watermark::new());
static INSTALLED: AtomicBool = AtomicBool::new(false);

static TRACKS_MALLOC: AtomicBool = AtomicBool::new(false);
/// Set only while `malloc` is tracked.
static HAS_ALLOCATOR: AtomicBool = AtomicBool::new(false);

/// Whether `malloc`'s blocks are part of the heap.
#[inline]
pub fn tracks_malloc() -> bool {
    TRACKS_MALLOC.load(Ordering::Relaxed)
}

#[cfg(all(target_os = "linux", target_env = "gnu", not(target_feature = "crt-static")))]
pub(super) fn set_tracks_malloc(tracks: bool) {
    TRACKS_MALLOC.store(tracks, Ordering::Relaxed);
    if !tracks {
        // An allocator says so again with its next block of memtrace's.
        INSTALLED.store(false, Ordering::Relaxed);
    }
}

#[inline]
pub(super) fn note_allocator() {
    if !HAS_ALLOCATOR.load(Ordering::Relaxed) {
        HAS_ALLOCATOR.store(true, Ordering::Relaxed);
    }
}

/// The heap without what came through `malloc`. `None` without an [`Allocator`](super::Allocator),
/// since Rust's blocks then come that way too.
pub fn rust_bytes() -> Option<u64> {
    let is_known = !tracks_malloc() || HAS_ALLOCATOR.load(Ordering::Relaxed);
    Some(process_bytes().filter(|_| is_known)?.saturating_sub(native_bytes()))
}

/// The part of the heap that came through `malloc`.
pub fn native_bytes() -> u64 {
    counters::native_bytes()
}

/// Whether an [`Allocator`](super::Allocator) is at work, or `malloc` is tracked. With neither there
/// are no heap figures.
#[inline]
pub fn is_installed() -> bool {
    INSTALLED.load(Ordering::Relaxed)
}

#[inline]
pub(super) fn note_installed() {
    if !is_installed() {
        INSTALLED.store(true, Ordering::Relaxed);
    }
}

/// The program's heap on all threads, less what the others have yet to flush.
#[inline]
pub fn process_bytes() -> Option<u64> {
    is_installed().then(|| (PROCESS.level() + counters::unflushed()).max(0) as u64)
}

/// Passes this thread's small blocks on to its calls and to the total.
#[cold]
#[inline(never)]
pub fn flush() {
    let bookkeeping = Bookkeeping::begin();
    if bookkeeping.is_for_the_program() {
        context::catch_up(&bookkeeping);
    }
    add(&bookkeeping, 0);
    resize_batch();
}

/// A thread earns its batch by flushing, so one that takes a few buffers and then idles hides none.
fn resize_batch() {
    let batch = counters::slack();
    if batch > 0 {
        let all = ALL_BATCHES_BYTES.max(PROCESS.level() / SHARE);
        let share = all / BATCHING.load(Ordering::Relaxed).max(1);
        counters::set_slack(
            (batch + batch / 8 + 16).min(share.clamp(*BATCH_BYTES.start(), *BATCH_BYTES.end())),
        );
    }
}

/// Adds this thread's small blocks, and `large_bytes` that the ledger hears of by itself.
#[inline]
pub(super) fn add(bookkeeping: &Bookkeeping, large_bytes: i64) {
    counters::flush_native();
    let small_bytes = counters::take_unflushed();
    PROCESS.add(small_bytes + large_bytes);
    if small_bytes != 0 {
        HEAP.enter_ageless(bookkeeping, &OUTSIDE, small_bytes, || context::witness(bookkeeping));
    }
    if counters::slack() == 0 && (small_bytes, large_bytes) != (0, 0) {
        note_installed();
        start_batching();
    }
}

/// A thread may keep a batch to itself only while it has a hook to flush that at its exit.
#[cold]
fn start_batching() {
    thread_local!(static HAS_EXITED: Cell<bool> = const { Cell::new(false) });

    fn stop_batching() {
        HAS_EXITED.set(true);
        BATCHING.fetch_sub(1, Ordering::Relaxed);
        counters::set_slack(0);
        flush();
    }

    if !HAS_EXITED.get() && thread::at_exit(stop_batching, tracks_malloc()) {
        BATCHING.fetch_add(1, Ordering::Relaxed);
        counters::set_slack(1);
    }
}

/// The process's heap over one scope, and then over another.
#[derive(Debug, Default)]
pub struct ProcessWindow(Option<Watch<'static>>);

impl ProcessWindow {
    /// Starts watching, and gives the heap now.
    #[inline]
    pub fn open(&mut self, _: &Unmetered) -> Option<u64> {
        // The last scope's watch serves while it is fresh, so most scopes write nothing shared.
        if !self.0.as_ref().is_some_and(Watch::is_fresh) {
            self.renew();
        }
        process_bytes()
    }

    #[inline(never)]
    fn renew(&mut self) {
        self.0 = is_installed().then(|| PROCESS.watch());
    }

    /// The heap now, and the highest since it was `entry_bytes`.
    #[inline]
    pub fn close(&self, entry_bytes: u64) -> Option<(u64, u64)> {
        let current = process_bytes()?;
        Some((current, self.0.as_ref()?.highest().max(entry_bytes).max(current)))
    }
}
