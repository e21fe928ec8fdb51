//! Serves libtorch's CPU tensors from Rust's global allocator.

#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::ptr;
use std::sync::Once;

unsafe extern "C" {
    fn memtrace_tch_set_cpu_allocator(
        allocate: extern "C" fn(usize, usize) -> *mut u8,
        free: unsafe extern "C" fn(*mut u8, usize, usize),
    );
}

/// Has libtorch take CPU tensors from Rust's global allocator from now on. Where that is
/// [`memtrace::Allocator`], they are in every heap figure, and each has its scope as its owner.
///
/// Call it first in `main`, before another thread uses libtorch, which does not lock its choice of
/// allocator. A second call does nothing.
///
/// - Older tensors stay valid, and uncounted.
/// - Tensors keep their alignment, and one that does not fit is still an error, not an abort.
/// - An operation's result, and a backward pass on the CPU, belong to the calling thread's scope.
///   Scratch tensors made on libtorch's own threads count toward the process, and toward no scope.
/// - What libtorch takes from `malloc`, such as its graph's nodes and BLAS's buffers, is only in
///   RSS.
/// - `THP_MEM_ALLOC_ENABLE` belongs to libtorch's own allocator, and has no more effect.
pub fn track_cpu_tensors() {
    static INSTALLED: Once = Once::new();

    // SAFETY: the signature is that in shim/cpu.cpp, and this is its one call.
    INSTALLED.call_once(|| unsafe { memtrace_tch_set_cpu_allocator(allocate, free) });
}

/// Null if the block cannot be had.
extern "C" fn allocate(bytes: usize, alignment: usize) -> *mut u8 {
    match Layout::from_size_align(bytes, alignment) {
        // SAFETY: the size is not zero.
        Ok(layout) if bytes > 0 => unsafe { alloc::alloc(layout) },
        _ => ptr::null_mut(),
    }
}

/// # Safety
///
/// `block` must be live, and have come from [`allocate`] with these arguments.
unsafe extern "C" fn free(block: *mut u8, bytes: usize, alignment: usize) {
    // SAFETY: `allocate` checked this layout, and took `block` from the global allocator with it.
    unsafe { alloc::dealloc(block, Layout::from_size_align_unchecked(bytes, alignment)) }
}
