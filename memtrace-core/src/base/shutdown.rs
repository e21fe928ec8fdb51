//! Holds up a process that is ending, by `exit` or by a signal, until memtrace has summed it up.
//!
//! Summing up takes locks and memory, which neither a signal handler nor an exit hook can count
//! on. So they only wake memtrace's own thread and wait for it, within a deadline. The process then
//! ends as it would have, with the same status.
//!
//! A handler is set only over a signal's default action, so the program's own always wins.

#![allow(unsafe_code)]
#![cfg_attr(not(unix), allow(dead_code))]

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicPtr, AtomicU32};
use std::thread::Thread;
use std::time::{Duration, Instant};

use memtrace_format::ending::Ending;

use super::fork;

/// However the summing up goes, the process ends within this many seconds.
const DEADLINE_S: u32 = 5;

/// The thread that sums up, and the fork generation that it runs in.
static WORKER: AtomicPtr<Thread> = AtomicPtr::new(std::ptr::null_mut());
static WORKER_GENERATION: AtomicU32 = AtomicU32::new(0);
/// The signal that the process is to die of, or 0.
static SIGNAL: AtomicI32 = AtomicI32::new(0);
static IS_PANIC: AtomicBool = AtomicBool::new(false);
static IS_EXITING: AtomicBool = AtomicBool::new(false);
static EXIT_STATUS: AtomicI32 = AtomicI32::new(0);
static IS_SUMMED_UP: AtomicBool = AtomicBool::new(false);

/// Names the thread that is to be woken, which then asks for the [`cause`] and calls [`proceed`].
pub fn set_worker(worker: Option<&Thread>) {
    if WORKER_GENERATION.load(SeqCst) != fork::generation() {
        // The parent's ending is not the child's.
        SIGNAL.store(0, SeqCst);
        IS_EXITING.store(false, SeqCst);
        IS_SUMMED_UP.store(false, SeqCst);
    }
    // Never freed, since a handler may be using the last one.
    let worker = worker.map_or(std::ptr::null_mut(), |it| Box::into_raw(Box::new(it.clone())));
    WORKER.store(worker, SeqCst);
    WORKER_GENERATION.store(fork::generation(), SeqCst);
}

fn worker() -> Option<&'static Thread> {
    // SAFETY: the pointer is null or from `set_worker`, which never frees one.
    let worker = unsafe { WORKER.load(SeqCst).as_ref() };
    worker.filter(|_| WORKER_GENERATION.load(SeqCst) == fork::generation())
}

fn pending_signal() -> Option<i32> {
    let is_ours = WORKER_GENERATION.load(SeqCst) == fork::generation();
    Some(SIGNAL.load(SeqCst)).filter(|&signal| signal != 0 && is_ours)
}

/// Why the process is ending, if it is.
pub fn cause() -> Option<Ending> {
    let status =
        cfg!(all(target_os = "linux", target_env = "gnu")).then(|| EXIT_STATUS.load(SeqCst));
    match pending_signal() {
        Some(_) if IS_PANIC.load(SeqCst) => Some(Ending::Panic),
        Some(signal) => Some(Ending::Signal { signal }),
        None => IS_EXITING.load(SeqCst).then_some(Ending::Exit { exit_status: status }),
    }
}

/// Lets the process end, now that it has been summed up.
pub fn proceed() {
    IS_SUMMED_UP.store(true, SeqCst);
    if let Some(signal) = pending_signal() {
        // The thread that got the signal goes first, so that a core dump shows where that was.
        std::thread::sleep(Duration::from_millis(20));
        os::die(signal);
    }
}

/// Keeps a thread that has run on after a fatal signal from ending the process some other way.
pub fn wait_if_signalled() {
    if let Some(signal) = pending_signal() {
        wait_for_worker(Duration::from_secs(DEADLINE_S.into()));
        os::die(signal);
    }
}

/// False if the worker is still at it after `patience`. It is safe in a signal handler.
fn wait_for_worker(patience: Duration) -> bool {
    let start = Instant::now();
    while !IS_SUMMED_UP.load(SeqCst) && worker().is_some() {
        if start.elapsed() > patience {
            return false;
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    true
}

#[cfg(unix)]
pub use os::before_exit;
pub use os::{at_exit, catch_abort, catch_exit, catch_signals, hear_deadline, release_signals};

#[cfg(unix)]
mod os {
    use std::ffi::c_int;
    use std::ptr;

    use libc::{SIG_DFL, SIGABRT, SIGALRM, SIGPIPE, SIGXFSZ, sighandler_t};

    use super::{
        AtomicBool, DEADLINE_S, Duration, EXIT_STATUS, IS_EXITING, IS_PANIC, SIGNAL, SeqCst,
        pending_signal, wait_for_worker, wait_if_signalled, worker,
    };
    use crate::base::guard::{self, Activity};
    use crate::base::last_words;

    /// The signals that end a process whose memory is still sound.
    const SIGNALS: [c_int; 11] = [
        libc::SIGHUP,
        libc::SIGINT,
        libc::SIGQUIT,
        libc::SIGTERM,
        libc::SIGUSR1,
        libc::SIGUSR2,
        libc::SIGXCPU,
        SIGABRT,
        SIGALRM,
        SIGPIPE,
        SIGXFSZ,
    ];

    /// The worker may need a lock of the allocator's that the interrupted thread holds. So after
    /// this long that thread runs on, as it would have if the signal had come a little later.
    const HOLD: Duration = Duration::from_secs(1);

    extern "C" fn on_signal(signal: c_int) {
        let mut stack = std::mem::MaybeUninit::<libc::stack_t>::uninit();
        // SAFETY: `stack` is valid for the write, and is read only if that succeeded. All three calls
        // are safe in a handler.
        unsafe {
            // The handler of a stack overflow aborts on a stack that has no room left for more.
            if signal == SIGABRT
                && libc::sigaltstack(ptr::null(), stack.as_mut_ptr()) == 0
                && stack.assume_init_ref().ss_flags & libc::SS_ONSTACK != 0
            {
                libc::signal(signal, SIG_DFL);
                libc::raise(signal);
                return;
            }
        }
        sum_up_and_die(signal);
    }

    #[inline(never)]
    fn sum_up_and_die(signal: c_int) {
        let is_in_memtrace = guard::activity() != Activity::Program;
        // A handler that has replaced ours may call it too, and then decides what the signal means.
        // A write of memtrace's that fails is not the program's to die of.
        if handler_of(signal) != ours() || (is_in_memtrace && matches!(signal, SIGPIPE | SIGXFSZ)) {
            return;
        }
        let Some(worker) = worker() else { return die(signal) };
        if let Some(first) = pending_signal() {
            if signal == SIGALRM {
                return die(first);
            }
        } else {
            IS_PANIC.store(signal == SIGABRT && std::thread::panicking(), SeqCst);
            SIGNAL.store(signal, SeqCst);
            set_handler(SIGALRM, ours());
            // SAFETY: it has no precondition.
            unsafe { libc::alarm(DEADLINE_S) };
            // No more than an atomic swap and a system call.
            worker.unpark();
        }
        if signal == SIGABRT {
            // To return would end the process at once.
            wait_if_signalled();
        } else if !is_in_memtrace && wait_for_worker(HOLD) {
            die(SIGNAL.load(SeqCst));
        }
    }

    /// Ends the process as `signal` does by default.
    pub(super) fn die(signal: c_int) {
        if signal == SIGABRT && last_words::are_kept() {
            last_words::say(false);
        }
        set_handler(signal, SIG_DFL);
        unblock(signal);
        // SAFETY: it has no precondition.
        unsafe { libc::raise(signal) };
    }

    /// Lets the deadline's alarm reach this thread, in case the program's threads block it.
    pub fn hear_deadline() {
        if pending_signal().is_some() {
            unblock(SIGALRM);
        }
    }

    fn unblock(signal: c_int) {
        // SAFETY: all zeros is a valid set of signals, and it outlives the calls.
        unsafe {
            let mut only = std::mem::zeroed();
            libc::sigemptyset(&raw mut only);
            libc::sigaddset(&raw mut only, signal);
            libc::pthread_sigmask(libc::SIG_UNBLOCK, &raw const only, ptr::null_mut());
        }
    }

    fn ours() -> sighandler_t {
        on_signal as extern "C" fn(c_int) as sighandler_t
    }

    fn handler_of(signal: c_int) -> sighandler_t {
        // SAFETY: all zeros is a valid `sigaction`, and without a new one the call only reads.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, ptr::null(), &raw mut action);
            action.sa_sigaction
        }
    }

    /// Gives the action that it replaced.
    fn set_handler(signal: c_int, handler: sighandler_t) -> libc::sigaction {
        // SAFETY: all zeros is a valid `sigaction`. The handler is the default or `on_signal`, which
        // may run at any point.
        unsafe {
            let (mut new, mut old): (libc::sigaction, libc::sigaction) = std::mem::zeroed();
            (new.sa_sigaction, new.sa_flags) = (handler, libc::SA_RESTART);
            libc::sigaction(signal, &raw const new, &raw mut old);
            old
        }
    }

    fn replace_handler(signal: c_int, expected: sighandler_t, new: sighandler_t) {
        if handler_of(signal) == expected {
            let old = set_handler(signal, new);
            if old.sa_sigaction != expected {
                // SAFETY: this puts back what another thread set between the two calls.
                unsafe { libc::sigaction(signal, &raw const old, ptr::null_mut()) };
            }
        }
    }

    /// Catches each fatal signal that the program has left to its default action.
    pub fn catch_signals() {
        // A container's first process is sent no signal that it has no handler for.
        if std::process::id() != 1 {
            for signal in SIGNALS {
                replace_handler(signal, SIG_DFL, ours());
            }
        }
    }

    /// Sees to it that an abort or an exit says the last words. False if the program handles aborts.
    pub fn catch_abort() -> bool {
        catch_exit();
        replace_handler(SIGABRT, SIG_DFL, ours());
        handler_of(SIGABRT) == ours()
    }

    /// Gives back the signals that nothing is waiting for any more.
    pub fn release_signals() {
        let is_needed =
            |signal| worker().is_some() || (signal == SIGABRT && last_words::are_kept());
        for signal in SIGNALS.into_iter().filter(|&signal| !is_needed(signal)) {
            replace_handler(signal, ours(), SIG_DFL);
        }
    }

    /// Waits until the process has been summed up, for an exit with this status.
    pub fn before_exit(status: c_int) {
        if let Some(worker) = worker() {
            EXIT_STATUS.store(status, SeqCst);
            IS_EXITING.store(true, SeqCst);
            worker.unpark();
            wait_for_worker(Duration::from_secs(DEADLINE_S.into()));
        }
        wait_if_signalled();
        last_words::say(status == 0);
        // A library that is unloaded must leave no handler behind.
        for signal in SIGNALS {
            replace_handler(signal, ours(), SIG_DFL);
        }
    }

    /// Has an exit wait for the worker, if there is one then.
    pub fn catch_exit() {
        extern "C" fn on_exit(_: *mut libc::c_void, status: c_int) {
            before_exit(status);
        }

        static IS_HOOKED: AtomicBool = AtomicBool::new(false);
        if IS_HOOKED.swap(true, SeqCst) {
            return;
        }
        // glibc passes these hooks the status. It does so for `on_exit` too, but would go on calling
        // that after `dlclose` had unmapped it.
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        // SAFETY: this is the Itanium ABI's function, with the type of hook that glibc calls. Only
        // the address of `__dso_handle` is taken, which the linker defines in every module.
        unsafe {
            type Hook = extern "C" fn(*mut libc::c_void, c_int);
            unsafe extern "C" {
                static __dso_handle: u8;
                fn __cxa_atexit(hook: Hook, argument: *mut u8, module: *const u8) -> c_int;
            }
            __cxa_atexit(on_exit, ptr::null_mut(), &raw const __dso_handle);
        }
        #[cfg(not(all(target_os = "linux", target_env = "gnu")))]
        {
            extern "C" fn without_status() {
                on_exit(ptr::null_mut(), 0);
            }
            at_exit(without_status);
        }
    }

    /// Runs `hook` at the exit, or when the library that memtrace is in is unloaded.
    pub fn at_exit(hook: extern "C" fn()) {
        // SAFETY: the hook has the signature of one.
        unsafe { libc::atexit(hook) };
    }
}

#[cfg(not(unix))]
#[expect(missing_docs, reason = "each stands for the function above, and does nothing")]
mod os {
    pub(super) fn die(_: i32) {}
    pub fn hear_deadline() {}
    pub fn catch_signals() {}
    pub fn release_signals() {}
    pub fn catch_exit() {}
    pub fn at_exit(_: extern "C" fn()) {}
    pub fn catch_abort() -> bool {
        false
    }
}
