//! The process's threads, as Linux lists them.

use std::collections::BTreeMap;
use std::ops::Range;

use memtrace_core::base::kernel_files;
use memtrace_format::host::Threads;
use memtrace_format::units::without_numbers;

const TASKS: &str = "/proc/self/task";

/// The name that the most threads have.
pub(super) fn commonest() -> Option<Threads> {
    let mut counts = BTreeMap::<String, u64>::new();
    let padded = |name: &[u8]| {
        let mut padded = [b' '; 16];
        padded.get_mut(..name.len())?.copy_from_slice(name);
        Some(padded)
    };
    for (_, name) in kernel_files::of_each(TASKS, "comm", padded) {
        let name = String::from_utf8_lossy(&name);
        *counts.entry(without_numbers(name.trim_end()).collect()).or_default() += 1;
    }
    counts.into_iter().max_by_key(|it| it.1).map(|(name, count)| Threads { name, count })
}

/// An address at the top of each thread's stack, in order. The C library keeps its record of a
/// thread there, and has told the kernel where the list of robust mutexes in that is.
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "a system call that the standard library lacks")]
pub(super) fn stack_tops() -> Vec<u64> {
    let top = |id: u32| {
        let (mut list, mut length) = (0_usize, 0_usize);
        // SAFETY: both pointers are valid for the writes, and the list itself is never read.
        let status =
            unsafe { libc::syscall(libc::SYS_get_robust_list, id, &raw mut list, &raw mut length) };
        (status == 0).then_some(list as u64)
    };
    let mut tops: Vec<_> = kernel_files::ids_in(TASKS).into_iter().filter_map(top).collect();
    tops.sort_unstable();
    tops
}

/// How much of some anonymous memory is resident. It starts at a page.
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "a system call that the standard library lacks")]
pub(super) fn resident_bytes(addresses: Range<u64>) -> u64 {
    const PAGES: usize = 4096;

    let page = memtrace_core::base::sys::page_bytes().unwrap_or(4096);
    let count = |start: u64| {
        let (mut pages, bytes) = ([0_u8; PAGES], (addresses.end - start).min(PAGES as u64 * page));
        // SAFETY: `pages` has a byte for each page, and the call fails for what is no longer mapped.
        unsafe {
            libc::mincore(
                std::ptr::without_provenance_mut(start as usize),
                bytes as usize,
                pages.as_mut_ptr(),
            )
        };
        pages.iter().map(|&state| u64::from(state & 1)).sum::<u64>()
    };
    addresses.clone().step_by(PAGES * page as usize).map(count).sum::<u64>() * page
}

#[cfg(not(target_os = "linux"))]
pub(super) fn stack_tops() -> Vec<u64> {
    Vec::new()
}

#[cfg(not(target_os = "linux"))]
pub(super) fn resident_bytes(_: Range<u64>) -> u64 {
    0
}
