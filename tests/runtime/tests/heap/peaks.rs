//! A scope's own peak, under nesting and threads.

use std::sync::{Barrier, mpsc};
use std::thread;

use memtrace::{ScopeHandle, measure, resource_scope, track_resources};
use rayon::prelude::*;
use runtime_tests::{MIB, assert_mib, block};
use test_support::{collect, isolated, only};
use tracing_subscriber::prelude::*;

#[test]
fn inner_scopes_do_not_erase_an_outer_peak() {
    let reports = collect(|| {
        let _outer = resource_scope!("outer");
        drop(block(100 * MIB));
        let _held = block(30 * MIB);
        resource_scope!("ten", { drop(block(10 * MIB)) });
        resource_scope!("twenty", { drop(block(20 * MIB)) });
    });
    let peak = |path| only(&reports, path).heap_peak_delta_bytes;
    assert_eq!(peak("outer"), Some(100 << 20));
    assert_eq!(peak("outer/ten"), Some(10 << 20));
    assert_eq!(peak("outer/twenty"), Some(20 << 20));
    assert_eq!(only(&reports, "outer").heap_allocs, Some(4));
}

#[test]
fn workers_that_entered_the_handle_add_up() {
    let both_hold = Barrier::new(2);
    let ((), report) = measure("workers", || {
        let handle = ScopeHandle::current();
        let work = || {
            let _entered = handle.enter();
            let _held = block(40 * MIB);
            both_hold.wait();
        };
        thread::scope(|threads| drop([threads.spawn(work), threads.spawn(work)]));
    });
    assert_mib(report.heap_peak_delta_bytes, 80);
    assert_mib(report.heap_delta_bytes, 0);
}

#[test]
fn a_block_freed_by_another_thread_lowers_its_scope() {
    let (send, receive) = mpsc::sync_channel::<Vec<u8>>(0);
    let freed = Barrier::new(2);
    let ((), report) = thread::scope(|threads| {
        threads.spawn(|| {
            for buffer in receive {
                drop(buffer);
                freed.wait();
            }
        });
        measure("producer", || {
            for _ in 0..10 {
                send.send(block(10 * MIB)).unwrap();
                freed.wait();
            }
            drop(send);
        })
    });
    assert_mib(report.heap_peak_delta_bytes, 10);
    assert_mib(report.heap_delta_bytes, 0);
}

#[test]
fn an_unrelated_thread_shows_only_in_the_process_view() {
    isolated(|| {
        let (_held, report) = measure("holder", || {
            let held = block(10 * MIB);
            thread::spawn(|| drop(block(100 * MIB))).join().unwrap();
            // A later scope resets the shared mark.
            measure("later", || ());
            held
        });
        let entry = report.process_heap_entry_bytes.unwrap();
        assert_mib(report.heap_peak_delta_bytes, 10);
        assert_mib(report.process_heap_peak_bytes.map(|peak| peak - entry), 110);
        assert_mib(report.process_heap_bytes.map(|exit| exit - entry), 10);
    });
}

#[test]
fn rayon_counts_each_thread_once_including_the_callers() {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap();
    // Inside the pool, the scope's own thread runs some of the jobs.
    let (_blocks, report) = pool.install(|| {
        measure("parallel", || {
            let handle = ScopeHandle::current();
            let job = |_| {
                let _entered = handle.enter();
                let (held, report) = measure("job", || block(MIB));
                assert_eq!(report.path, "parallel/job");
                held
            };
            (0..64).into_par_iter().map(job).collect::<Vec<_>>()
        })
    });
    assert_mib(report.heap_delta_bytes, 64);
}

#[test]
fn a_workers_small_blocks_count_too() {
    let (kept, report) = measure("small", || {
        let handle = ScopeHandle::current();
        let work = || {
            let _entered = handle.enter();
            (0..4096).map(|_| block(1024)).collect::<Vec<_>>()
        };
        thread::scope(|threads| threads.spawn(work).join().unwrap())
    });
    assert_mib(report.heap_delta_bytes, 4);
    assert!(report.heap_allocs > Some(kept.len() as u64));
}

#[test]
fn a_handle_counts_nothing_after_its_scope_and_does_nothing_outside_one() {
    let (handle, _) = measure("ended", ScopeHandle::current);
    for handle in [handle, ScopeHandle::current()] {
        let (_held, report) = measure("own", || {
            let _entered = handle.enter();
            block(MIB)
        });
        assert_eq!(report.heap_delta_bytes, Some(MIB));
    }
}

#[test]
fn an_empty_scope_reads_zero_nested_and_under_a_formatter() {
    let collector = memtrace::layer::Collector::new();
    let subscriber = tracing_subscriber::registry()
        .with(tracing_subscriber::fmt::layer().with_writer(std::io::sink))
        .with(memtrace::layer::Summary::new())
        .with(collector.clone());
    tracing::subscriber::with_default(subscriber, || {
        resource_scope!("outer", {
            resource_scope!(format!("inner{}", 1), fields(text = ?[1, 2, 3]), {});
            measure("measured", || ());
            drop(ScopeHandle::current().enter());
        });
    });
    let reports = collector.reports();
    assert_eq!(reports.len(), 3);
    for report in reports {
        let figures = (report.heap_delta_bytes, report.heap_peak_delta_bytes, report.heap_allocs);
        assert_eq!(figures, (Some(0), Some(0), Some(0)), "{}", report.path);
    }
}

#[test]
fn recursion_ten_thousand_deep_takes_about_a_kib_a_call() {
    #[track_resources(fast)]
    fn descend(levels: u32) -> u64 {
        if levels > 1 {
            return descend(levels - 1);
        }
        // A large block makes every scope around it reachable from other threads: the worst case.
        let _held = block(MIB);
        memtrace::Snapshot::capture().heap_bytes.unwrap() - MIB as u64
    }

    isolated(|| {
        let summary = memtrace::layer::Summary::new();
        tracing_subscriber::registry().with(summary.clone()).init();
        let before = memtrace::Snapshot::capture().heap_bytes.unwrap();
        let deep = thread::Builder::new().stack_size(64 << 20).spawn(|| descend(10_000));
        let ours = deep.unwrap().join().unwrap() - before;
        assert!(ours < 10 << 20, "{ours} bytes");

        let overview = summary.overview();
        let [stats] = &overview.scopes[..] else { panic!("{overview}") };
        assert_eq!((&*stats.path, stats.calls), ("descend", 10_000));
        assert_eq!(stats.heap_peak_delta_bytes, Some(1 << 20));
    });
}

#[test]
fn guards_dropped_out_of_order_each_cover_their_own_time() {
    let reports = collect(|| {
        let first = resource_scope!("first");
        let _small = block(100);
        let second = resource_scope!("second");
        let _large = block(MIB);
        let _small = block(20);
        drop(first);
        let _later = block(3);
        drop(second);
    });
    assert_eq!(only(&reports, "first").heap_delta_bytes, Some(MIB + 120));
    assert_eq!(only(&reports, "first/second").heap_delta_bytes, Some(MIB + 23));
}

#[test]
fn with_every_the_peak_covers_all_calls_and_the_delta_one() {
    #[track_resources(every = 3)]
    fn step(spike: i64, kept: i64) -> Vec<u8> {
        resource_scope!("inner", { drop(block(spike)) });
        block(kept)
    }

    let reports = collect(|| {
        for (spike, kept) in [(1, 1), (9, 1), (3, 2), (1, 1), (2, 1), (4, 3)] {
            step(spike * MIB, kept * MIB);
        }
    });
    let figures: Vec<_> = (reports.iter())
        .map(|report| (&*report.path, report.heap_peak_delta_bytes, report.heap_delta_bytes))
        .collect();
    let expected = [("step/inner", 3, 0), ("step", 9, 2), ("step/inner", 4, 0), ("step", 4, 3)];
    assert_eq!(
        figures,
        expected.map(|(path, peak, net)| (path, Some(peak << 20), Some(net << 20)))
    );
}

#[test]
fn with_every_each_path_has_its_own_count_and_peak() {
    #[track_resources(every = 5)]
    fn forward(mib: i64) {
        drop(block(mib * MIB));
    }

    let reports = collect(|| {
        for _ in 0..5 {
            resource_scope!("train", { (0..4).for_each(|_| forward(100)) });
            resource_scope!("eval", { forward(1) });
        }
    });
    assert_eq!(only(&reports, "eval/forward").heap_peak_delta_bytes, Some(1 << 20));
    assert_eq!(reports.iter().filter(|report| report.path == "train/forward").count(), 4);
}
