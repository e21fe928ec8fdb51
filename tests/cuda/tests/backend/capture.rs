//! Scopes during a graph capture.

use std::thread;

use cuda_tests::client::Gpu;
use cuda_tests::driver::{self, Counters};
use cuda_tests::{StandIn, simulated};
use cudarc::driver::sys::CUstreamCaptureMode;
use memtrace::{DeviceReport, resource_scope};
use test_support::collect;

use crate::{assert_exact, assert_no_warning, device, measured};

fn measured_on_another_thread() -> DeviceReport {
    thread::spawn(|| measured(|| ())).join().unwrap()
}

/// Scopes on this thread and another read the pool, skip the sync and leave the capture whole.
fn capture_is_seen(stream: impl FnOnce(&Gpu) -> Gpu) {
    let child = simulated("", || {
        let gpu = Gpu::open(0);
        let _held = gpu.alloc(10);
        gpu.spike(50);
        let capture = stream(&gpu).capture(|| {
            for device in [measured(|| ()), measured_on_another_thread()] {
                assert_exact(&device, 0, 10, 10);
                assert!(!device.synced);
            }
        });
        assert_eq!(capture, Ok(()));
        assert!(measured(|| ()).synced, "syncing goes on after the capture");
    });
    assert_no_warning(&child);
}

#[test]
fn a_capture_on_a_blocking_stream_is_left_intact() {
    capture_is_seen(Gpu::blocking_stream);
}

#[test]
fn a_capture_on_the_per_thread_stream_is_left_intact() {
    capture_is_seen(|gpu| Gpu(gpu.context().per_thread_stream()));
}

#[test]
fn a_thread_sees_its_own_stream_capture_even_if_the_legacy_stream_does_not_tell() {
    simulated("quirk=legacy-blind-to-per-thread", || {
        let gpu = Gpu(Gpu::open(0).context().per_thread_stream());
        assert_eq!(gpu.capture(|| assert!(!measured(|| ()).synced)), Ok(()));
    });
}

#[test]
fn a_capture_that_begins_inside_the_scope_is_left_intact() {
    simulated("", || {
        let stream = Gpu::open(0).blocking_stream();
        let reports = collect(|| {
            let scope = resource_scope!("straddles");
            assert_eq!(stream.capture(|| drop(scope)), Ok(()));
        });
        assert!(!device(&reports[0]).synced);
    });
}

#[test]
fn a_scope_around_a_whole_capture_syncs() {
    simulated("", || {
        let gpu = Gpu(Gpu::open(0).context().new_stream().unwrap());
        assert!(measured(|| gpu.capture(|| ()).unwrap()).synced);
    });
}

#[test]
fn memory_that_a_graph_will_own_is_not_in_the_pools_figures() {
    simulated("", || {
        let stream = Gpu::open(0).blocking_stream();
        let _held = stream.alloc(10);
        stream.capture(|| assert_exact(&measured(|| stream.alloc(500)), 0, 10, 10)).unwrap();
    });
}

#[test]
fn with_syncing_off_a_hidden_capture_is_left_intact() {
    StandIn::new("").env("MEMTRACE_SYNC", "none").run(|| {
        let hidden = Gpu(Gpu::open(0).context().new_stream().unwrap());
        let _held = hidden.alloc(10);
        hidden.spike(50);
        assert_eq!(hidden.capture(|| assert_exact(&measured(|| ()), 0, 10, 10)), Ok(()));
    });
}

#[test]
fn the_sampler_leaves_a_capture_intact() {
    simulated("pools=0", || {
        let stream = Gpu::open(0).blocking_stream();
        let capture = stream.capture(|| {
            measured(|| driver::wait_for("elsewhere.cuMemGetInfo_v2", 3));
        });
        assert_eq!(capture, Ok(()));
    });
}

#[test]
#[expect(unsafe_code, reason = "cudarc's safe layer has no capture modes")]
fn the_threads_own_capture_mode_is_put_back() {
    simulated("", || {
        let _gpu = Gpu::open(0);
        let mut mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
        // SAFETY: the pointer is to a mode.
        unsafe { cudarc::driver::sys::cuThreadExchangeStreamCaptureMode(&raw mut mode) };
        measured(|| assert_eq!(Counters::now().get("capture-mode"), 1));
        assert_eq!(Counters::now().get("capture-mode"), 1);
    });
}
