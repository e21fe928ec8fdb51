//! What a block's birth and death come to, whichever allocator it is of.

use std::alloc::Layout;

use super::{marks, owned, reserve, sample, total};
use crate::base::guard::{self, Activity};
use crate::base::own_memory;
use crate::context::blocks::Block;
use crate::context::ledger::HEAP;
use crate::context::{counters, refusal};

pub(super) const LARGE_BYTES: usize = memtrace_format::history::LARGE_BYTES as usize;

#[inline]
pub(super) fn allocated(block: *mut u8, bytes: usize) {
    if bytes >= LARGE_BYTES {
        owned::large_allocated(block, bytes);
    } else if guard::activity() != Activity::Program {
        allocated_on_our_behalf(block, bytes);
    } else {
        // The pick comes first, so that a peak that the flush finds has this block's owner.
        if sample::is_due(bytes) {
            owned::pick(block, bytes);
        }
        if counters::allocated(bytes) {
            total::flush();
        }
    }
}

/// The program hears of a refusal as it would have. memtrace draws on its reserve instead.
#[cold]
#[inline(never)]
pub(super) fn refused(bytes: usize, alignment: usize) -> *mut u8 {
    if guard::activity() != Activity::Program {
        return Layout::from_size_align(bytes, alignment)
            .map_or(std::ptr::null_mut(), reserve::take);
    }
    total::flush();
    refusal::report(&HEAP, bytes as u64);
    std::ptr::null_mut()
}

/// Whether a block's free needs no more than counting.
#[inline]
pub(super) fn is_plain(block: *mut u8, bytes: usize) -> bool {
    bytes < LARGE_BYTES && !marks::may_be_set(block)
}

/// Counts the free of a block that is not plain, and says whether it is the inner allocator's.
#[cold]
#[inline(never)]
pub(super) fn notable_freed(block: *mut u8, bytes: usize) -> bool {
    let is_reserved = reserve::contains(block);
    if is_reserved {
        reserve::give_back(block);
    } else {
        count_free(forget_address(block, bytes), bytes);
    }
    !is_reserved
}

/// Forgets a block's address before that can be reused. Gives the block if it is large, and the
/// program's.
#[cold]
#[inline(never)]
pub(super) fn forget_address(block: *mut u8, bytes: usize) -> Option<Block> {
    if bytes >= LARGE_BYTES {
        return owned::take(block);
    }
    owned::unpick(block);
    None
}

#[inline]
pub(super) fn count_free(large: Option<Block>, bytes: usize) {
    if bytes >= LARGE_BYTES { owned::large_freed(large, bytes) } else { small_freed(bytes) }
}

#[inline]
pub(super) fn small_freed(bytes: usize) {
    if guard::activity() != Activity::Program {
        moved_on_our_behalf(-(bytes as i64));
    } else if counters::freed(bytes) {
        total::flush();
    }
}

#[cold]
#[inline(never)]
fn allocated_on_our_behalf(block: *mut u8, bytes: usize) {
    if !guard::is_in_memtrace() && sample::is_due(bytes) {
        owned::pick(block, bytes);
    }
    moved_on_our_behalf(bytes as i64);
}

/// Counts small blocks of memtrace's, or of a subscriber that it has called.
#[cold]
#[inline(never)]
fn moved_on_our_behalf(bytes: i64) {
    if guard::is_in_memtrace() {
        total::note_installed();
        own_memory::add(bytes);
    } else if counters::moved_outside_scopes(bytes) {
        total::flush();
    }
}
