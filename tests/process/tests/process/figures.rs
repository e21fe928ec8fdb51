//! Figures that small blocks, many threads or long text could make wrong.

use std::hint::black_box;
use std::sync::{Barrier, mpsc};

use memtrace::{Budget, Report, measure, resource_scope};
use test_support::{KIB, MIB};

use crate::support::Program;

/// Sends `count` blocks through a channel that holds eight, to a thread that frees them.
fn produce(count: u64, bytes: u64) -> Report {
    let (sender, receiver) = mpsc::sync_channel::<Vec<u8>>(8);
    let consumer = std::thread::spawn(move || receiver.into_iter().for_each(drop));
    let send = |_| sender.send(Vec::with_capacity(bytes as usize)).unwrap();
    let ((), report) = measure("produce", || (0..count).for_each(send));
    drop(sender);
    consumer.join().unwrap();
    report
}

#[test]
fn a_producer_is_not_charged_for_what_its_consumer_has_freed() {
    let mut program = Program::new(|_| {
        let _memtrace = memtrace::init();
        for bytes in [500, 16 * KIB, 32 * KIB - 1] {
            let report = produce(128 * MIB / bytes.max(2 * KIB), bytes);
            assert!(report.heap_estimated);
            assert!(report.heap_peak_delta_bytes <= report.process_heap_peak_bytes, "{report:?}");
            report.check(&Budget::new().heap(MIB)).unwrap();
        }
        assert!(!produce(3, 100).heap_estimated);
    });
    let ran = program.run("").succeeded();
    assert!(ran.rows("produce")[0][5].starts_with('≈'), "{}", ran.stderr);
}

#[test]
fn the_heap_has_the_small_blocks_of_threads_that_are_idle() {
    let mut program = Program::new(|mode| {
        const THREADS: u64 = 400;
        let barrier = Barrier::new(THREADS as usize + 1);
        let hold = || {
            let warm_up = if mode == "warm" { 1..2000 } else { 0..0 };
            warm_up.for_each(|size| drop(black_box(Vec::<u8>::with_capacity(size * 15))));
            let _held = black_box([(); 2].map(|()| Vec::<u8>::with_capacity(30_000)));
            barrier.wait();
            barrier.wait();
        };
        let report = std::thread::scope(|scope| {
            (0..THREADS).for_each(|_| drop(scope.spawn(hold)));
            barrier.wait();
            let ((), report) = measure("look", || ());
            barrier.wait();
            report
        });
        let lag = (THREADS * 60_000).saturating_sub(report.process_heap_bytes.unwrap());
        assert!(lag <= if mode == "warm" { 4 * MIB } else { 0 }, "{lag}");
    });
    program.run("new").succeeded();
    program.run("warm").succeeded();
}

#[test]
fn a_leak_of_small_blocks_has_one_live_figure() {
    let mut program = Program::new(|_| {
        let _memtrace = memtrace::init();
        for _ in 0..600 {
            let _scope = resource_scope!("request");
            std::mem::forget(black_box(Vec::<u8>::with_capacity(24 << 10)));
        }
    });
    let ran = program.run("").succeeded();
    let [.., live, _rss_net] = ran.rows("request")[0][..] else { panic!("{}", ran.stderr) };
    assert!(live.starts_with("≈1") && live.ends_with(" MiB"), "{live}");
    ran.assert_says(&format!("still live: {live} allocated in request"));
}

#[test]
fn a_huge_field_is_not_copied_whole() {
    let mut program = Program::new(|_| {
        let _memtrace = memtrace::init();
        let text = "x".repeat(32 << 20);
        let ((), report) = measure("all", || {
            for _ in 0..3 {
                resource_scope!("step", fields(plain = text.as_str(), shown = %text), {});
            }
        });
        assert!(report.process_heap_peak_bytes < Some(40 * MIB), "{report:?}");
    });
    program.run("").succeeded();
    assert!(program.read("run.jsonl").contains("xxx…"));
}
