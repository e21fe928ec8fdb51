//! The system's unwinder, which every Rust program links for its panics.

#![allow(unsafe_code)]

/// Whether there is one to call here.
pub(super) const EXISTS: bool = cfg!(all(target_os = "linux", target_pointer_width = "64"));

/// A function that is waiting for its callee.
#[derive(Clone, Copy, Debug)]
pub(super) struct Frame {
    /// Where it will go on.
    pub(super) address: usize,
    /// Its stack pointer then.
    pub(super) pointer: usize,
}

/// Whether this thread is inside the standard library's report of a failed allocation, which ends in
/// an abort. A build that inlines that function is never found to be.
#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
pub fn is_in_handle_alloc_error() -> bool {
    unsafe extern "C" {
        /// Only compares the address with the unwind tables, and gives 0 if they lack it.
        safe fn _Unwind_FindEnclosingFunction(return_address: usize) -> usize;
    }
    let handler = (std::alloc::handle_alloc_error as *const ()).addr();
    let mut is_found = false;
    walk(|frame| {
        is_found = _Unwind_FindEnclosingFunction(frame.address) == handler;
        !is_found
    });
    is_found
}

/// There is no unwinder to ask.
#[cfg(not(all(target_os = "linux", target_pointer_width = "64")))]
pub fn is_in_handle_alloc_error() -> bool {
    false
}

/// Shows `visit` this thread's frames, the innermost first, for as long as it returns true.
#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
pub(super) fn walk<F: FnMut(Frame) -> bool>(mut visit: F) {
    use std::ffi::{c_int, c_void};

    const GO_ON: c_int = 0;
    const STOP: c_int = 4;
    type Step = unsafe extern "C" fn(context: *mut c_void, data: *mut c_void) -> c_int;

    unsafe extern "C" {
        fn _Unwind_Backtrace(step: Step, data: *mut c_void) -> c_int;
        fn _Unwind_GetIP(context: *mut c_void) -> usize;
        fn _Unwind_GetCFA(context: *mut c_void) -> usize;
    }

    unsafe extern "C" fn step<F: FnMut(Frame) -> bool>(
        context: *mut c_void,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: the unwinder passes a live context, and the pointer that `walk` gave it.
        let (address, pointer, visit) =
            unsafe { (_Unwind_GetIP(context), _Unwind_GetCFA(context), &mut *visit.cast::<F>()) };
        if address != 0 && visit(Frame { address, pointer }) { GO_ON } else { STOP }
    }

    // SAFETY: `visit` outlives the call, and is of the type that `step` takes it for.
    unsafe { _Unwind_Backtrace(step::<F>, (&raw mut visit).cast()) };
}

#[cfg(not(all(target_os = "linux", target_pointer_width = "64")))]
pub(super) fn walk<F: FnMut(Frame) -> bool>(_: F) {}
