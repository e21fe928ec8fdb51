//! When a scope waits for the device, and the options that stop it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use cuda_tests::client::Gpu;
use cuda_tests::driver::Counters;
use cuda_tests::{StandIn, simulated};
use memtrace::{Report, measure, resource_scope, track_resources};
use test_support::{MIB, collect, only};

use crate::{
    assert_exact, assert_no_warning, assert_one_warning, device, listening, measured, waits,
};

const WORK: Duration = Duration::from_millis(50);

/// The reports of `work`'s scopes, and how many syncs they made.
fn with_syncs(work: impl FnOnce()) -> (Vec<Report>, u64) {
    let mut reports = Vec::new();
    let syncs = waits(&Counters::during(|| reports = collect(work)), 0);
    (reports, syncs)
}

fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(future)
}

#[test]
fn time_includes_the_work_that_the_scope_queued() {
    listening("", || {
        let gpu = Gpu(Gpu::open(0).context().new_stream().unwrap());
        let ((), report) = measure("work", || gpu.queue(|| thread::sleep(WORK)));
        assert!(report.elapsed() >= WORK.mul_f64(0.98), "{report}");
        assert!(device(&report).synced);
    });
}

#[test]
fn time_leaves_out_the_work_queued_before_the_scope() {
    simulated("", || {
        let gpu = Gpu::open(0);
        let (done, when) = mpsc::channel();
        gpu.queue(move || {
            thread::sleep(WORK);
            done.send(Instant::now()).unwrap();
        });
        let (done, report) = measure("work", || when.try_recv().expect("the entry waited"));
        assert!(report.elapsed() <= done.elapsed().mul_f64(1.02), "{report}");
    });
}

#[test]
fn without_a_sync_the_figures_are_exact_while_the_stream_is_still_busy() {
    simulated("", || {
        let gpu = Gpu::open(0);
        let (_keep_busy, busy) = mpsc::channel::<()>();
        let finished = Arc::new(AtomicBool::new(false));
        let flag = finished.clone();
        gpu.queue(move || flag.store(busy.recv_timeout(WORK * 200).is_err(), Ordering::SeqCst));

        let (reports, syncs) = with_syncs(|| {
            let _held = resource_scope!("work", sync = false, {
                gpu.spike(100);
                gpu.alloc(10)
            });
        });
        assert_exact(device(&reports[0]), 10, 10, 100);
        assert_eq!((syncs, device(&reports[0]).synced), (0, false));
        assert!(!finished.load(Ordering::SeqCst));
    });
}

#[test]
fn on_an_older_driver_only_a_scope_that_syncs_makes_the_pool_hand_memory_back() {
    StandIn::without("cuCtxGetId").run(|| {
        let gpu = Gpu::open(0);
        let reports = collect(|| {
            resource_scope!("unsynced", sync = false, { gpu.spike(128) });
            resource_scope!("synced", { gpu.spike(128) });
        });
        assert_eq!(device(only(&reports, "unsynced")).vram_reserved_bytes, Some(128 * MIB));
        assert_eq!(device(only(&reports, "synced")).vram_reserved_bytes, Some(0));
    });
}

#[test]
fn the_environment_turns_every_sync_off() {
    let child = StandIn::new("").env("MEMTRACE_SYNC", " None ").run(|| {
        let gpu = Gpu::open(0);
        let (reports, syncs) =
            with_syncs(|| resource_scope!("work", sync = true, { gpu.spike(9) }));
        assert_exact(device(&reports[0]), 0, 0, 9);
        assert_eq!((syncs, device(&reports[0]).synced), (0, false));
    });
    assert_no_warning(&child);
}

#[test]
fn a_bad_value_in_the_environment_is_named_and_syncing_stays_on() {
    let child = StandIn::new("").env("MEMTRACE_SYNC", "nope").run(|| {
        let _gpu = Gpu::open(0);
        assert!(measured(|| ()).synced && measured(|| ()).synced);
    });
    assert_one_warning(&child, "nope");
}

#[test]
fn with_memtrace_off_a_scope_calls_no_driver() {
    StandIn::new("").env("MEMTRACE", "off").run(|| {
        let _gpu = Gpu::open(0);
        let scope = || assert_eq!(collect(|| resource_scope!("work", {})), []);
        assert_eq!(Counters::during(scope), Counters::default());
    });
}

#[test]
fn a_fast_scope_calls_no_driver() {
    simulated("", || {
        let _gpu = Gpu::open(0);
        let scope = || assert_eq!(collect(|| resource_scope!("work", fast, {}))[0].devices, []);
        assert_eq!(Counters::during(scope), Counters::default());
    });
}

#[test]
fn a_spike_inside_a_fast_scope_counts_toward_the_one_around_it() {
    simulated("", || {
        let gpu = Gpu::open(0);
        let reports = collect(|| {
            let _outer = resource_scope!("outer");
            resource_scope!("inner", fast, { gpu.spike(70) });
        });
        assert_exact(device(only(&reports, "outer")), 0, 0, 70);
    });
}

#[test]
fn async_scopes_sync_only_when_asked() {
    #[track_resources]
    async fn by_default(gpu: &Gpu) {
        gpu.spike(40);
        tokio::task::yield_now().await;
    }

    #[track_resources(sync = true)]
    async fn asked() {
        tokio::task::yield_now().await;
    }

    simulated("", || {
        let gpu = Gpu::open(0);
        let (reports, syncs) = with_syncs(|| {
            block_on(by_default(&gpu));
            block_on(resource_scope!("block", async { gpu.spike(20) }));
        });
        assert_exact(device(only(&reports, "by_default")), 0, 0, 40);
        assert_exact(device(only(&reports, "block")), 0, 0, 20);
        assert!(syncs == 0 && reports.iter().all(|report| !device(report).synced));

        let (reports, syncs) = with_syncs(|| block_on(asked()));
        assert_eq!((syncs, device(&reports[0]).synced), (2, true));
    });
}

#[test]
fn every_syncs_only_in_the_call_that_reports_and_its_peak_covers_them_all() {
    #[track_resources(every = 5)]
    fn step(gpu: &Gpu, spike: u64) -> cudarc::driver::CudaSlice<u8> {
        resource_scope!("inner", { gpu.spike(spike) });
        gpu.alloc(1)
    }

    simulated("", || {
        let gpu = Gpu::open(0);
        let mut held = Vec::new();
        let mut steps = |spikes: &[u64]| {
            with_syncs(|| held.extend(spikes.iter().map(|&spike| step(&gpu, spike))))
        };

        assert_eq!(steps(&[10, 900, 10, 10]), (Vec::new(), 0));
        let (reports, syncs) = steps(&[10]);
        assert_eq!((syncs, only(&reports, "step").calls), (4, Some(5)));
        assert_exact(device(only(&reports, "step")), 1, 5, 901);
        assert_exact(device(only(&reports, "step/inner")), 0, 4, 14);

        let (reports, _) = steps(&[10; 5]);
        assert_exact(device(only(&reports, "step")), 1, 10, 19);
    });
}
