//! Time, counted from memtrace's first use in the process.
//!
//! The processor's counter takes less than half as long to read as `Instant`, which matters to a
//! `fast` scope, but its rate has to be learnt. quanta spins for that at first use, for up to 200 ms.
//! Here `Instant` serves for the first moments, and the rate falls out of the time that they took.

use std::sync::OnceLock;
use std::time::{Instant, SystemTime};

use crate::base::sync::cached;
use crate::base::sys::Counter;

/// A pair of readings is good to some 30 ns, so this gives the rate to about a part in a million.
const LEARNING_NS: u64 = 20_000_000;
/// A pair whose readings lie further apart was interrupted.
const MAX_PAIR_TICKS: u64 = 1000;

static ORIGIN: OnceLock<Origin> = OnceLock::new();
static RATE: OnceLock<Rate> = OnceLock::new();

struct Origin {
    instant: Instant,
    counter: Option<(Counter, u64)>,
}

struct Rate {
    counter: Counter,
    /// When it was learnt, on both clocks.
    ticks: u64,
    ns: u64,
    /// In units of 2^-32.
    ns_a_tick: u64,
}

/// Nanoseconds since the origin. On another core it may read a little less, so subtract with care.
#[inline]
pub(crate) fn now_ns() -> u64 {
    // The counter starts again when some machines wake from sleep.
    if let Some(rate) = RATE.get()
        && let Some(ticks) = rate.counter.read().checked_sub(rate.ticks)
    {
        return rate.ns + ((u128::from(ticks) * u128::from(rate.ns_a_tick)) >> 32) as u64;
    }
    from_the_system()
}

/// Nanoseconds since an earlier [`now_ns`].
#[inline]
pub(crate) fn since_ns(start_ns: u64) -> u64 {
    now_ns().saturating_sub(start_ns)
}

#[inline(never)]
fn from_the_system() -> u64 {
    let origin = cached(&ORIGIN, || {
        match Counter::steady().and_then(|counter| Some((counter, pair(counter)?))) {
            Some((counter, (instant, ticks))) => {
                Origin { instant, counter: Some((counter, ticks)) }
            }
            None => Origin { instant: Instant::now(), counter: None },
        }
    });
    let ns_at = |instant: Instant| instant.duration_since(origin.instant).as_nanos() as u64;
    let now = ns_at(Instant::now());
    if now >= LEARNING_NS
        && RATE.get().is_none()
        && let Some((counter, origin_ticks)) = origin.counter
        && let Some((instant, ticks)) = pair(counter)
        && ticks > origin_ticks
    {
        let ns = ns_at(instant);
        let ns_a_tick = ((u128::from(ns) << 32) / u128::from(ticks - origin_ticks)) as u64;
        cached(&RATE, || Rate { counter, ticks, ns, ns_a_tick });
    }
    now
}

/// One moment on both clocks.
fn pair(counter: Counter) -> Option<(Instant, u64)> {
    let attempt = |_| (counter.read(), Instant::now(), counter.read());
    let gap = |&(before, _, after): &(u64, Instant, u64)| after.wrapping_sub(before);
    let (before, instant, after) =
        (0..8).map(attempt).min_by_key(gap).filter(|best| gap(best) <= MAX_PAIR_TICKS)?;
    Some((instant, before.midpoint(after)))
}

/// The origin on the wall clock, in milliseconds since 1970.
pub(crate) fn origin_unix_ms() -> u64 {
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
        let system_ns = || ORIGIN.get().unwrap().instant.elapsed().as_nanos() as u64;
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
        assert_eq!(RATE.get().is_some(), ORIGIN.get().unwrap().counter.is_some());
    }
}
