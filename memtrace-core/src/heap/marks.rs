//! Says in one load whether a small block's free might need more than counting.
//!
//! Each mark stands for 64 bytes of addresses, and for their aliases every 64 MiB. Neighbouring
//! blocks share a cache line of marks, and pages of marks that were never set are not resident.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

const COUNT: usize = 1 << 20;

/// How many marked blocks begin there. One that has reached the top stays set for good.
static MARKS: [AtomicU8; COUNT] = [const { AtomicU8::new(0) }; COUNT];

#[inline]
fn mark_of(block: *mut u8) -> &'static AtomicU8 {
    &MARKS[block.addr() / 64 % COUNT]
}

/// Relaxed is enough: whatever handed the block to this thread also ordered its mark.
#[inline]
pub(super) fn may_be_set(block: *mut u8) -> bool {
    mark_of(block).load(Relaxed) != 0
}

pub(super) fn set(block: *mut u8) {
    let _ = mark_of(block).fetch_update(Relaxed, Relaxed, |count| count.checked_add(1));
}

pub(super) fn clear(block: *mut u8) {
    let lowered = |count: u8| count.checked_sub(1).filter(|_| count < u8::MAX);
    let _ = mark_of(block).fetch_update(Relaxed, Relaxed, lowered);
}
