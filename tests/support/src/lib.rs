//! What the test crates share: a process for each scenario, and ways to see what scopes report.

mod child;
mod events;
mod recording;

use std::time::{Duration, Instant};

pub use child::{Finished, Isolated, isolated, isolated_until, isolated_with, skip};
pub use events::{Event, Events, collect, only};
pub use recording::lines_of;

/// Bytes in a KiB.
pub const KIB: u64 = 1 << 10;
/// Bytes in a MiB.
pub const MIB: u64 = 1 << 20;
/// Bytes in a GiB.
pub const GIB: u64 = 1 << 30;

/// Settings for a property test that draws the same `cases` on every run.
pub fn seeded(cases: u32) -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        cases,
        rng_seed: proptest::test_runner::RngSeed::Fixed(0x6d65_6d74),
        failure_persistence: None,
        ..Default::default()
    }
}

/// Waits for what another thread will do.
///
/// # Panics
///
/// After a minute.
pub fn wait_until(is_done: impl Fn() -> bool) {
    let start = Instant::now();
    while !is_done() {
        assert!(start.elapsed() < Duration::from_mins(1), "it never happened");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// The percentage of the resident set that a printed summary leaves as `other`.
///
/// # Panics
///
/// When the summary does not divide the resident set.
pub fn other_rss_percent(printed: &str) -> u32 {
    let (_, block) = printed.split_once("PEAK RSS").expect(printed);
    let line =
        block.lines().take_while(|it| !it.is_empty()).find_map(|it| it.strip_suffix("%  other"));
    line.and_then(|it| it.rsplit(' ').next()?.parse().ok()).unwrap_or(0)
}
