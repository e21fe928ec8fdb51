//! Notices `fork`, after which other threads' locks and the parent's descriptors are not ours.

#![allow(unsafe_code)]

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

static WATCHING: AtomicBool = AtomicBool::new(false);
static GENERATION: AtomicU32 = AtomicU32::new(0);
/// Threads inside `fork`.
static FORKING: AtomicUsize = AtomicUsize::new(0);
/// Threads inside [`postponed`].
static POSTPONING: AtomicUsize = AtomicUsize::new(0);

/// How many forks lie between this process and the one that first asked.
#[inline]
pub fn generation() -> u32 {
    if !WATCHING.load(Relaxed) {
        watch();
    }
    GENERATION.load(Relaxed)
}

/// Runs `work`, which takes a lock of the C library's, so that no child inherits that lock held.
/// Does not run it while a fork is under way.
pub fn postponed<T>(work: impl FnOnce() -> T) -> Option<T> {
    generation();
    POSTPONING.fetch_add(1, SeqCst);
    let result = (FORKING.load(SeqCst) == 0).then(work);
    POSTPONING.fetch_sub(1, SeqCst);
    result
}

/// Like [`postponed`], and waits for a fork that is under way. A child that inherited a ledger locked
/// would lose its owners.
pub fn between<T>(mut work: impl FnMut() -> T) -> T {
    loop {
        match postponed(&mut work) {
            Some(result) => return result,
            None => std::thread::yield_now(),
        }
    }
}

#[cold]
fn watch() {
    extern "C" fn before() {
        FORKING.fetch_add(1, SeqCst);
        while POSTPONING.load(SeqCst) > 0 {
            std::thread::yield_now();
        }
    }
    extern "C" fn in_parent() {
        FORKING.fetch_sub(1, SeqCst);
    }
    extern "C" fn in_child() {
        FORKING.store(0, SeqCst);
        POSTPONING.store(0, SeqCst);
        GENERATION.fetch_add(1, SeqCst);
    }

    if !WATCHING.swap(true, SeqCst) {
        #[cfg(unix)]
        // SAFETY: the handlers touch only atomics, so they are sound at any point of a fork.
        unsafe {
            libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child));
        }
        #[cfg(not(unix))]
        let _ = (before, in_parent, in_child);
    }
}
