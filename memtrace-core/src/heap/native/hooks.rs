//! `malloc` and its kin.
//!
//! A block gets no header, so one from before or from elsewhere is freed safely. Its size is asked of
//! the allocator, so a small block counts with its padding.

#![allow(unsafe_code)]
#![expect(clippy::missing_safety_doc, reason = "each has the contract of the C library's function")]
#![expect(clippy::inline_always, reason = "they are part of every allocation")]

use std::alloc::Layout;
use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use super::next;
use crate::base::guard::{self, Activity};
use crate::base::{fork, own_memory, sys};
use crate::context::blocks::Block;
use crate::context::counters;
use crate::heap::count::{self, LARGE_BYTES};
use crate::heap::{marks, owned, reserve, sample, total};

/// What `malloc` aligns its blocks to.
const ALIGNMENT: usize = 16;

static IS_STOPPED: AtomicBool = AtomicBool::new(false);
static IN_A_CHILD: OnceLock<fn()> = OnceLock::new();

/// From now on calls are only passed on.
pub fn stop() {
    IS_STOPPED.store(true, Relaxed);
    total::set_tracks_malloc(false);
}

/// Has `hook` run once in each forked child, at its first large block. A child that only calls `exec`
/// never gets there.
pub fn on_work_in_a_child(hook: fn()) {
    let _ = IN_A_CHILD.set(hook);
}

/// Whether the call in hand is to be counted.
#[inline(always)]
fn is_counted() -> bool {
    /// At the process's first block, so that none is freed that was not counted.
    #[cold]
    #[inline(never)]
    fn start() -> bool {
        if IS_STOPPED.load(Relaxed) {
            return false;
        }
        guard::forwarding(|| {
            next::look_up_all();
            // Other handlers may allocate in the child, so ours has to come before them.
            fork::generation();
        });
        total::set_tracks_malloc(next::USABLE_SIZE.known().is_some());
        total::tracks_malloc()
    }

    !guard::is_forwarding() && (total::tracks_malloc() || start())
}

/// Runs `work` without a change to `errno`, which a call that succeeds must leave alone.
fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: the pointer is to this thread's `errno`.
    unsafe {
        let before = *libc::__errno_location();
        let result = work();
        *libc::__errno_location() = before;
        result
    }
}

/// # Safety
///
/// The block is a live one of the next allocator's.
#[inline(always)]
unsafe fn size_of(block: *mut c_void) -> usize {
    // SAFETY: by the contract.
    next::USABLE_SIZE.known().map_or(0, |usable_size| unsafe { usable_size(block) })
}

/// Has `call` allocate, and counts the block.
#[inline(always)]
fn allocate<F: Copy>(
    function: &next::Next<F>,
    (bytes, alignment): (usize, usize),
    call: impl FnOnce(F) -> *mut c_void,
) -> *mut c_void {
    let Some(function) = function.get() else {
        return from_the_reserve(bytes, alignment);
    };
    let block = guard::forwarding(|| call(function));
    match is_counted() {
        true if block.is_null() => return refused(bytes, alignment),
        // SAFETY: it has just been allocated.
        true => allocated(block.cast(), bytes, unsafe { size_of(block) }),
        false => {}
    }
    block
}

/// For `dlsym`, which allocates while it looks for `malloc`.
#[cold]
#[inline(never)]
fn from_the_reserve(bytes: usize, alignment: usize) -> *mut c_void {
    Layout::from_size_align(bytes.max(1), alignment).map_or(null_mut(), reserve::take).cast()
}

#[cold]
#[inline(never)]
fn refused(bytes: usize, alignment: usize) -> *mut c_void {
    // Null is also the answer to no bytes, and to an alignment that is no power of two.
    if bytes == 0 || !alignment.is_power_of_two() {
        return null_mut();
    }
    keeping_errno(|| count::refused(bytes, alignment).cast())
}

#[inline(always)]
fn allocated(block: *mut u8, asked_bytes: usize, bytes: usize) {
    #[cold]
    #[inline(never)]
    fn pick_or_flush(block: *mut u8, bytes: usize, is_picked: bool, is_due: bool) {
        keeping_errno(|| {
            if is_picked {
                owned::pick(block, bytes);
            }
            if is_due { total::flush() } else { counters::flush_native() }
        });
    }

    if bytes >= LARGE_BYTES || guard::activity() != Activity::Program {
        return notable_allocated(block, asked_bytes, bytes);
    }
    counters::add_native(bytes as i64);
    let (is_picked, is_due) = (sample::is_due(bytes), counters::allocated(bytes));
    if is_picked || is_due {
        pick_or_flush(block, bytes, is_picked, is_due);
    }
}

#[cold]
#[inline(never)]
fn notable_allocated(block: *mut u8, asked_bytes: usize, bytes: usize) {
    static RAN_IN: AtomicU32 = AtomicU32::new(0);

    keeping_errno(|| {
        if guard::is_in_memtrace() {
            total::note_installed();
            return own_memory::add(bytes as i64);
        }
        // The table remembers a large block's size, which can so be the one that was asked for.
        let bytes = if bytes < LARGE_BYTES { bytes } else { asked_bytes.max(LARGE_BYTES) };
        counters::add_native(bytes as i64);
        count::allocated(block, bytes);
        if let Some(hook) = IN_A_CHILD.get()
            && RAN_IN.load(Relaxed) != fork::generation()
            && RAN_IN.swap(fork::generation(), Relaxed) != fork::generation()
        {
            hook();
        }
    });
}

/// Counts a free, given what was taken out of the table for it.
#[cold]
#[inline(never)]
fn notable_freed(large: Option<Block>, bytes: usize) {
    keeping_errno(|| {
        if large.is_none() && (bytes >= LARGE_BYTES || guard::is_in_memtrace()) {
            return own_memory::add(-(bytes as i64));
        }
        let bytes = large.as_ref().map_or(bytes, |block| block.bytes() as usize);
        count::count_free(large, bytes);
        // Last, since small blocks that were waiting may have made a peak with this one still in it.
        counters::add_native(-(bytes as i64));
        counters::flush_native();
    });
}

#[inline(always)]
fn freed(large: Option<Block>, bytes: usize) {
    #[cold]
    #[inline(never)]
    fn flush() {
        keeping_errno(total::flush);
    }

    if bytes >= LARGE_BYTES || guard::activity() != Activity::Program {
        return notable_freed(large, bytes);
    }
    counters::add_native(-(bytes as i64));
    if counters::freed(bytes) {
        flush();
    }
}

/// Takes the block out of the table, before its address can be reused.
#[inline(always)]
fn forget(block: *mut u8, bytes: usize) -> Option<Block> {
    if count::is_plain(block, bytes) {
        None
    } else {
        keeping_errno(|| count::forget_address(block, bytes))
    }
}

#[inline(always)]
fn is_reserved(block: *mut c_void) -> bool {
    marks::may_be_set(block.cast()) && reserve::contains(block.cast())
}

/// See `malloc(3)`.
#[inline(always)]
pub unsafe fn malloc(bytes: usize) -> *mut c_void {
    // SAFETY: it has no precondition.
    allocate(&next::MALLOC, (bytes, ALIGNMENT), |malloc| unsafe { malloc(bytes) })
}

/// See `calloc(3)`.
#[inline(always)]
pub unsafe fn calloc(count: usize, bytes: usize) -> *mut c_void {
    // SAFETY: it has no precondition.
    allocate(&next::CALLOC, (count.saturating_mul(bytes), ALIGNMENT), |calloc| unsafe {
        calloc(count, bytes)
    })
}

/// See `free(3)`.
#[inline(always)]
pub unsafe fn free(block: *mut c_void) {
    #[cold]
    #[inline(never)]
    fn forget_and_count(block: *mut u8, bytes: usize) {
        freed(forget(block, bytes), bytes);
    }

    if block.is_null() {
        return;
    }
    if is_reserved(block) {
        std::hint::cold_path();
        return reserve::give_back(block.cast());
    }
    if is_counted() {
        // SAFETY: by the contract, the block is live.
        let bytes = unsafe { size_of(block) };
        if count::is_plain(block.cast(), bytes) {
            freed(None, bytes);
        } else {
            forget_and_count(block.cast(), bytes);
        }
    }
    if let Some(free) = next::FREE.get() {
        // SAFETY: by the contract, the block is live, and it is not the reserve's.
        guard::forwarding(|| unsafe { free(block) });
    }
}

/// See `realloc(3)`.
#[inline]
pub unsafe fn realloc(block: *mut c_void, bytes: usize) -> *mut c_void {
    // SAFETY: by the contract, a block that is not null is live, and has the size that its allocator
    // says. It is used no more once that has moved or freed it.
    unsafe {
        let move_into = |new: *mut c_void, old_bytes: usize| {
            if !new.is_null() {
                new.cast::<u8>().copy_from_nonoverlapping(block.cast(), old_bytes.min(bytes));
                free(block);
            }
            new
        };
        if block.is_null() {
            return malloc(bytes);
        } else if is_reserved(block) {
            return move_into(malloc(bytes), reserve::slot_bytes(block.cast()));
        }
        let Some(realloc) = next::REALLOC.get() else { return null_mut() };
        if !is_counted() {
            return guard::forwarding(|| realloc(block, bytes));
        }
        let old_bytes = size_of(block);
        let large = forget(block.cast(), old_bytes);
        let moved = guard::forwarding(|| realloc(block, bytes));
        if moved.is_null() && bytes > 0 {
            large
                .into_iter()
                .for_each(|large| keeping_errno(|| owned::put_back(block.cast(), large)));
            return move_into(refused(bytes, ALIGNMENT), old_bytes);
        }
        freed(large, old_bytes);
        if !moved.is_null() {
            allocated(moved.cast(), bytes, size_of(moved));
        }
        moved
    }
}

/// See `posix_memalign(3)`.
#[inline]
pub unsafe fn posix_memalign(out: *mut *mut c_void, alignment: usize, bytes: usize) -> c_int {
    if !alignment.is_power_of_two() || alignment < std::mem::size_of::<usize>() {
        return libc::EINVAL;
    }
    let (mut block, mut status) = (null_mut(), libc::ENOMEM);
    let block = allocate(&next::POSIX_MEMALIGN, (bytes, alignment), |posix_memalign| {
        // SAFETY: `block` is valid for the write.
        status = unsafe { posix_memalign(&raw mut block, alignment, bytes) };
        block
    });
    if block.is_null() && status != 0 {
        return status;
    }
    // SAFETY: by the contract, `out` is valid for the write.
    unsafe { out.write(block) };
    0
}

/// See `aligned_alloc(3)`.
#[inline]
pub unsafe fn aligned_alloc(alignment: usize, bytes: usize) -> *mut c_void {
    // SAFETY: it has no precondition.
    allocate(&next::ALIGNED_ALLOC, (bytes, alignment), |next| unsafe { next(alignment, bytes) })
}

/// See `memalign(3)`.
#[inline]
pub unsafe fn memalign(alignment: usize, bytes: usize) -> *mut c_void {
    // SAFETY: it has no precondition.
    allocate(&next::MEMALIGN, (bytes, alignment), |memalign| unsafe { memalign(alignment, bytes) })
}

/// See `valloc(3)`.
#[inline]
pub unsafe fn valloc(bytes: usize) -> *mut c_void {
    // SAFETY: it has no precondition.
    allocate(&next::VALLOC, (bytes, page_bytes()), |valloc| unsafe { valloc(bytes) })
}

/// See `pvalloc(3)`. jemalloc has none, and glibc's block would then reach jemalloc's `free`.
#[inline]
pub unsafe fn pvalloc(bytes: usize) -> *mut c_void {
    // SAFETY: it has no precondition.
    unsafe { valloc(bytes.max(1).checked_next_multiple_of(page_bytes()).unwrap_or(usize::MAX)) }
}

fn page_bytes() -> usize {
    sys::page_bytes().unwrap_or(4096) as usize
}
