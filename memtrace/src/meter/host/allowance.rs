//! Keeps a slow reading to a share of the time.

use memtrace_core::base::clock;

/// What may be spent ahead, so that a short run is read often enough.
const CREDIT_NS: u64 = 25_000_000;

/// One part in `SHARE` of the time that passes.
#[derive(Debug, Default)]
pub(super) struct Allowance<const SHARE: u64> {
    paid_off_at_ns: u64,
}

impl<const SHARE: u64> Allowance<SHARE> {
    /// Runs `work`, unless earlier work has used the time up.
    pub(super) fn spend<T>(&mut self, work: impl FnOnce() -> T) -> Option<T> {
        (self.paid_off_at_ns <= clock::now_ns() + CREDIT_NS * SHARE).then(|| self.overdraw(work))
    }

    /// Runs `work` in any case. Later work waits until it is paid off.
    pub(super) fn overdraw<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let (now_ns, start_ns, result) = (clock::now_ns(), cpu_time_ns(), work());
        let spent_ns = cpu_time_ns().saturating_sub(start_ns);
        self.paid_off_at_ns = self.paid_off_at_ns.max(now_ns) + spent_ns * SHARE;
        result
    }
}

/// This thread's and its opener's. By the wall clock, one turn off a busy core would cost minutes of readings.
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "a clock that the standard library lacks")]
fn cpu_time_ns() -> u64 {
    let read = |clock| {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: `time` is valid for the write.
        unsafe { libc::clock_gettime(clock, &raw mut time) };
        time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
    };
    read(libc::CLOCK_THREAD_CPUTIME_ID) + memtrace_core::base::opener::cpu_clock().map_or(0, read)
}

#[cfg(not(target_os = "linux"))]
fn cpu_time_ns() -> u64 {
    clock::now_ns()
}
