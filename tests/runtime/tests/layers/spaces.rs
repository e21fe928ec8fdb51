//! A `Space` under threads, and under a caller's mistakes.

use std::thread;

use memtrace::layer::Summary;
use memtrace::summary::{Peak, Resource};
use memtrace::{Space, resource_scope};
use test_support::{MIB, isolated};
use tracing_subscriber::prelude::*;

fn peak_of(program: impl FnOnce()) -> Peak {
    let summary = Summary::new();
    tracing_subscriber::registry().with(summary.clone()).init();
    program();
    summary.overview().peak(Resource::Space).unwrap().clone()
}

#[test]
fn an_unknown_free_and_a_second_allocation_get_one_warning_each_and_harm_nothing() {
    let child = isolated(|| {
        let space = Space::new("pages");
        let peak = peak_of(|| {
            for address in 0..3 {
                space.freed(100 + address);
                resource_scope!("first", { space.allocated(address, 5 * MIB) });
                resource_scope!("second", { space.allocated(address, 8 * MIB) });
            }
        });
        let owners: Vec<_> = peak.owners.iter().map(|owner| (&*owner.path, owner.bytes)).collect();
        assert_eq!(owners, [("second", 24 * MIB)]);
    });
    let warnings = ["0x64 is freed but was not allocated", "0x0 was allocated twice", "pages"];
    assert_eq!(warnings.map(|text| child.lines_with(text).len()), [1, 1, 2], "{}", child.stderr);
}

#[test]
fn blocks_that_other_threads_free_leave_nothing_behind() {
    isolated(|| {
        let (sender, blocks) = std::sync::mpsc::channel();
        let produce = |thread: u64| {
            for address in (thread..40_000).step_by(4) {
                resource_scope!("produce", fast, { Space::new("pages").allocated(address, 4096) });
                sender.send(address).unwrap();
            }
        };
        let peak = peak_of(|| {
            thread::scope(|threads| {
                (0..4).for_each(|thread| drop(threads.spawn(move || produce(thread))));
                blocks.iter().take(40_000).for_each(|address| Space::new("pages").freed(address));
            });
        });
        assert_eq!((&*peak.owners[0].path, peak.owners[0].bytes), ("produce", peak.bytes));
        assert_eq!(memtrace::measure("look", || ()).1.devices[0].vram_current_bytes, Some(0));
    });
}

#[test]
fn a_space_is_never_added_to_the_one_that_it_is_inside() {
    isolated(|| {
        let space = Space::new("pages").inside("heap");
        let ((), report) = memtrace::measure("fill", || space.allocated(0, 1024 * MIB));
        assert_eq!(
            (report.heap_peak_delta_bytes, report.devices[0].vram_peak_bytes),
            (Some(0), 1024 * MIB)
        );
        assert!(report.process_heap_peak_bytes < Some(16 * MIB));
    });
}
