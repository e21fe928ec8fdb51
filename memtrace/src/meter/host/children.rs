//! The process's descendants, whose memory counts against the same limit.

use std::collections::HashMap;

use memtrace_core::base::kernel_files;

use crate::meter::status::Status;

/// Whether the process has a child. It reaps none.
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "a system call that the standard library lacks")]
pub(super) fn exist() -> bool {
    let mut info = std::mem::MaybeUninit::zeroed();
    // SAFETY: `info` is valid for the write.
    unsafe {
        libc::waitid(
            libc::P_ALL,
            0,
            info.as_mut_ptr(),
            libc::WEXITED | libc::WNOHANG | libc::WNOWAIT,
        ) == 0
    }
}

#[cfg(not(target_os = "linux"))]
pub(super) fn exist() -> bool {
    false
}

/// What they hold together: the sum of their proportional shares of each page.
pub(super) fn bytes() -> u64 {
    let mut by_parent = HashMap::<u32, Vec<u32>>::new();
    for (id, parent) in kernel_files::of_each("/proc", "stat", parent_in) {
        by_parent.entry(parent).or_default().push(id);
    }
    let (mut parents, mut sum) = (vec![std::process::id()], 0);
    while let Some(parent) = parents.pop() {
        for child in by_parent.remove(&parent).unwrap_or_default() {
            // Between `vfork` and `exec` a child has its parent's very memory.
            let sizes = |id| kernel_files::read(&format!("/proc/{id}/statm"));
            sum += if sizes(child) == sizes(parent) { 0 } else { share_of(child).unwrap_or(0) };
            parents.push(child);
        }
    }
    sum
}

/// It follows the name, which is in brackets and may hold anything, and the state.
fn parent_in(stat: &[u8]) -> Option<u32> {
    let after_name = stat.rsplit(|&byte| byte == b')').next()?;
    str::from_utf8(after_name).ok()?.split_ascii_whitespace().nth(1)?.parse().ok()
}

fn share_of(id: u32) -> Option<u64> {
    Status::of(&format!("/proc/{id}/smaps_rollup")).bytes("Pss:")
}
