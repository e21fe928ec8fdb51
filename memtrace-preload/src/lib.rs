//! The library that `memtrace run` loads into another program. It defines `malloc`, and records.
#![cfg(all(target_os = "linux", target_env = "gnu"))]
#![allow(unsafe_code)]

#[cfg(target_arch = "x86_64")]
mod thread_locals;

use std::ffi::c_int;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use memtrace::layer::Recorder;
use memtrace_core::base::guard::Switched;
use memtrace_core::base::{env, shutdown};
use memtrace_core::heap::native::{hooks, others};
use tracing_subscriber::layer::SubscriberExt;

// An unwinder of its own. To load the system's would keep the program from loading a newer one.
#[link(name = "gcc_eh", kind = "static", modifiers = "-bundle,+whole-archive")]
unsafe extern "C" {}

memtrace_core::define_malloc!();

static RECORDER: OnceLock<Recorder> = OnceLock::new();
/// The process that is being recorded. A child of `vfork` shares this memory, and is not.
static PID: AtomicU32 = AtomicU32::new(0);

#[used]
#[unsafe(link_section = ".init_array")]
static START: extern "C" fn() = start;

extern "C" fn start() {
    let is_heard = others::is_heard();
    let _memtrace = Switched::to_memtrace();
    let path =
        env::recording_path().filter(|_| !env::is_off() && memtrace::copies_of_memtrace() < 2);
    if path.is_none() || !is_heard {
        hooks::stop();
    }
    let Some(path) = path else { return };
    env::IS_PRELOADED.store(true, Relaxed);
    memtrace_cuda::listener::start();
    let recorder = RECORDER.get_or_init(|| Recorder::preloaded(&path));
    // This library's `tracing` is its own, and takes nothing from the program's.
    let _ = tracing::subscriber::set_global_default(
        tracing_subscriber::registry().with(recorder.clone()),
    );
    PID.store(std::process::id(), Relaxed);
    hooks::on_work_in_a_child(|| {
        RECORDER.get().inspect(|recorder| recorder.begin_as_a_child());
        PID.store(std::process::id(), Relaxed);
    });
}

/// Shells and forked workers end this way, which runs no hook.
#[unsafe(no_mangle)]
extern "C" fn _exit(status: c_int) -> ! {
    if PID.load(Relaxed) == std::process::id() {
        shutdown::before_exit(status);
    }
    loop {
        // SAFETY: this is all that the C library's `_exit` does.
        unsafe { libc::syscall(libc::SYS_exit_group, status) };
    }
}
