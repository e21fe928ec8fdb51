//! What the runtime's tests share.

use std::hint::black_box;

/// Bytes in a MiB, signed like a delta.
pub const MIB: i64 = 1 << 20;

/// A block of exactly this many bytes that the optimiser cannot remove. Its pages are not touched.
pub fn block(bytes: i64) -> Vec<u8> {
    black_box(Vec::with_capacity(bytes as usize))
}

/// Asserts that a figure is `mib` MiB, give or take what threads, tasks and channels allocate.
///
/// # Panics
///
/// When it is absent, or off by more than a quarter of a MiB.
#[track_caller]
pub fn assert_mib(figure: Option<impl Into<i128>>, mib: i64) {
    let bytes = figure.expect("the figure is known").into();
    let off = bytes.abs_diff((mib * MIB).into());
    assert!(off < 256 << 10, "expected {mib} MiB, found {:.3}", bytes as f64 / MIB as f64);
}

/// Lets the address space grow by no more than `bytes`, as `ulimit -v` does.
///
/// # Panics
///
/// When the limit cannot be set.
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "sets a limit")]
pub fn limit_address_space(bytes: u64) {
    let statm = std::fs::read_to_string("/proc/self/statm").unwrap();
    let in_use = statm.split(' ').next().unwrap().parse::<u64>().unwrap() * 4096;
    let limit = libc::rlimit { rlim_cur: in_use + bytes, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: `limit` is valid for the read.
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_AS, &raw const limit) }, 0);
}
