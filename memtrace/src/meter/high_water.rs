//! The highest that the resident set has been, by the kernel's own mark.
//!
//! The mark is never reset: the program, or whatever watches it, may be reading it too.

/// A peak of the resident set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct RssPeak {
    pub(crate) bytes: u64,
    /// If not, it is a lower bound.
    pub(crate) exact: bool,
}

/// The resident set at one edge of a call.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Edge {
    pub(crate) rss_bytes: Option<u64>,
    pub(crate) mark_bytes: Option<u64>,
}

impl RssPeak {
    /// A mark that rose was set during the call. One that did not hides what happened below it.
    pub(crate) fn between(entry: Edge, exit: Edge) -> Option<Self> {
        let risen = exit.mark_bytes.filter(|&now| entry.mark_bytes.is_some_and(|then| now > then));
        // The mark is kept from counters that may be some pages behind the resident set's.
        let bytes = risen.max(entry.rss_bytes).max(exit.rss_bytes)?;
        Some(Self { bytes, exact: risen.is_some() })
    }
}

#[cfg(target_os = "linux")]
pub(crate) use linux::mark_bytes;

#[cfg(target_os = "macos")]
pub(crate) fn mark_bytes() -> Option<u64> {
    Some(super::footprint::read()?.mark_bytes)
}

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
pub(crate) fn mark_bytes() -> Option<u64> {
    None
}

/// `VmHWM` in `/proc/self/status` is the mark, and takes longer to read than a whole scope.
/// `getrusage` is quick, but after `exec` it gives the former program's mark until ours passes that.
#[cfg(target_os = "linux")]
mod linux {
    use std::cell::Cell;
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

    use memtrace_core::base::sync::Lock;
    use memtrace_core::base::{clock, fork, kernel_files};

    /// How long a reading stands for the mark, so that scopes which follow one another closely share
    /// one. A thread faults in fewer pages meanwhile than the kernel's own counters may be off by.
    const FRESH_NS: u64 = 10_000;

    /// What is known while `getrusage` may be giving the former program's mark.
    #[derive(Clone, Copy)]
    struct Reading {
        generation: u32,
        usage: Usage,
        mark_bytes: u64,
    }

    #[derive(Clone, Copy, PartialEq, Eq)]
    struct Usage {
        max_rss_bytes: u64,
        page_faults: u64,
    }

    pub(crate) fn mark_bytes() -> Option<u64> {
        thread_local! {
            static MARK_BYTES: Cell<Option<u64>> = const { Cell::new(None) };
            static STALE_AT_NS: Cell<u64> = const { Cell::new(0) };
        }

        let now_ns = clock::now_ns();
        if now_ns >= STALE_AT_NS.get() {
            MARK_BYTES.set(read());
            STALE_AT_NS.set(now_ns + FRESH_NS);
        }
        MARK_BYTES.get()
    }

    fn read() -> Option<u64> {
        static USAGE_IS_OURS: AtomicBool = AtomicBool::new(false);
        static LATEST: Lock<Option<Reading>> = Lock::new(None);

        if USAGE_IS_OURS.load(Relaxed) {
            // The mark is the process's either way, and this spares the kernel a sum over threads.
            return Some(usage(libc::RUSAGE_THREAD)?.max_rss_bytes);
        }
        let (usage, generation) = (usage(libc::RUSAGE_SELF)?, fork::generation());
        let mut latest = LATEST.lock();
        // The resident set grows by page faults, so without one the mark stands where it stood.
        if let Some(it) = latest.filter(|it| (it.generation, it.usage) == (generation, usage)) {
            return Some(it.mark_bytes);
        }
        let mark_bytes = read_status()?;
        *latest = Some(Reading { generation, usage, mark_bytes });
        USAGE_IS_OURS.store(usage.max_rss_bytes <= mark_bytes, Relaxed);
        Some(mark_bytes)
    }

    #[expect(unsafe_code, reason = "a system call that the standard library lacks")]
    fn usage(who: libc::c_int) -> Option<Usage> {
        let mut usage = std::mem::MaybeUninit::<libc::rusage>::zeroed();
        // SAFETY: `usage` is valid for the write, and as it holds only integers, zeros are valid too.
        let usage = unsafe {
            (libc::getrusage(who, usage.as_mut_ptr()) == 0).then(|| usage.assume_init())?
        };
        Some(Usage {
            max_rss_bytes: usage.ru_maxrss as u64 * 1024,
            page_faults: (usage.ru_minflt + usage.ru_majflt) as u64,
        })
    }

    fn read_status() -> Option<u64> {
        // The line comes early, after nothing long but the list of groups.
        let mut text = [0; 8192];
        let text = kernel_files::read_into("/proc/self/status", &mut text)?;
        let mut lines = text.split(|&byte| byte == b'\n');
        let kib = lines.find_map(|line| line.strip_prefix(b"VmHWM:")?.strip_suffix(b"kB"))?;
        str::from_utf8(kib).ok()?.trim().parse::<u64>().ok()?.checked_mul(1024)
    }
}
