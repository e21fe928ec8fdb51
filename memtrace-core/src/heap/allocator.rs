//! The global allocator that feeds the heap figures.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};

use super::count::{
    self, count_free, forget_address, is_plain, notable_freed, refused, small_freed,
};
use super::{owned, reserve, total};
use crate::base::guard;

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
/// is freed. Of smaller blocks only a sample does, so their owners are estimates, and so are the
/// figures of a scope that hands many to another thread. Both are marked.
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

// SAFETY: every method hands its arguments to `inner` and returns what that does, except that
// memtrace's own requests fall back on the reserve, whose blocks never reach `inner`. The counting
// never touches a block, and does not unwind.
unsafe impl<A: GlobalAlloc> GlobalAlloc for Allocator<A> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the contract of `alloc`.
        let call = |inner: &A, (), layout| unsafe { inner.alloc(layout) };
        allocated(self.forward((), layout, call), layout)
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the contract of `alloc_zeroed`.
        let call = |inner: &A, (), layout| unsafe { inner.alloc_zeroed(layout) };
        allocated(self.forward((), layout, call), layout)
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if is_plain(block, layout.size()) {
            small_freed(layout.size());
        } else if !notable_freed(block, layout.size()) {
            return;
        }
        // SAFETY: the caller keeps the contract of `dealloc`, and `block` came from `inner`.
        self.forward(block, layout, |inner, block, layout| unsafe { inner.dealloc(block, layout) });
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        // SAFETY: by the caller's contract, the new size is valid with this alignment.
        let wanted = unsafe { Layout::from_size_align_unchecked(new_size, layout.align()) };
        let mut large = None;
        if !is_plain(block, layout.size()) {
            if reserve::contains(block) {
                // SAFETY: `wanted` is not empty, and the caller keeps the contract of `realloc`.
                return unsafe { self.move_into(self.alloc(wanted), block, layout, new_size) };
            }
            large = forget_address(block, layout.size());
        }
        // SAFETY: the caller keeps the contract of `realloc`, and `block` came from `inner`.
        let call =
            move |inner: &A, block, layout| unsafe { inner.realloc(block, layout, new_size) };
        let moved = self.forward(block, layout, call);
        if moved.is_null() {
            if let Some(large) = large {
                owned::put_back(block, large);
            }
            // SAFETY: `refused` gives null or a block for `wanted`, and `block` is as it was.
            return unsafe {
                self.move_into(refused(new_size, layout.align()), block, layout, new_size)
            };
        }
        // The old size goes first: a block that grows never held both sizes, as far as we can know.
        count_free(large, layout.size());
        allocated(moved, wanted)
    }
}

impl<A: GlobalAlloc> Allocator<A> {
    /// Calls the inner allocator, which may call `malloc` for a block that is counted here. If `call`
    /// captured its arguments, every allocation would store them for the sake of the cold path.
    #[inline(always)]
    #[expect(clippy::inline_always, reason = "it is part of every allocation")]
    fn forward<B, T>(&self, block: B, layout: Layout, call: impl FnOnce(&A, B, Layout) -> T) -> T {
        if total::tracks_malloc() {
            self.past_the_hooks(block, layout, call)
        } else {
            call(&self.inner, block, layout)
        }
    }

    #[cold]
    #[inline(never)]
    fn past_the_hooks<B, T>(
        &self,
        block: B,
        layout: Layout,
        call: impl FnOnce(&A, B, Layout) -> T,
    ) -> T {
        total::note_allocator();
        guard::forwarding(|| call(&self.inner, block, layout))
    }

    /// Copies `old` to `new` and frees it, unless `new` is null.
    ///
    /// # Safety
    ///
    /// `old` is a live block of this allocator with this layout, and `new` is null or another of
    /// `new_size` bytes.
    #[cold]
    unsafe fn move_into(
        &self,
        new: *mut u8,
        old: *mut u8,
        layout: Layout,
        new_size: usize,
    ) -> *mut u8 {
        if !new.is_null() {
            // SAFETY: by the contract, both blocks have this many bytes and they do not overlap.
            unsafe {
                new.copy_from_nonoverlapping(old, layout.size().min(new_size));
                self.dealloc(old, layout);
            }
        }
        new
    }
}

#[inline]
fn allocated(block: *mut u8, layout: Layout) -> *mut u8 {
    if block.is_null() {
        return refused(layout.size(), layout.align());
    }
    count::allocated(block, layout.size());
    block
}
