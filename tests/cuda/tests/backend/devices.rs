//! Several devices.

use std::thread;

use cuda_tests::client::Gpu;
use cuda_tests::driver::Counters;
use cuda_tests::simulated;
use memtrace::{Report, measure, resource_scope};
use test_support::{Events, collect};

use crate::{assert_exact, assert_one_warning, device, waits};

/// Each device in the report, and whether it was waited for.
fn synced(report: &Report) -> Vec<(&str, bool)> {
    report.devices.iter().map(|device| (&*device.device, device.synced)).collect()
}

#[test]
fn every_device_in_use_has_its_own_figures() {
    simulated("devices=3", || {
        let gpus = [Gpu::open(0), Gpu::open(2)];
        let (_held, report) = measure("work", || {
            gpus[0].spike(100);
            gpus[1].alloc(30)
        });
        let [first, last] = &report.devices[..] else { panic!("{report:#?}") };
        assert_eq!([&first.device, &last.device], ["cuda:0", "cuda:2"]);
        assert_exact(first, 0, 0, 100);
        assert_exact(last, 30, 30, 30);
    });
}

#[test]
fn the_event_carries_the_highest_share_and_each_device_gets_an_event() {
    simulated("devices=2,total.0=80GiB,total.1=4GiB", || {
        let gpus = [Gpu::open(0), Gpu::open(1)];
        let events = Events::during(|| {
            let _scope = resource_scope!("work");
            gpus[0].spike(8192);
            gpus[1].spike(1024);
        });
        let shares = |target| -> Vec<_> {
            let events = events.with_target(target);
            let share = |it: &test_support::Event| {
                format!("{} {}", it.fields["device"], it.fields["vram_peak_pct"])
            };
            events.iter().map(share).collect()
        };
        assert_eq!(shares("memtrace"), [r#""cuda:1" 25.0"#]);
        assert_eq!(shares("memtrace::device"), [r#""cuda:0" 10.0"#, r#""cuda:1" 25.0"#]);
    });
}

#[test]
fn one_device_gets_no_event_of_its_own() {
    simulated("devices=2", || {
        let _gpu = Gpu::open(1);
        let events = Events::during(|| resource_scope!("work", {}));
        assert_eq!(events.with_target("memtrace").len(), 1);
        assert_eq!(events.with_target("memtrace::device").len(), 0);
    });
}

#[test]
fn only_the_threads_current_device_is_waited_for() {
    simulated("devices=2", || {
        let _gpus = [Gpu::open(0), Gpu::open(1)];
        let counters = Counters::during(|| {
            assert_eq!(synced(&measure("work", || ()).1), [("cuda:0", false), ("cuda:1", true)]);
        });
        assert_eq!([waits(&counters, 0), waits(&counters, 1)], [0, 2]);
    });
}

#[test]
fn a_thread_with_no_context_waits_for_the_only_device_in_use_and_for_none_of_two() {
    simulated("devices=2", || {
        let elsewhere = || thread::spawn(|| measure("work", || ()).1).join().unwrap();
        let _second = Gpu::open(1);
        assert_eq!(synced(&elsewhere()), [("cuda:1", true)]);

        let _first = Gpu::open(0);
        let counters = Counters::during(|| {
            assert_eq!(synced(&elsewhere()), [("cuda:0", false), ("cuda:1", false)]);
        });
        assert_eq!([waits(&counters, 0), waits(&counters, 1)], [0, 0]);
    });
}

#[test]
fn the_device_option_reads_and_waits_for_that_device_alone() {
    simulated("devices=2", || {
        let gpus = [Gpu::open(0), Gpu::open(1)];
        let _held = [gpus[0].alloc(10), gpus[1].alloc(20)];
        let ordinal = gpus[0].context().ordinal();
        let counters = Counters::during(|| {
            let reports = collect(|| resource_scope!("work", device = ordinal, {}));
            assert_eq!(synced(&reports[0]), [("cuda:0", true)]);
            assert_exact(device(&reports[0]), 0, 10, 10);
        });
        assert_eq!([waits(&counters, 0), waits(&counters, 1)], [2, 0]);
    });
}

#[test]
fn naming_a_device_that_is_not_in_use_creates_no_context() {
    simulated("devices=2", || {
        let _gpu = Gpu::open(0);
        assert_eq!(collect(|| resource_scope!("work", device = 1, {}))[0].devices, []);
        assert_eq!(Counters::now().get("contexts-created"), 1);
    });
}

#[test]
fn naming_a_device_that_does_not_exist_gets_one_warning() {
    let child = simulated("devices=2", || {
        let _gpu = Gpu::open(0);
        for _ in 0..3 {
            assert_eq!(collect(|| resource_scope!("work", device = 7, {}))[0].devices, []);
        }
    });
    assert_one_warning(&child, "7");
}

#[test]
fn a_scope_for_one_device_does_not_erase_anothers_peak() {
    simulated("devices=2", || {
        let gpus = [Gpu::open(0), Gpu::open(1)];
        let ((), outer) = measure("outer", || {
            gpus[0].spike(100);
            gpus[1].spike(200);
            collect(|| resource_scope!("inner", device = 1, {}));
        });
        assert_exact(&outer.devices[0], 0, 0, 100);
        assert_exact(&outer.devices[1], 0, 0, 200);
    });
}
