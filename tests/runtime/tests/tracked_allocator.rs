//! A scope inside the program's own global allocator.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};

use memtrace::layer::Collector;
use memtrace::{Allocator, resource_scope, track_resources};
use runtime_tests::{MIB, block};
use test_support::isolated;
use tracing_subscriber::prelude::*;

struct Tracked;

// SAFETY: both methods hand their arguments to `System`.
unsafe impl GlobalAlloc for Tracked {
    #[track_resources]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the contract.
        unsafe { System.alloc(layout) }
    }

    #[track_resources]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller keeps the contract.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOC: Allocator<Tracked> = Allocator::new(Tracked);

#[test]
fn the_programs_calls_are_reported_and_memtraces_own_are_not() {
    isolated(|| {
        let collector = Collector::new();
        tracing_subscriber::registry().with(collector.clone()).init();
        resource_scope!("work", { drop(block(MIB)) });

        let mut reports = collector.reports();
        reports.retain(|report| report.path.starts_with("work"));
        let paths: Vec<_> = reports.iter().map(|report| &report.path).collect();
        assert_eq!(paths, ["work/alloc", "work/dealloc", "work"]);
        assert_eq!(reports[2].heap_peak_delta_bytes, Some(1 << 20));
    });
}

#[test]
fn the_whole_of_init_runs_over_it() {
    let child = isolated(|| {
        let _memtrace = memtrace::init();
        std::thread::spawn(|| resource_scope!("work", { drop(block(MIB)) })).join().unwrap();
    });
    assert_eq!(child.lines_with("work/alloc  heap").len(), 1, "{}", child.stderr);
    assert_eq!(child.lines_with("median").len(), 1, "the summary printed");
}
