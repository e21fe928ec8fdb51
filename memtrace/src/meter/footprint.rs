//! What stands for the resident set on macOS.
//!
//! The system ends a process for its physical footprint. That counts compressed pages and Metal's
//! buffers, which the resident set lacks, and leaves out clean pages of files.

/// The process's physical footprint.
#[derive(Clone, Copy, Debug)]
pub(super) struct Footprint {
    pub(super) bytes: u64,
    /// The highest that it has been.
    pub(super) mark_bytes: u64,
}

#[expect(unsafe_code, reason = "a system call that the standard library lacks")]
pub(super) fn read() -> Option<Footprint> {
    let mut usage = std::mem::MaybeUninit::<libc::rusage_info_v4>::zeroed();
    // SAFETY: the call fills the struct of the version that it is given, although its parameter is
    // declared as a pointer to a pointer. The struct holds only integers, so zeros are valid too.
    let usage = unsafe {
        let status =
            libc::proc_pid_rusage(libc::getpid(), libc::RUSAGE_INFO_V4, usage.as_mut_ptr().cast());
        (status == 0).then(|| usage.assume_init())?
    };
    Some(Footprint {
        bytes: usage.ri_phys_footprint,
        mark_bytes: usage.ri_lifetime_max_phys_footprint,
    })
}
