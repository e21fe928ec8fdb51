//! What the C library's allocator holds, beside Rust's heap.

use memtrace_core::base::{own_memory, sys};
use memtrace_core::heap;

/// If the heap has moved by this much during a reading, the figures are not of one moment.
const MAX_MOVE_BYTES: u64 = 128 << 10;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Allocator {
    /// In use, and no part of Rust's heap. Without figures of that, it is in here too.
    pub(crate) beyond_rust: u64,
    /// Free, and kept for later.
    pub(crate) free: u64,
}

impl Allocator {
    pub(crate) fn read() -> Option<Self> {
        let rust = rust_bytes().unwrap_or(0);
        let state = sys::malloc_state()?;
        (rust_bytes().unwrap_or(0).abs_diff(rust) < MAX_MOVE_BYTES).then_some(())?;
        // Under a preloaded allocator Rust's blocks do come from `malloc`, but not from glibc's.
        let has_rusts = sys::is_rust_on_malloc() && state.in_use >= rust / 2;
        Some(Self {
            beyond_rust: state.in_use.saturating_sub(if has_rusts { rust } else { 0 }),
            free: state.free,
        })
    }
}

/// Rust's heap, with memtrace's own.
pub(super) fn rust_bytes() -> Option<u64> {
    Some(heap::rust_bytes()? + own_memory::bytes())
}

/// How many arenas glibc has. It tells that only in a report of them all.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[expect(unsafe_code, reason = "the report goes to a stream of the C library's")]
pub(super) fn arenas() -> Option<u64> {
    let (mut text, mut length) = (std::ptr::null_mut(), 0);
    // SAFETY: the stream is used only if it was opened. Once it is closed, `text` is null or a string
    // that is ours to free.
    unsafe {
        let stream = std::ptr::NonNull::new(libc::open_memstream(&raw mut text, &raw mut length))?;
        libc::malloc_info(0, stream.as_ptr());
        libc::fclose(stream.as_ptr());
        let report = (!text.is_null()).then(|| std::ffi::CStr::from_ptr(text).to_string_lossy());
        let count = report.map(|report| report.matches("<heap nr=").count() as u64);
        libc::free(text.cast());
        count
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub(super) fn arenas() -> Option<u64> {
    None
}
