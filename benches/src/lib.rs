//! What the workers share.
//!
//! A process has one global allocator and one global subscriber, so each measurement is a process:
//! a worker under `src/bin`, given the name of a case. It prints one number, in nanoseconds
//! or bytes.

use std::hint::black_box;
use std::sync::Barrier;
use std::thread;
use std::time::{Duration, Instant};

use nix::time::ClockId;
use tracing_subscriber::prelude::*;

/// How long each measurement lasts.
const LENGTH: Duration = Duration::from_millis(120);
const BATCH: u32 = 500;

/// The case that the worker was asked for.
pub fn case() -> String {
    std::env::args().nth(1).unwrap_or_default()
}

/// A layer that wants everything and does nothing with it.
pub struct Idle;

impl<S: tracing::Subscriber> tracing_subscriber::Layer<S> for Idle {}

/// Installs a subscriber with [`Idle`] alone.
pub fn listen_idly() {
    tracing_subscriber::registry().with(Idle).init();
}

/// Installs a subscriber that wants only warnings.
pub fn listen_to_warnings() {
    tracing_subscriber::registry().with(tracing::level_filters::LevelFilter::WARN).init();
}

/// Calls `work` for `length`, and says how often.
fn repeat(length: Duration, work: impl Fn()) -> f64 {
    let (start, mut calls) = (Instant::now(), 0.0);
    while start.elapsed() < length {
        for _ in 0..BATCH {
            work();
        }
        calls += f64::from(BATCH);
    }
    calls
}

/// The wall time of a call, while `threads` threads all make them.
///
/// # Panics
///
/// When `work` does.
pub fn time_a_call(threads: u32, work: impl Fn() + Sync) -> f64 {
    let all_warm = Barrier::new(threads as usize);
    let time = || {
        repeat(LENGTH / 4, &work);
        all_warm.wait();
        let start = Instant::now();
        let calls = repeat(LENGTH, &work);
        start.elapsed().as_nanos() as f64 / calls
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..threads).map(|_| scope.spawn(time)).collect();
        let count = threads.len() as f64;
        threads.into_iter().map(|thread| thread.join().unwrap()).sum::<f64>() / count
    })
}

/// The CPU time of all threads for a call, up to and including `finish`, since a profiler may leave
/// work to a thread of its own.
///
/// # Panics
///
/// Where the process has no CPU clock.
pub fn cpu_time_a_call(work: impl Fn(), finish: impl FnOnce()) -> f64 {
    let cpu_time = || Duration::from(ClockId::CLOCK_PROCESS_CPUTIME_ID.now().unwrap());
    repeat(Duration::from_millis(1), &work);
    let start = cpu_time();
    // Long enough for the cost of finishing to be small beside that of the calls.
    let calls = repeat(LENGTH * 4, &work);
    finish();
    cpu_time().saturating_sub(start).as_nanos() as f64 / calls
}

/// Allocates a block from the global allocator and frees it.
#[inline]
pub fn allocate(bytes: usize) {
    drop(black_box(Vec::<u8>::with_capacity(black_box(bytes))));
}

#[expect(unsafe_code, reason = "calls the C library")]
fn malloc_and_free() {
    // SAFETY: the block is freed once, and never used.
    unsafe { nix::libc::free(black_box(nix::libc::malloc(black_box(64)))) };
}

/// The time that it takes to build, thin out and drop some maps of short texts.
fn churn() -> f64 {
    let start = Instant::now();
    for round in 0..20 {
        let entry =
            |key: u32| (format!("key {}", key * 7 + round), vec![key; key as usize % 24 + 1]);
        let mut map: std::collections::BTreeMap<_, _> = (0..50_000).map(entry).collect();
        map.retain(|key, _| key.len() % 2 == 0);
        black_box(map);
    }
    start.elapsed().as_nanos() as f64
}

/// The cases that every allocator has.
///
/// # Panics
///
/// On any other case.
pub fn allocation_case(case: &str) -> f64 {
    match case {
        "small" => time_a_call(1, || allocate(64)),
        "small-2" => time_a_call(2, || allocate(64)),
        "malloc" => time_a_call(1, malloc_and_free),
        "malloc-2" => time_a_call(2, malloc_and_free),
        "churn" => churn(),
        "large" => time_a_call(1, || allocate(256 << 10)),
        "large-2" => time_a_call(2, || allocate(256 << 10)),
        _ => panic!("there is no case {case:?}"),
    }
}
