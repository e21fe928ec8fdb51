//! The process's resident set.

use super::malloc;
use memtrace_format::report::Resident;

/// The resident set, and what it is made of where the system tells that.
pub(crate) fn rss_with_makeup() -> (Option<u64>, Option<Resident>) {
    let Some((bytes, makeup)) = read() else { return (None, None) };
    let with_malloc = |makeup: Resident| Resident {
        malloc: malloc::lately(bytes.saturating_sub(makeup.mapped)),
        ..makeup
    };
    (Some(bytes), makeup.map(with_malloc))
}

pub(crate) fn rss_bytes() -> Option<u64> {
    Some(read()?.0)
}

#[cfg(target_os = "linux")]
fn read() -> Option<(u64, Option<Resident>)> {
    use memtrace_core::base::own_memory;
    use memtrace_core::base::sys::page_bytes;

    let mut text = [0; 128];
    // The fields are size, resident, shared, text, lib and data, in pages.
    let mut fields = str::from_utf8(read_statm(&mut text)?).ok()?.split_ascii_whitespace();
    let page = page_bytes()?;
    let mut after = |skipped| fields.nth(skipped)?.parse::<u64>().ok()?.checked_mul(page);
    let bytes = after(1)?;
    // A sandbox that only imitates the file gives zeros for the rest.
    let makeup = after(0).zip(after(2).filter(|&writable| writable > 0));
    Some((
        bytes,
        makeup.map(|(mapped, writable)| Resident {
            mapped,
            writable,
            own: own_memory::bytes(),
            malloc: None,
        }),
    ))
}

/// The program's threads read it from a descriptor that stays open: sysinfo takes some thirty times as long.
#[cfg(target_os = "linux")]
fn read_statm(text: &mut [u8]) -> Option<&[u8]> {
    use std::fs::File;
    use std::os::unix::fs::FileExt;
    use std::sync::atomic::{AtomicBool, Ordering};

    use memtrace_core::base::descriptor::Descriptor;
    use memtrace_core::base::sync::Lock;
    use memtrace_core::base::{fork, kernel_files, opener, shutdown};

    const PATH: &str = "/proc/self/statm";

    /// With the fork generation that opened it, since a child's copy reads the parent.
    static STATM: Lock<Option<(u32, Descriptor)>> = Lock::new(None);
    static IS_CLOSED_AT_EXIT: AtomicBool = AtomicBool::new(false);

    /// Or a host that loads memtrace again and again would run out of descriptors.
    extern "C" fn close() {
        STATM.try_lock().map(|mut statm| statm.take());
    }

    if opener::is_serving() {
        return kernel_files::read_into(PATH, text);
    }
    let (generation, mut statm) = (fork::generation(), STATM.lock());
    if statm.as_ref().is_none_or(|(opened_in, it)| *opened_in != generation || it.get().is_none()) {
        // First, since the new one may be given the same number.
        *statm = None;
        *statm = Some((generation, File::open(PATH).and_then(Descriptor::new).ok()?));
        if !IS_CLOSED_AT_EXIT.swap(true, Ordering::Relaxed) {
            shutdown::at_exit(close);
        }
    }
    let length = statm.as_ref()?.1.checked().ok()?.read_at(text, 0).ok()?;
    Some(&text[..length])
}

#[cfg(target_os = "macos")]
fn read() -> Option<(u64, Option<Resident>)> {
    Some((super::footprint::read()?.bytes, None))
}

/// On Windows it is the working set.
#[cfg(not(any(target_os = "linux", target_os = "macos")))]
fn read() -> Option<(u64, Option<Resident>)> {
    use memtrace_core::base::sync::Lock;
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
    Some((system.process(pid)?.memory(), None))
}
