//! Sampled figures for the whole card, where the pool says nothing.

use std::thread;
use std::time::{Duration, Instant};

use cuda_tests::client::Gpu;
use cuda_tests::driver::{self, Counters};
use cuda_tests::simulated;
use memtrace::{VramSource, measure};
use test_support::{GIB, MIB};

use crate::{CONTEXT, device, measured};

const SAMPLES: &str = "elsewhere.cuMemGetInfo_v2";

/// Returns when a sample has been taken from start to end, and stored.
fn wait_for_a_sample() {
    driver::wait_for(SAMPLES, Counters::now().get(SAMPLES) + 2);
}

/// Fails unless other threads stop calling the driver.
fn assert_sampler_parks() {
    let quiet = || {
        let pause = || thread::sleep(Duration::from_millis(150));
        Counters::during(pause).calls_elsewhere() == 0
    };
    // The first pause may see the end of a sample that had already begun.
    assert!((0..3).any(|_| quiet()), "the sampler still runs");
}

#[test]
fn a_pool_that_was_never_used_gives_way_to_the_card_with_its_other_tenants() {
    simulated("tenant=2GiB", || {
        let gpu = Gpu::open(0);
        let (_held, report) = measure("work", || gpu.alloc_plain(100));
        let device = device(&report);
        let used = 2 * GIB + (CONTEXT + 100) * MIB;
        assert_eq!((device.vram_source, device.vram_peak_exact), (VramSource::Device, false));
        assert_eq!(device.vram_delta_bytes, Some(100 * MIB as i64));
        assert_eq!((device.vram_current_bytes, device.vram_peak_bytes), (Some(used), used));
        assert!(report.to_string().contains('≥'), "{report}");
    });
}

#[test]
fn a_device_without_pools_is_never_asked_for_one() {
    let child = simulated("pools=0", || {
        let gpu = Gpu::open(0);
        let device = measured(|| gpu.alloc(100));
        assert_eq!((device.vram_source, device.vram_reserved_bytes), (VramSource::Device, None));
        assert_eq!(device.vram_delta_bytes, Some(100 * MIB as i64));
        assert_eq!(Counters::now().calls("cuDeviceGetMemPool"), 0);
    });
    crate::assert_no_warning(&child);
}

#[test]
fn the_sampler_catches_a_spike_for_every_scope_open_and_for_no_later_one() {
    simulated("", || {
        let gpu = Gpu::open(0);
        let outer = measured(|| {
            let inner = measured(|| {
                let _spike = gpu.alloc_plain(1000);
                wait_for_a_sample();
            });
            assert_eq!(inner.vram_peak_bytes, (CONTEXT + 1000) * MIB);
            wait_for_a_sample();
            assert_eq!(measured(|| ()).vram_peak_bytes, CONTEXT * MIB);
        });
        assert_eq!((outer.vram_peak_bytes, outer.vram_peak_exact), ((CONTEXT + 1000) * MIB, false));
        assert_eq!(outer.vram_delta_bytes, Some(0));
    });
}

#[test]
fn the_sampler_parks_when_no_scope_is_open_and_wakes_for_the_next() {
    simulated("", || {
        let _gpu = Gpu::open(0);
        for _ in 0..2 {
            measured(wait_for_a_sample);
            assert_sampler_parks();
        }
    });
}

#[test]
fn a_pool_in_use_needs_no_sampler() {
    simulated("", || {
        let gpu = Gpu::open(0);
        gpu.spike(1);
        measured(|| thread::sleep(Duration::from_millis(100)));
        assert_eq!(Counters::now().calls_elsewhere(), 0);
    });
}

#[test]
fn the_sampler_leaves_the_driver_alone_once_the_pool_comes_into_use() {
    simulated("", || {
        let gpu = Gpu::open(0);
        measured(|| {
            wait_for_a_sample();
            gpu.spike(1);
            assert_sampler_parks();
        });
    });
}

#[test]
fn the_sampler_backs_off_when_the_driver_is_slow() {
    const CALL: Duration = Duration::from_millis(8);
    simulated("delay_ms.cuMemGetInfo_v2=8", || {
        let _gpu = Gpu::open(0);
        let start = Instant::now();
        measured(|| driver::wait_for(SAMPLES, 4));
        // Load can only stretch the time, so this holds on any machine.
        let share = (CALL * 3).div_duration_f64(start.elapsed());
        assert!(share < 0.2, "the sampler kept the driver busy for {share} of the time");
    });
}

#[test]
fn a_slow_card_is_read_only_now_and_then_when_the_pool_has_the_figures() {
    simulated("delay_ms.cuMemGetInfo_v2=50", || {
        let gpu = Gpu::open(0);
        let _held = gpu.alloc(10);
        measured(|| ());
        let device = measured(|| ());
        crate::assert_exact(&device, 0, 10, 10);
        assert_eq!(
            (device.vram_total_bytes, device.vram_device_used_bytes),
            (Some(16 * GIB), None)
        );
    });
}

#[test]
fn the_sampler_does_not_revive_a_context_that_has_gone() {
    simulated("", || {
        let gpu = Gpu::open(0);
        measured(|| {
            wait_for_a_sample();
            drop(gpu);
            // A sample that was under way at the release may make the context once more.
            thread::sleep(Duration::from_millis(100));
        });
        assert_sampler_parks();
        assert_eq!(Counters::now().get("references.0"), 0);
        assert!(Counters::now().get("contexts-created") <= 2);
    });
}
