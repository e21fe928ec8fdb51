//! Scopes in awkward places never hang or abort the program.

#![allow(unsafe_code)]

use std::cell::RefCell;
use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use memtrace::layer::{Collector, Summary};
use memtrace::{ScopeGuard, Snapshot, measure, resource_scope, track_resources};
use runtime_tests::{MIB, block};
use test_support::{isolated, isolated_with};
use tracing_subscriber::layer::Context;
use tracing_subscriber::prelude::*;

#[test]
fn a_scope_inside_a_subscriber_does_not_recurse() {
    struct Tracked;
    impl<S: tracing::Subscriber> tracing_subscriber::Layer<S> for Tracked {
        #[track_resources]
        fn on_event(&self, _: &tracing::Event<'_>, _: Context<'_, S>) {
            assert_eq!(measure("measured", || 7).0, 7);
        }
    }

    isolated(|| {
        let collector = Collector::new();
        tracing_subscriber::registry().with(Tracked).with(collector.clone()).init();
        resource_scope!("work", {});
        assert_eq!(collector.reports().len(), 1);
        // Under the program's own event the subscriber's scopes are ordinary ones.
        tracing::info!("a line");
        assert_eq!(collector.reports().len(), 3);
    });
}

#[test]
fn scopes_in_thread_local_destructors_do_not_abort() {
    struct Tidy;
    impl Drop for Tidy {
        #[track_resources]
        fn drop(&mut self) {
            drop(block(MIB));
        }
    }
    thread_local! {
        static EARLY: Tidy = const { Tidy };
        static LATE: Tidy = const { Tidy };
        static GUARD: RefCell<Option<ScopeGuard>> = const { RefCell::new(None) };
    }

    isolated(|| {
        let collector = Collector::new();
        let formatter = tracing_subscriber::fmt::layer().with_writer(std::io::sink);
        tracing_subscriber::registry().with(collector.clone()).with(formatter).init();
        // Some are destroyed before memtrace's own thread-locals and the formatter's, some after.
        let work = || {
            EARLY.with(|_| ());
            GUARD.with_borrow_mut(|guard| *guard = Some(resource_scope!("stored")));
            resource_scope!("work", {});
            LATE.with(|_| ());
        };
        thread::spawn(work).join().unwrap();
        let scopes: Vec<_> = collector.reports().into_iter().map(|report| report.scope).collect();
        assert_eq!(scopes, ["work", "drop", "stored", "drop"]);
    });
}

/// Runs `child` in a forked process, and says whether it returned true within ten seconds.
fn succeeds_in_a_fork(child: impl FnOnce() -> bool) -> bool {
    // SAFETY: the child runs only memtrace and the allocator, which is what is under test, and
    // leaves through `_exit`. `status` is valid for the write.
    unsafe {
        let pid = libc::fork();
        if pid == 0 {
            libc::alarm(10);
            libc::_exit((!child()).into());
        }
        let mut status = -1;
        libc::waitpid(pid, &raw mut status, 0);
        status == 0
    }
}

#[test]
fn a_forked_child_reports_its_own_resident_set() {
    isolated(|| {
        let collector = Collector::new();
        tracing_subscriber::registry().with(collector.clone()).init();
        let mut open = Some(resource_scope!("across"));
        assert!(succeeds_in_a_fork(|| {
            let (_touched, report) = measure("child", || black_box(vec![1_u8; 64 << 20]));
            drop(open.take());
            let across = collector.reports().pop().unwrap();
            report.rss_delta_bytes > Some(60 * MIB)
                && across.rss_bytes > Some(60 << 20)
                && across.rss_delta_bytes.is_none()
        }));
    });
}

#[test]
fn a_child_forked_while_other_threads_hold_our_locks_does_not_hang() {
    static STOP: AtomicBool = AtomicBool::new(false);
    fn busy(round: u32) {
        resource_scope!(format!("busy{}", round % 5000), { drop(block(MIB)) });
    }

    let directory = tempfile::tempdir().unwrap();
    let recording = directory.path().join("run.jsonl");
    let variables = [("MEMTRACE_RECORD", recording.to_str().unwrap()), ("RUST_LOG", "warn")];
    isolated_with(&variables, || {
        let _memtrace = memtrace::init();
        let _open = resource_scope!("parent");
        busy(0);
        thread::scope(|threads| {
            for _ in 0..2 {
                threads.spawn(|| (0..u32::MAX).take_while(|_| !STOP.load(Relaxed)).for_each(busy));
            }
            let all_returned = (0..100).all(|round| {
                succeeds_in_a_fork(|| {
                    (0..80).for_each(|call| busy(round * 80 + call));
                    true
                })
            });
            STOP.store(true, Relaxed);
            assert!(all_returned);
        });
    });
    assert_eq!(
        directory.path().read_dir().unwrap().count(),
        101,
        "each child has its own recording"
    );
}

#[test]
fn a_million_names_take_bounded_memory_and_are_named_in_the_summary() {
    isolated(|| {
        let summary = Summary::new();
        tracing_subscriber::registry().with(summary.clone()).init();
        let before = Snapshot::capture();
        for name in 0..1_000_000 {
            resource_scope!(format!("request-{name}"), fast, {});
        }
        let grown = (Snapshot::capture() - before).heap_delta_bytes().unwrap();
        assert!(grown < 4 * MIB, "{grown} bytes");

        // A name from the source still has its row and its live bytes, and any name its own report.
        let _held = resource_scope!("train", { block(MIB) });
        assert_eq!(
            measure("request-late", || measure("inner", || ()).1).0.path,
            "request-late/inner"
        );
        let overview = summary.overview();
        assert_eq!(overview.scope("train").unwrap().heap_live_bytes, Some(1 << 20));
        assert_eq!(overview.scopes.iter().map(|stats| stats.calls).sum::<u64>(), 1_000_003);
        assert_eq!(overview.scope("request-*").unwrap().calls, 1_000_000);
        assert_eq!(overview.leaks, []);
    });
}

#[test]
fn a_scope_that_hands_on_to_the_next_for_ever_takes_bounded_memory() {
    isolated(|| {
        tracing_subscriber::registry().with(Summary::new()).init();
        let (mut handle, mut guard) = (memtrace::ScopeHandle::current(), resource_scope!("phase"));
        let before = Snapshot::capture();
        for _ in 0..20_000 {
            drop(std::mem::replace(&mut guard, resource_scope!("phase", fast)));
            let _entered = handle.enter();
            handle = resource_scope!("relay", fast, { memtrace::ScopeHandle::current() });
        }
        let grown = (Snapshot::capture() - before).heap_delta_bytes().unwrap();
        assert!(grown < MIB, "{grown} bytes");
    });
}
