//! Very many scopes, on threads and in tasks, into a summary and a capped recording.

use std::hint::black_box;
use std::time::Instant;
use std::{fs, thread};

use memtrace::layer::{Recorder, Summary};
use memtrace::{Snapshot, resource_scope, track_resources};
use tracing_subscriber::prelude::*;

use crate::{Result, require};

const THREADS: u64 = 8;
const TASKS: u64 = 10_000;
const ROUNDS: u64 = 10;
const WARM_UP_ROUNDS: usize = 2;
const MIB: u64 = 1 << 20;
const CAP_BYTES: u64 = 16 * MIB;

/// Two scopes, with a small block and now and then a large one.
#[track_resources(fast, fields(call))]
fn step(call: u64) {
    let bytes = if call.is_multiple_of(16) { 64 << 10 } else { 64 };
    resource_scope!("inner", fast, { drop(black_box(Vec::<u8>::with_capacity(bytes))) });
}

/// One scope around `steps` steps, open at the same time as every other task's.
#[track_resources]
async fn task(steps: u64, all_open: std::sync::Arc<tokio::sync::Barrier>) {
    for call in 0..steps {
        step(call);
        if call.is_multiple_of(8) {
            tokio::task::yield_now().await;
        }
    }
    all_open.wait().await;
}

/// What the process holds between two rounds, and the most that its heap held during one.
#[derive(Clone, Copy, Debug)]
struct Holdings {
    heap: u64,
    heap_peak: u64,
    rss: u64,
    descriptors: usize,
    threads: usize,
}

pub fn run(scopes: u64) -> Result {
    let directory = tempfile::tempdir()?;
    let recording = directory.path().join("run.jsonl");
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(4).build()?;
    let heap_before = Snapshot::capture().heap_bytes.ok_or("no heap figure")?;
    let summary = Summary::new();
    let recorder = Recorder::new(&recording).with_max_bytes(CAP_BYTES);
    tracing_subscriber::registry().with(summary.clone()).with(recorder).init();

    // Half of the scopes are the threads' and half the tasks', and a step is two.
    let steps_each = |workers| (scopes / ROUNDS / 4).div_ceil(workers);
    let made =
        ROUNDS * (1 + TASKS + 2 * (THREADS * steps_each(THREADS) + TASKS * steps_each(TASKS)));
    let work = || {
        let all_open = std::sync::Arc::new(tokio::sync::Barrier::new(TASKS as usize));
        let tasks: Vec<_> =
            (0..TASKS).map(|_| runtime.spawn(task(steps_each(TASKS), all_open.clone()))).collect();
        let threads: Vec<_> = (0..THREADS)
            .map(|_| steps_each(THREADS))
            .map(|steps| thread::spawn(move || (0..steps).for_each(step)))
            .collect();
        threads.into_iter().all(|thread| thread.join().is_ok())
            && tasks.into_iter().all(|task| runtime.block_on(task).is_ok())
    };

    let (start, mut rounds) = (Instant::now(), Vec::new());
    for round in 1..=ROUNDS {
        let (finished, report) = memtrace::measure("round", work);
        require(finished, "a worker panicked")?;
        require(fs::metadata(&recording)?.len() <= CAP_BYTES, "the recording passed its cap")?;
        let ours = |bytes: Option<u64>| bytes.unwrap_or(u64::MAX).saturating_sub(heap_before);
        let holdings = Holdings {
            heap: ours(report.process_heap_bytes),
            heap_peak: ours(report.process_heap_peak_bytes),
            rss: report.rss_bytes.ok_or("no RSS figure")?,
            descriptors: lasting_entries("/proc/self/fd")?,
            threads: lasting_entries("/proc/self/task")?,
        };
        println!("round {round:2}: {holdings}");
        rounds.push(holdings);
    }

    let overview = summary.overview();
    let counted: u64 = overview.scopes.iter().map(|stats| stats.calls).sum();
    println!("{made} scopes made and {counted} counted in {:.0?}\n{overview}", start.elapsed());
    require(counted == made, "calls were lost")?;
    let warm = rounds[WARM_UP_ROUNDS];
    for later in &rounds[WARM_UP_ROUNDS..] {
        require(later.heap < warm.heap + MIB, "memtrace's memory is not flat")?;
        require(later.heap_peak < 32 * MIB, "the heap passed 32 MiB, tokio's tasks included")?;
        require(later.descriptors == warm.descriptors, "a descriptor leaked")?;
        require(later.threads == warm.threads, "a thread leaked")?;
    }
    Ok(())
}

/// The fewest entries that `folder` has over half a second. The kernel lists a thread for a moment
/// after it has been joined, and memtrace's thread opens files to read and to trim.
fn lasting_entries(folder: &str) -> std::io::Result<usize> {
    (0..25).try_fold(usize::MAX, |fewest, _| {
        thread::sleep(std::time::Duration::from_millis(20));
        Ok(fewest.min(fs::read_dir(folder)?.count()))
    })
}

impl std::fmt::Display for Holdings {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { descriptors, threads, .. } = self;
        let [heap, peak, rss] =
            [self.heap, self.heap_peak, self.rss].map(|bytes| bytes as f64 / MIB as f64);
        write!(
            f,
            "heap {heap:.2} MiB, at its peak {peak:.1} MiB, RSS {rss:.1} MiB, \
             {descriptors} descriptors, {threads} threads"
        )
    }
}
