//! The few system calls that the standard library does not make for us.

#![allow(unsafe_code)]

#[cfg(unix)]
use crate::base::fork;

/// The processor's time-stamp counter.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Counter(());

impl Counter {
    /// `Some` where Linux keeps its own time by it, having checked that it runs steadily and the
    /// same on every core.
    pub(crate) fn steady() -> Option<Self> {
        const SOURCE: &str = "/sys/devices/system/clocksource/clocksource0/current_clocksource";
        let is_used = || std::fs::read(SOURCE).is_ok_and(|source| source == b"tsc\n");
        (cfg!(target_arch = "x86_64") && is_used()).then_some(Self(()))
    }

    #[inline]
    #[expect(clippy::unused_self, reason = "a `Counter` is the proof that there is one to read")]
    pub(crate) fn read(self) -> u64 {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: every x86-64 processor has the instruction, and it touches no memory.
        return unsafe { std::arch::x86_64::_rdtsc() };
        #[cfg(not(target_arch = "x86_64"))]
        0
    }
}

/// The size of the pages that `/proc` counts in.
#[cfg(target_os = "linux")]
pub(crate) fn page_bytes() -> Option<u64> {
    // SAFETY: `sysconf` takes no pointer and has no precondition.
    u64::try_from(unsafe { libc::sysconf(libc::_SC_PAGESIZE) }).ok()
}

/// Asks the system allocator to give freed pages back, where it can be asked.
pub(crate) fn release_free_pages() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: `malloc_trim` is thread-safe and touches only memory that is already free.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Whether the system's allocator has a few small blocks to give.
pub(crate) fn has_spare_memory() -> bool {
    use std::alloc::{GlobalAlloc, Layout, System};

    let layout = Layout::new::<[u8; 2048]>();
    // SAFETY: the layout's size is not zero, and the block goes back as it came.
    unsafe {
        let block = std::hint::black_box(System.alloc(layout));
        if !block.is_null() {
            System.dealloc(block, layout);
        }
        !block.is_null()
    }
}

/// The size past which a write to a file kills the process (`ulimit -f`).
pub(crate) fn file_size_limit() -> Option<u64> {
    #[cfg(unix)]
    {
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: `limit` is valid for the write.
        let known = unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &raw mut limit) } == 0;
        if known && limit.rlim_cur != libc::RLIM_INFINITY {
            return Some(limit.rlim_cur as _);
        }
    }
    None
}

/// Writes to standard error, and drops the text if that fails.
pub(crate) fn write_stderr(text: &str) {
    #[cfg(unix)]
    if fork::generation() > 0 {
        // A thread that did not survive the fork may hold the standard library's lock for ever.
        // SAFETY: the pointer and the length describe `text`, which outlives the call.
        unsafe { libc::write(libc::STDERR_FILENO, text.as_ptr().cast(), text.len()) };
        return;
    }
    let _ = std::io::Write::write_all(&mut std::io::stderr(), text.as_bytes());
}
