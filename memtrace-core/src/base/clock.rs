//! Time, counted from memtrace's first use in the process.
//!
//! The processor's counter takes less than half as long to read as `Instant`, which matters to a
//! `fast` scope, but its rate has to be learnt. quanta spins for that at first use, for up to 200 ms.
//! Here `Instant` serves for the first moments, and the rate falls out of the time that they took.

use std::sync::OnceLock;
use std::time::{Instant, SystemTime};

use crate::base::sync::cached;
use crate::base::sys;

/// A pair of readings is good to some 30 ns, so this gives the rate to about a part in a million.
const LEARNING_NS: u64 = 20_000_000;
/// A pair whose readings lie further apart was interrupted.
const MAX_PAIR_TICKS: u64 = 1000;

/// With the counter then, unless every reading of the two was interrupted.
static ORIGIN: OnceLock<(Instant, Option<u64>)> = OnceLock::new();
static RATE: OnceLock<Rate> = OnceLock::new();

struct Rate {
    /// When it was learnt, on both clocks.
    ticks: u64,
    ns: u64,
    /// In units of 2^-32.
    ns_a_tick: u64,
}

/// Nanoseconds since the origin. On another core it may read a little less, so subtract with care.
#[inline]
pub fn now_ns() -> u64 {
    by_the_counter().unwrap_or_else(|| by_the_system(true))
}

/// [`now_ns`] for the allocator, which must not open a file to learn whether the counter is steady.
#[inline]
pub fn now_ns_in_allocator() -> u64 {
    by_the_counter().unwrap_or_else(|| by_the_system(false))
}

/// Nanoseconds since an earlier [`now_ns`].
#[inline]
pub fn since_ns(start_ns: u64) -> u64 {
    now_ns().saturating_sub(start_ns)
}

#[inline]
fn by_the_counter() -> Option<u64> {
    let rate = RATE.get()?;
    // The counter starts again when some machines wake from sleep.
    let ticks = sys::counter().checked_sub(rate.ticks)?;
    Some(rate.ns + ((u128::from(ticks) * u128::from(rate.ns_a_tick)) >> 32) as u64)
}

#[inline(never)]
fn by_the_system(may_learn: bool) -> u64 {
    static IS_STEADY: OnceLock<bool> = OnceLock::new();

    let &(origin, origin_ticks) = cached(&ORIGIN, || {
        pair().map_or_else(|| (Instant::now(), None), |(instant, ticks)| (instant, Some(ticks)))
    });
    let ns_at = |instant: Instant| instant.duration_since(origin).as_nanos() as u64;
    if may_learn
        && *cached(&IS_STEADY, sys::is_counter_steady)
        && ns_at(Instant::now()) >= LEARNING_NS
        && let Some((origin_ticks, (instant, ticks))) =
            origin_ticks.and_then(|it| Some((it, pair()?)))
        && ticks > origin_ticks
    {
        let ns = ns_at(instant);
        let ns_a_tick = ((u128::from(ns) << 32) / u128::from(ticks - origin_ticks)) as u64;
        cached(&RATE, || Rate { ticks, ns, ns_a_tick });
    }
    ns_at(Instant::now())
}

/// One moment on both clocks.
fn pair() -> Option<(Instant, u64)> {
    let attempt = |_| (sys::counter(), Instant::now(), sys::counter());
    let gap = |&(before, _, after): &(u64, Instant, u64)| after.wrapping_sub(before);
    let (before, instant, after) =
        (0..8).map(attempt).min_by_key(gap).filter(|best| gap(best) <= MAX_PAIR_TICKS)?;
    Some((instant, before.midpoint(after)))
}

/// The origin on the wall clock, in milliseconds since 1970.
pub fn origin_unix_ms() -> u64 {
    let since_origin = u128::from(now_ns());
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    (now.as_nanos().saturating_sub(since_origin) / 1_000_000) as u64
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn it_keeps_to_the_system_clock_before_and_after_learning_its_rate() {
        now_ns();
        let system_ns = || ORIGIN.get().unwrap().0.elapsed().as_nanos() as u64;
        for _ in 0..20 {
            let (before, ours, after) = (system_ns(), now_ns(), system_ns());
            // Time synchronization may slew the system's clock by 500 parts in a million.
            let slack = after / 1000;
            assert!(
                (before - slack.min(before)..=after + slack).contains(&ours),
                "{before} {ours} {after}"
            );
            std::thread::sleep(Duration::from_millis(10));
        }
        assert_eq!(RATE.get().is_some(), sys::is_counter_steady());
    }
}
