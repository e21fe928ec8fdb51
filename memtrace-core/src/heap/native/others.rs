//! The functions that are defined beside `malloc`, and do not allocate blocks themselves.
//!
//! `mmap` shows which scope maps a file. The rest call `malloc` while they hold a lock that taking a
//! call stack needs, so they have to be known to be running.

#![allow(unsafe_code)]
#![expect(clippy::missing_safety_doc, reason = "each has the contract of the library's function")]

use std::ffi::{c_int, c_void};

use super::next::{self, Next};
use super::{hooks, mapped};
use crate::base::env;
use crate::base::guard::{self, Activity};
use crate::base::warning::warn_once;
use crate::context::call_stack::suspended;
use crate::context::counters;
use crate::heap::total;

type Pointer = *mut c_void;

// SAFETY: these are libgcc's signatures.
static FIND_FDE: Next<unsafe extern "C" fn(Pointer, Pointer) -> Pointer> =
    unsafe { Next::new(c"_Unwind_Find_FDE") };
// SAFETY: as above.
static REGISTER_FRAME: Next<unsafe extern "C" fn(Pointer)> =
    unsafe { Next::new(c"__register_frame") };

/// Whether the C library's own calls of `malloc` come to ours. They do not where ours is in a library
/// that was opened later, or where the program has one of its own.
pub fn is_heard() -> bool {
    let heard = || {
        counters::flush_native();
        counters::native_bytes()
    };
    let before = heard();
    // SAFETY: the text ends in a nul, and the copy is freed once.
    unsafe {
        let copy = std::hint::black_box(libc::strdup(std::hint::black_box(c"memtrace".as_ptr())));
        let is_heard = heard() != before;
        libc::free(copy.cast());
        is_heard
    }
}

/// Runs as the program or the library with `track_malloc!` in it is loaded.
pub extern "C" fn check_at_start() {
    FIND_FDE.get();
    REGISTER_FRAME.get();
    if env::is_off() {
        hooks::stop();
    } else if !is_heard() {
        hooks::stop();
        warn_once!(
            "track_malloc!() does nothing in a library: put it in the program, or use `memtrace run`"
        );
    }
}

/// See `mmap(2)`.
#[inline]
pub unsafe fn mmap(
    at: Pointer,
    bytes: usize,
    access: c_int,
    flags: c_int,
    file: c_int,
    offset: isize,
) -> Pointer {
    // SAFETY: by the contract.
    unsafe { mmap64(at, bytes, access, flags, file, offset as i64) }
}

/// See `mmap(2)`.
pub unsafe fn mmap64(
    at: Pointer,
    bytes: usize,
    access: c_int,
    flags: c_int,
    file: c_int,
    offset: i64,
) -> Pointer {
    let is_the_programs = total::tracks_malloc() && guard::activity() == Activity::Program;
    if flags & libc::MAP_ANONYMOUS == 0 && is_the_programs && !guard::is_forwarding() {
        mapped::note(file);
    }
    // SAFETY: by the contract.
    unsafe {
        match next::MMAP.known() {
            Some(mmap) => mmap(at, bytes, access, flags, file, offset),
            // An allocator maps memory before anything can be looked up.
            None => {
                libc::syscall(libc::SYS_mmap, at, bytes, access, flags, file, offset) as Pointer
            }
        }
    }
}

/// See `pthread_getattr_np(3)`.
pub unsafe fn pthread_getattr_np(thread: usize, attributes: Pointer) -> c_int {
    let Some(next) = next::GETATTR.get() else { return libc::ENOSYS };
    // SAFETY: by the contract.
    suspended(|| unsafe { next(thread, attributes) })
}

/// The unwinder's search, which sorts the frames that a JIT compiler has registered.
#[expect(non_snake_case, reason = "it is libgcc's name")]
pub unsafe fn _Unwind_Find_FDE(address: Pointer, bases: Pointer) -> Pointer {
    let Some(next) = FIND_FDE.get() else { return std::ptr::null_mut() };
    // SAFETY: by the contract.
    suspended(|| unsafe { next(address, bases) })
}

/// How a JIT compiler registers those.
pub unsafe fn __register_frame(frames: Pointer) {
    // SAFETY: by the contract.
    suspended(|| REGISTER_FRAME.get().map(|next| unsafe { next(frames) }));
}
