//! How much of the heap is memtrace's own.
//!
//! It is counted apart from the program's, so that it never sets a peak or looks like a leak.

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

use crossbeam_utils::CachePadded;

use super::thread;

/// Threads mostly write to different ones. One may be negative, where its thread frees another's
/// blocks.
static STRIPES: [CachePadded<AtomicI64>; 4] = [const { CachePadded::new(AtomicI64::new(0)) }; 4];

#[inline]
pub(crate) fn add(bytes: i64) {
    STRIPES[thread::slot() % STRIPES.len()].fetch_add(bytes, Relaxed);
}

/// What memtrace has allocated and not freed.
#[inline]
pub fn bytes() -> u64 {
    STRIPES.iter().map(|stripe| stripe.load(Relaxed)).sum::<i64>().max(0) as u64
}
