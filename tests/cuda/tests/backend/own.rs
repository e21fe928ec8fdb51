//! Each scope's own share of the device memory.

use std::sync::Barrier;
use std::thread;

use cuda_tests::client::Gpu;
use cuda_tests::driver::Counters;
use cuda_tests::simulated;
use memtrace::{Budget, Report, measure, resource_scope};
use test_support::{Events, MIB, collect, only};

use crate::listening;

#[track_caller]
fn assert_own(report: &Report, delta: i64, peak: u64, allocs: u64) {
    assert_eq!(report.vram_own_delta_bytes, Some(delta * MIB as i64));
    assert_eq!((report.vram_own_peak_bytes, report.vram_allocs), (Some(peak * MIB), Some(allocs)));
}

#[test]
fn a_fast_scope_has_its_own_figures_and_calls_no_driver() {
    listening("", || {
        let gpu = Gpu::open(0);
        let reports = collect(|| {
            let _held = resource_scope!("work", fast, {
                gpu.spike(70);
                gpu.alloc_plain(10)
            });
            let counters = Counters::during(|| resource_scope!("idle", fast, {}));
            assert_eq!(counters, Counters::default());
        });
        assert_own(only(&reports, "work"), 10, 70, 2);
    });
}

#[test]
fn a_block_that_another_thread_frees_is_credited_to_the_scope_that_allocated_it() {
    listening("", || {
        let gpu = Gpu::open(0);
        let ((), report) = measure("work", || {
            let block = gpu.alloc(30);
            thread::spawn(move || drop(block)).join().unwrap();
        });
        assert_own(&report, 0, 30, 1);
    });
}

#[test]
fn the_own_budget_holds_beside_a_parallel_test_on_the_same_gpu() {
    listening("", || {
        let (gpu, both_hold) = (Gpu::open(0), Barrier::new(2));
        let test = |mib| {
            let work = || (gpu.alloc(mib), both_hold.wait());
            measure("test", || (work(), both_hold.wait())).1
        };
        let (small, large) = thread::scope(|threads| {
            let large = threads.spawn(|| test(1000));
            (test(10), large.join().unwrap())
        });
        assert_eq!(small.devices[0].vram_peak_bytes, 1010 * MIB);
        let budget = Budget::new().vram_own(10 * MIB);
        assert!(small.check(&budget).is_ok() && large.check(&budget).is_err());
    });
}

#[test]
fn the_budget_option_takes_the_own_figure_on_a_fast_scope() {
    listening("", || {
        let gpu = Gpu::open(0);
        let events = Events::during(|| {
            for mib in [8, 9] {
                resource_scope!("work", fast, budget(vram_own = "8 MiB"), { gpu.spike(mib) });
            }
        });
        assert_eq!(events.with_target("memtrace::budget").len(), 1);
    });
}

#[test]
fn without_the_listener_they_are_absent() {
    simulated("", || {
        let (_held, report) = measure("work", || Gpu::open(0).alloc(1));
        assert_eq!((report.vram_own_delta_bytes, report.vram_allocs), (None, None));
    });
}
