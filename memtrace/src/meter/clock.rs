//! Time, counted from memtrace's first use in the process.

use std::sync::OnceLock;
use std::time::{Instant, SystemTime};

use crate::sync::cached;

/// Nanoseconds since the origin.
#[inline]
pub(crate) fn now_ns() -> u64 {
    static ORIGIN: OnceLock<Instant> = OnceLock::new();
    let elapsed = cached(&ORIGIN, Instant::now).elapsed();
    elapsed.as_secs() * 1_000_000_000 + u64::from(elapsed.subsec_nanos())
}

/// The origin on the wall clock, in milliseconds since 1970.
pub(crate) fn origin_unix_ms() -> u64 {
    let since_origin = u128::from(now_ns());
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    (now.as_nanos().saturating_sub(since_origin) / 1_000_000) as u64
}
