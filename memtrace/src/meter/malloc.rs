//! The C library's allocator as a call begins. Only between calls does a leak of native code differ
//! from buffers that grow, or from memory that is merely retained.
//!
//! Asking it locks and walks every arena, so the last answer stands until the resident set gives a
//! reason to ask again, and the asking has a budget of time.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU64};

use super::host::allocator::Allocator;
use memtrace_core::base::{clock, own_memory};
use memtrace_core::heap;
use memtrace_format::report::Malloc;

/// How far the resident set must have moved apart from Rust's heap.
const MOVE_BYTES: u64 = 1 << 20;
/// The same when it is also at a new high, as it is during a leak.
const RISE_BYTES: u64 = 128 << 10;
/// The asking may take this long, and one part in [`SHARE`] of the run.
const ALLOWANCE_NS: u64 = 20_000_000;
const SHARE: u64 = 500;
const UNKNOWN: u64 = u64::MAX;

static NATIVE: AtomicU64 = AtomicU64::new(UNKNOWN);
static RETAINED: AtomicU64 = AtomicU64::new(0);
/// The resident set less the heap at the last asking, and the highest resident set at any.
static LAST_BEYOND_HEAP: AtomicI64 = AtomicI64::new(i64::MIN);
static HIGHEST: AtomicU64 = AtomicU64::new(0);
static SPENT_NS: AtomicU64 = AtomicU64::new(0);

/// Its state as of late, given the resident set without mapped files.
#[inline]
pub(crate) fn lately(resident_bytes: u64) -> Option<Malloc> {
    let beyond_heap = resident_bytes as i64 - heap_bytes() as i64;
    let last = LAST_BEYOND_HEAP.load(Relaxed);
    let is_new_high = resident_bytes > HIGHEST.load(Relaxed);
    if beyond_heap.abs_diff(last) >= if is_new_high { RISE_BYTES } else { MOVE_BYTES }
        && SPENT_NS.load(Relaxed) <= ALLOWANCE_NS + clock::now_ns() / SHARE
        && LAST_BEYOND_HEAP.compare_exchange(last, beyond_heap, Relaxed, Relaxed).is_ok()
    {
        HIGHEST.fetch_max(resident_bytes, Relaxed);
        ask();
    }
    let native = Some(NATIVE.load(Relaxed)).filter(|&bytes| bytes != UNKNOWN)?;
    Some(Malloc { native, retained: RETAINED.load(Relaxed) })
}

/// The program's heap and memtrace's own.
fn heap_bytes() -> u64 {
    heap::process_bytes().unwrap_or(0) + own_memory::bytes()
}

#[cold]
fn ask() {
    let started_ns = clock::now_ns();
    if let Some(Allocator { beyond_rust, free }) = Allocator::read() {
        RETAINED.store(free, Relaxed);
        // What is tracked is judged by its owners.
        NATIVE.store(if heap::tracks_malloc() { 0 } else { beyond_rust }, Relaxed);
    }
    SPENT_NS.fetch_add(clock::since_ns(started_ns), Relaxed);
}
