//! The global allocator that feeds the heap figures.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};

use super::large::{self, LARGE_BYTES};
use super::total;
use crate::base::guard::{self, Activity};
use crate::context::counters;

/// A global allocator that counts. Without it, heap figures are absent.
///
/// ```
/// #[global_allocator]
/// static ALLOC: memtrace::Allocator = memtrace::Allocator::system();
///
/// fn main() {
///     let (buffer, report) = memtrace::measure("load", || vec![0_u8; 1 << 20]);
///     assert_eq!(report.heap_delta_bytes, Some(buffer.len() as i64));
/// }
/// ```
///
/// It passes every call on unchanged, so blocks keep their size, alignment and laziness, and it
/// counts the bytes that were asked for.
///
/// A block of 32 KiB or more remembers the scopes that allocated it, and lowers them wherever it
/// is freed. Smaller blocks are cheaper, with two limits: a free lowers only the scopes around the
/// free, and the process-wide figures may lag by 64 KiB for each thread.
///
/// Make it the outermost of the allocators that you stack: it allocates now and then while it counts.
#[derive(Debug, Default)]
pub struct Allocator<A = System> {
    inner: A,
}

impl Allocator {
    /// Counts over the system's allocator.
    pub const fn system() -> Self {
        Self::new(System)
    }
}

impl<A> Allocator<A> {
    /// Counts over another allocator, such as `mimalloc::MiMalloc`.
    pub const fn new(inner: A) -> Self {
        Self { inner }
    }
}

// SAFETY: every method hands its arguments to `inner` and returns what that does. The counting
// never touches a block, and does not unwind.
unsafe impl<A: GlobalAlloc> GlobalAlloc for Allocator<A> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the contract of `alloc`.
        allocated(unsafe { self.inner.alloc(layout) }, layout.size())
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the contract of `alloc_zeroed`.
        allocated(unsafe { self.inner.alloc_zeroed(layout) }, layout.size())
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if layout.size() < LARGE_BYTES {
            small_freed(layout.size());
        } else {
            large::freed(large::take_owner(block), layout.size());
        }
        // SAFETY: the caller keeps the contract of `dealloc`, and `block` came from `inner`.
        unsafe { self.inner.dealloc(block, layout) }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        let owner = (layout.size() >= LARGE_BYTES).then(|| large::take_owner(block));
        // SAFETY: the caller keeps the contract of `realloc`, and `block` came from `inner`.
        let moved = unsafe { self.inner.realloc(block, layout, new_size) };
        if moved.is_null() {
            if let Some(owner) = owner {
                // Its slot exists, since the owner has just come out of it.
                let _ = large::remember(block, owner);
            }
            return moved;
        }
        // The old size goes first: a block that grows never held both sizes, as far as we can know.
        match owner {
            Some(owner) => large::freed(owner, layout.size()),
            None => small_freed(layout.size()),
        }
        allocated(moved, new_size)
    }
}

#[inline]
fn allocated(block: *mut u8, bytes: usize) -> *mut u8 {
    if !block.is_null() {
        if bytes < LARGE_BYTES {
            small_allocated(bytes);
        } else {
            large::allocated(block, bytes);
        }
    }
    block
}

#[inline]
fn small_allocated(bytes: usize) {
    if guard::activity() != Activity::Program {
        moved_by_memtrace(bytes as i64);
    } else if counters::allocated(bytes) {
        total::flush();
    }
}

#[inline]
fn small_freed(bytes: usize) {
    if guard::activity() != Activity::Program {
        moved_by_memtrace(-(bytes as i64));
    } else if counters::freed(bytes) {
        total::flush();
    }
}

#[cold]
#[inline(never)]
fn moved_by_memtrace(bytes: i64) {
    if counters::moved_by_memtrace(bytes) && guard::activity() != Activity::Bookkeeping {
        total::flush();
    }
}
