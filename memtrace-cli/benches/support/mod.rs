//! The job that the benchmarks record, and what a child process cost.

use std::error::Error;
use std::hint::black_box;
use std::time::Duration;

use memtrace::{Probe, ProbeError, Reading, resource_scope};

#[global_allocator]
static ALLOC: memtrace::Allocator = memtrace::Allocator::system();

pub const SCOPES_A_STEP: u64 = 4;

pub struct MadeUpDevice;

impl Probe for MadeUpDevice {
    fn name(&self) -> &'static str {
        "made-up:0"
    }

    fn read(&self) -> Result<Reading, ProbeError> {
        Ok(Reading::new(30 << 30).with_total(80 << 30).with_reserved(40 << 30))
    }
}

pub fn train_step(step: u64) {
    let buffer = |kib: u64| black_box(Vec::<u8>::with_capacity(kib as usize * 1024));
    let _step = resource_scope!("train_step", fields(step));
    let _activations = resource_scope!("forward", { buffer(64 + step % 61) });
    let _gradients = resource_scope!("backward", { buffer(64 + step % 37) });
    resource_scope!("optimizer", { drop(buffer(16)) });
}

/// Waits for a child, and returns its CPU time and its peak RSS in bytes.
#[cfg(unix)]
#[expect(unsafe_code, reason = "the standard library does not give a child's resource usage")]
pub fn wait(child: &mut std::process::Child) -> Result<(Duration, u64), Box<dyn Error>> {
    let mut status = 0;
    // SAFETY: `rusage` is plain integers, for which zero is valid.
    let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
    // SAFETY: both pointers are to live values of the right types, and the child is ours to reap.
    if unsafe { libc::wait4(child.id() as libc::pid_t, &raw mut status, 0, &raw mut usage) } < 0 {
        return Err(std::io::Error::last_os_error().into());
    }
    if status != 0 {
        return Err(format!("memtrace ended with wait status {status}").into());
    }
    let time = |it: libc::timeval| Duration::new(it.tv_sec as u64, it.tv_usec as u32 * 1000);
    let rss_unit = if cfg!(target_os = "macos") { 1 } else { 1024 };
    Ok((time(usage.ru_utime) + time(usage.ru_stime), usage.ru_maxrss as u64 * rss_unit))
}

#[cfg(not(unix))]
pub fn wait(_: &mut std::process::Child) -> Result<(Duration, u64), Box<dyn Error>> {
    Err("this benchmark needs wait4".into())
}
