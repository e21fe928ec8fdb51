//! Text that is printed only if the process is about to die.
//!
//! Nothing tells an allocator whether its caller will handle a failure or abort. So the text waits
//! for the abort or the exit, and a program that carries on is not alarmed. It is kept ready, since
//! by then there may be no memory to put it together in.

use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64, AtomicUsize};

use super::fork;

const MAX_BYTES: usize = 4096;

static TEXT: [AtomicU8; MAX_BYTES] = [const { AtomicU8::new(0) }; MAX_BYTES];
/// 0 when there is nothing to say.
static LENGTH: AtomicUsize = AtomicUsize::new(0);
static FORK_GENERATION: AtomicU32 = AtomicU32::new(0);
static UNTIL_NS: AtomicU64 = AtomicU64::new(0);
static EVEN_AFTER_SUCCESS: AtomicBool = AtomicBool::new(false);

/// When the text applies.
#[derive(Clone, Copy, Debug)]
pub struct Terms {
    /// A later death has some other cause.
    pub until_ns: u64,
    /// Whether it is said at an exit with status 0 too.
    pub even_after_success: bool,
}

/// Keeps `text`, in place of any earlier one.
pub fn keep(text: &str, terms: Terms) {
    let text = &text.as_bytes()[..text.floor_char_boundary(MAX_BYTES)];
    LENGTH.store(0, Relaxed);
    TEXT.iter().zip(text).for_each(|(kept, &byte)| kept.store(byte, Relaxed));
    FORK_GENERATION.store(fork::generation(), Relaxed);
    UNTIL_NS.store(terms.until_ns, Relaxed);
    EVEN_AFTER_SUCCESS.store(terms.even_after_success, Relaxed);
    LENGTH.store(text.len(), Release);
}

/// Takes back the words that were kept.
pub fn withdraw() {
    LENGTH.store(0, Relaxed);
}

#[cfg(unix)]
pub(super) fn are_kept() -> bool {
    LENGTH.load(Relaxed) > 0
}

/// Prints the text, if it applies. It is safe in a signal handler: it allocates nothing and takes
/// no lock.
#[cfg(unix)]
#[inline(never)] // Its buffer must not be on a handler's small stack unless it is needed.
pub(super) fn say(is_success: bool) {
    use std::sync::atomic::Ordering::Acquire;

    use super::{clock, stderr};

    let length = LENGTH.swap(0, Acquire);
    let applies = FORK_GENERATION.load(Relaxed) == fork::generation()
        && clock::now_ns() <= UNTIL_NS.load(Relaxed)
        && (!is_success || EVEN_AFTER_SUCCESS.load(Relaxed));
    if applies {
        let mut text = [0; MAX_BYTES];
        text.iter_mut().zip(&TEXT).for_each(|(byte, kept)| *byte = kept.load(Relaxed));
        stderr::write(str::from_utf8(&text[..length]).unwrap_or_default());
    }
}
