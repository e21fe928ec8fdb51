//! The process's resident set.

use crate::base::sync::Lock;

/// Reads `statm` from a descriptor that stays open: sysinfo takes some thirty times as long.
#[cfg(target_os = "linux")]
pub(crate) fn rss_bytes() -> Option<u64> {
    use std::fs::File;
    use std::mem::ManuallyDrop;
    use std::os::unix::fs::FileExt;

    use crate::base::fork;
    use crate::base::sys::page_bytes;

    /// The fork generation that opened it. A child's copy reads the parent, and is never closed,
    /// because the child may have closed it already and been given the number for something else.
    static STATM: Lock<Option<(u32, ManuallyDrop<File>)>> = Lock::new(None);

    let generation = fork::generation();
    let mut text = [0; 128];
    let length = {
        let mut statm = STATM.lock();
        if statm.as_ref().is_none_or(|(opened_in, _)| *opened_in != generation) {
            *statm = Some((generation, ManuallyDrop::new(File::open("/proc/self/statm").ok()?)));
        }
        statm.as_ref()?.1.read_at(&mut text, 0).ok()?
    };
    let pages: u64 = str::from_utf8(&text[..length]).ok()?.split(' ').nth(1)?.parse().ok()?;
    pages.checked_mul(page_bytes()?)
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn rss_bytes() -> Option<u64> {
    use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

    static SYSTEM: Lock<Option<System>> = Lock::new(None);

    let pid = sysinfo::get_current_pid().ok()?;
    let mut system = SYSTEM.lock();
    let system = match &mut *system {
        Some(system) => system,
        empty => empty.insert(System::new().ok()?),
    };
    let memory = ProcessRefreshKind::nothing().with_memory();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, memory);
    Some(system.process(pid)?.memory())
}
