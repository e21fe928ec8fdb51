//! A handler of the program's behaves as it would without memtrace, whenever it is set.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};

use libc::{SIGINT, SIGTERM};
use tokio::signal::unix::{SignalKind, signal};

use crate::support::{Program, give_up_after, raise, steps};

/// Sets a handler before `init()`, right after it, or after some calls, and then has it run.
fn survives<W: FnOnce()>(signal: i32, modes: &[&str], set_handler: fn() -> W) {
    let mut program = Program::new(|mode| {
        give_up_after(30);
        // SAFETY: the default action is always valid. A shell may have left the signal ignored.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
        let before = (mode == "before").then(set_handler);
        let _memtrace = memtrace::init();
        let after = (mode == "after").then(set_handler);
        steps("step", 3, 1);
        let wait = before.or(after).unwrap_or_else(set_handler);
        raise(signal);
        wait();
        steps("step", 2, 1);
    });
    for mode in modes {
        assert_eq!(program.run(mode).succeeded().calls("step"), ["5"], "{mode}");
        assert_eq!(program.last_record()["ending"], "orderly");
    }
}

const ANY_TIME: &[&str] = &["before", "after", "late"];

#[test]
fn signal_hook_which_calls_the_handler_before_it() {
    survives(SIGTERM, ANY_TIME, || {
        let flag = Arc::<AtomicBool>::default();
        signal_hook::flag::register(SIGTERM, Arc::clone(&flag)).unwrap();
        move || assert!(flag.load(Ordering::SeqCst))
    });
}

#[test]
fn tokio() {
    survives(SIGTERM, ANY_TIME, || {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let mut signals = runtime.block_on(async { signal(SignalKind::terminate()).unwrap() });
        move || runtime.block_on(signals.recv()).unwrap()
    });
}

#[test]
fn ctrlc_which_replaces_it() {
    survives(SIGINT, ANY_TIME, || {
        let (sender, receiver) = mpsc::channel();
        ctrlc::set_handler(move || sender.send(()).unwrap()).unwrap();
        move || receiver.recv().unwrap()
    });
}

#[test]
fn ctrlc_which_refuses_to_replace_one() {
    survives(SIGINT, &["before", "after"], || {
        let (sender, receiver) = mpsc::channel();
        ctrlc::try_set_handler(move || sender.send(()).unwrap()).unwrap();
        move || receiver.recv().unwrap()
    });
}

#[test]
fn a_signal_that_is_ignored() {
    survives(SIGTERM, ANY_TIME, || {
        // SAFETY: ignoring this signal is always valid.
        unsafe { libc::signal(SIGTERM, libc::SIG_IGN) };
        || ()
    });
}
