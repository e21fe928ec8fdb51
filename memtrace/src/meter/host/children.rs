//! The process's descendants, whose memory counts against the same limit.

use std::collections::HashMap;
use std::fs;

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
    for entry in fs::read_dir("/proc").into_iter().flatten().flatten() {
        let id = entry.file_name().to_str().and_then(|name| name.parse().ok());
        if let Some((id, parent)) = id.and_then(|id| Some((id, parent_of(id)?))) {
            by_parent.entry(parent).or_default().push(id);
        }
    }
    let (mut parents, mut sum) = (vec![std::process::id()], 0);
    while let Some(parent) = parents.pop() {
        for child in by_parent.remove(&parent).unwrap_or_default() {
            // Between `vfork` and `exec` a child has its parent's very memory.
            let sizes = |id| read(id, "statm");
            sum += if sizes(child) == sizes(parent) { 0 } else { share_of(child).unwrap_or(0) };
            parents.push(child);
        }
    }
    sum
}

fn read(id: u32, file: &str) -> Option<String> {
    Some(String::from_utf8_lossy(&fs::read(format!("/proc/{id}/{file}")).ok()?).into_owned())
}

/// It follows the name, which is in brackets and may hold anything, and the state.
fn parent_of(id: u32) -> Option<u32> {
    read(id, "stat")?.rsplit_once(')')?.1.split_ascii_whitespace().nth(1)?.parse().ok()
}

fn share_of(id: u32) -> Option<u64> {
    crate::meter::status::Status::of(read(id, "smaps_rollup")?).bytes("Pss:")
}
