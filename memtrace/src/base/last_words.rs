//! Text that is printed only if the process is about to die.
//!
//! Nothing tells an allocator whether its caller will handle a failure or abort. So the text waits
//! for the abort or the exit, and a program that carries on is not alarmed. While there is such
//! text, and only if the program has none of its own, `SIGABRT` has a handler.

#![allow(unsafe_code)]

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64, AtomicUsize};

use super::{clock, fork};

const MAX_BYTES: usize = 4096;

static TEXT: [AtomicU8; MAX_BYTES] = [const { AtomicU8::new(0) }; MAX_BYTES];
/// 0 when there is nothing to say.
static LENGTH: AtomicUsize = AtomicUsize::new(0);
static FORK_GENERATION: AtomicU32 = AtomicU32::new(0);
static UNTIL_NS: AtomicU64 = AtomicU64::new(0);
static EVEN_AFTER_SUCCESS: AtomicBool = AtomicBool::new(false);

/// When the text applies.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Terms {
    /// A later death has some other cause.
    pub(crate) until_ns: u64,
    /// Whether it is said at an exit with status 0 too.
    pub(crate) even_after_success: bool,
}

/// Keeps `text`, in place of any earlier one. False if an abort would go unnoticed.
pub(crate) fn prepare(text: &str, terms: Terms) -> bool {
    let text = &text.as_bytes()[..text.floor_char_boundary(MAX_BYTES)];
    LENGTH.store(0, Relaxed);
    TEXT.iter().zip(text).for_each(|(kept, &byte)| kept.store(byte, Relaxed));
    FORK_GENERATION.store(fork::generation(), Relaxed);
    UNTIL_NS.store(terms.until_ns, Relaxed);
    EVEN_AFTER_SUCCESS.store(terms.even_after_success, Relaxed);
    let is_noticed = hooks::install();
    LENGTH.store(if is_noticed { text.len() } else { 0 }, Release);
    is_noticed
}

/// Drops the text, and leaves `SIGABRT` as it was.
pub(crate) fn withdraw() {
    if LENGTH.swap(0, Relaxed) > 0 {
        hooks::remove();
    }
}

/// Safe in a signal handler: it touches atomics, the clock and `write`.
#[cfg_attr(not(unix), expect(dead_code, reason = "only the hooks call it"))]
fn say() {
    let length = LENGTH.swap(0, Acquire);
    let applies = length > 0
        && FORK_GENERATION.load(Relaxed) == fork::generation()
        && clock::now_ns() <= UNTIL_NS.load(Relaxed);
    if applies {
        let mut text = [0; MAX_BYTES];
        text.iter_mut().zip(&TEXT).for_each(|(byte, kept)| *byte = kept.load(Relaxed));
        super::sys::write_stderr_unlocked(&text[..length]);
    }
}

#[cfg(unix)]
mod hooks {
    use std::ffi::c_int;
    use std::ptr;

    use super::{AtomicBool, EVEN_AFTER_SUCCESS, Relaxed, say};

    extern "C" fn on_abort(signal: c_int) {
        say();
        // SAFETY: both are safe in a signal handler. The signal is held until this returns, and
        // then ends the process as it would have.
        unsafe {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }

    fn ours() -> libc::sighandler_t {
        on_abort as extern "C" fn(c_int) as libc::sighandler_t
    }

    fn abort_handler() -> libc::sighandler_t {
        // SAFETY: all zeros is a valid `sigaction`, and without a new one the call only reads.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(libc::SIGABRT, ptr::null(), &raw mut action);
            action.sa_sigaction
        }
    }

    pub(super) fn install() -> bool {
        static HAS_EXIT_HOOK: AtomicBool = AtomicBool::new(false);
        if ![libc::SIG_DFL, ours()].contains(&abort_handler()) {
            return false;
        }
        if !HAS_EXIT_HOOK.swap(true, Relaxed) {
            hook_exit();
        }
        // SAFETY: the handler has the signature of one, and is safe to run at any point.
        unsafe { libc::signal(libc::SIGABRT, ours()) != libc::SIG_ERR }
    }

    pub(super) fn remove() {
        if abort_handler() == ours() {
            // SAFETY: the default action is always valid.
            unsafe { libc::signal(libc::SIGABRT, libc::SIG_DFL) };
        }
    }

    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    fn hook_exit() {
        type Hook = extern "C" fn(c_int, *mut std::ffi::c_void);
        unsafe extern "C" {
            fn on_exit(hook: Hook, argument: *mut std::ffi::c_void) -> c_int;
        }
        extern "C" fn at_exit(status: c_int, _: *mut std::ffi::c_void) {
            if status != 0 || EVEN_AFTER_SUCCESS.load(Relaxed) {
                say();
            }
        }
        // SAFETY: this is glibc's signature, and the hook ignores its argument.
        unsafe { on_exit(at_exit, ptr::null_mut()) };
    }

    /// Other C libraries do not tell a hook the exit status.
    #[cfg(not(all(target_os = "linux", target_env = "gnu")))]
    fn hook_exit() {
        extern "C" fn at_exit() {
            if EVEN_AFTER_SUCCESS.load(Relaxed) {
                say();
            }
        }
        // SAFETY: the hook has the signature of one.
        unsafe { libc::atexit(at_exit) };
    }
}

#[cfg(not(unix))]
mod hooks {
    pub(super) fn install() -> bool {
        false
    }

    pub(super) fn remove() {}
}
