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
