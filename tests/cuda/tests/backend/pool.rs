//! Figures from the memory pool.

use cuda_tests::client::Gpu;
use cuda_tests::driver::{self, Counters};
use cuda_tests::{StandIn, simulated};
use cudarc::driver::{result, sys};
use memtrace::{VramSource, measure, resource_scope, track_resources};
use test_support::{Events, GIB, MIB, collect, only};

use crate::{CONTEXT, assert_exact, assert_lower_bound, assert_no_warning, device, measured};

#[test]
fn a_tracked_function_reports_every_vram_field_in_its_event() {
    #[track_resources]
    fn step(gpu: &Gpu) -> cudarc::driver::CudaSlice<u8> {
        gpu.spike(4096);
        gpu.alloc(1024)
    }

    let child = simulated("total=16GiB", || {
        let gpu = Gpu::open(0);
        let _weights = gpu.alloc(2048);
        let events = Events::during(|| drop(step(&gpu))).with_target("memtrace");
        let [event] = &events[..] else { panic!("expected one event in {events:#?}") };
        for (field, value) in [
            ("device", "\"cuda:0\"".to_owned()),
            ("vram_source", "\"pool\"".to_owned()),
            ("vram_total_bytes", (16 * GIB).to_string()),
            ("vram_delta_bytes", GIB.to_string()),
            ("vram_current_bytes", (3 * GIB).to_string()),
            ("vram_peak_bytes", (6 * GIB).to_string()),
            ("vram_reserved_bytes", (6 * GIB).to_string()),
            ("vram_device_used_bytes", (6 * GIB + CONTEXT * MIB).to_string()),
            ("vram_delta_pct", "6.25".to_owned()),
            ("vram_current_pct", "18.75".to_owned()),
            ("vram_peak_pct", "37.5".to_owned()),
            ("vram_peak_exact", "true".to_owned()),
            ("synced", "true".to_owned()),
        ] {
            assert_eq!(event.fields.get(field), Some(&value), "{field}");
        }
        let line = &event.fields["message"];
        assert!(line.contains("+6.25%") && line.contains("37.50% of 16.0 GiB"), "{line}");
    });
    assert_no_warning(&child);
}

#[test]
fn figures_are_right_to_the_byte() {
    simulated("", || {
        let gpu = Gpu::open(0);
        let device = measured(|| gpu.0.alloc_zeros::<u8>(1001).unwrap());
        assert_eq!((device.vram_delta_bytes, device.vram_peak_bytes), (Some(1001), 1001));
    });
}

#[test]
fn freeing_older_memory_is_a_negative_delta() {
    simulated("", || {
        let held = Gpu::open(0);
        let old = held.alloc(50);
        assert_exact(&measured(|| drop(old)), -50, 0, 50);
    });
}

#[test]
fn a_spike_before_the_scope_is_not_its_peak() {
    simulated("", || {
        let gpu = Gpu::open(0);
        gpu.spike(500);
        assert_exact(&measured(|| gpu.spike(10)), 0, 0, 10);
    });
}

#[test]
fn inner_scopes_do_not_erase_the_outer_peak() {
    simulated("", || {
        let gpu = Gpu::open(0);
        let reports = collect(|| {
            let _outer = resource_scope!("outer");
            gpu.spike(100);
            let _held = gpu.alloc(30);
            resource_scope!("first", { gpu.spike(10) });
            resource_scope!("second", { gpu.spike(20) });
        });
        assert_exact(device(only(&reports, "outer")), 0, 0, 100);
        assert_exact(device(only(&reports, "outer/first")), 0, 30, 40);
        assert_exact(device(only(&reports, "outer/second")), 0, 30, 50);
    });
}

#[test]
fn what_is_reserved_is_never_added_to_what_is_in_use() {
    simulated("", || {
        let gpu = Gpu::open(0);
        let device = measured(|| gpu.alloc(1));
        assert_exact(&device, 1, 1, 1);
        assert_eq!(device.vram_reserved_bytes, Some(32 * MIB));
    });
}

#[test]
fn another_tenant_shows_on_the_card_and_not_in_the_pool() {
    simulated("tenant=1GiB", || {
        let gpu = Gpu::open(0);
        let (_held, report) = measure("work", || {
            driver::set("tenant=10GiB");
            gpu.alloc(64)
        });
        // Without NVML, what the card holds beside the pool might be this process's.
        assert_lower_bound(device(&report), 64, 64, 64);
        let card = 10 * GIB + (CONTEXT + 64) * MIB;
        assert_eq!(device(&report).vram_device_used_bytes, Some(card));
        assert!(report.to_string().contains("card"), "the line hides a full card: {report}");
    });
}

#[test]
fn a_pool_that_was_used_stays_the_source_when_it_is_empty_and_its_marks_are_reset() {
    simulated("", || {
        let gpu = Gpu::open(0);
        gpu.spike(10);
        for _ in 0..3 {
            let device = measured(|| ());
            assert_eq!(device.vram_source, VramSource::Pool);
            assert_exact(&device, 0, 0, 0);
        }
    });
}

#[test]
fn a_pool_first_used_inside_the_scope_is_not_compared_with_the_card() {
    StandIn::new("tenant=5GiB").with_nvml().run(|| {
        let gpu = Gpu::open(0);
        let device = measured(|| gpu.alloc(64));
        assert_eq!(device.vram_source, VramSource::Pool);
        assert_exact(&device, 64, 64, 64);
    });
}

#[test]
fn the_mark_is_reset_only_when_it_stands_above_what_is_in_use() {
    simulated("", || {
        let gpu = Gpu::open(0);
        let _held = gpu.alloc(10);
        let resets = || Counters::during(|| drop(measured(|| ()))).calls("cuMemPoolSetAttribute");
        assert_eq!(resets(), 0);
        gpu.spike(5);
        assert_eq!(resets(), 1);
    });
}

#[test]
#[expect(unsafe_code, reason = "cudarc's safe layer has no pools")]
fn the_pool_that_the_program_made_current_is_the_one_read() {
    simulated("", || {
        let gpu = Gpu::open(0);
        let _in_default_pool = gpu.alloc(100);
        assert_exact(&measured(|| ()), 0, 100, 100);
        // SAFETY: the stand-in reads only the location's id, which is 0, from the properties.
        unsafe {
            let properties = std::mem::MaybeUninit::<sys::CUmemPoolProps>::zeroed();
            let mut pool = std::ptr::null_mut();
            sys::cuMemPoolCreate(&raw mut pool, properties.as_ptr()).result().unwrap();
            result::device::set_mem_pool(0, pool).unwrap();
        }
        assert_lower_bound(&measured(|| gpu.alloc(7)), 7, 7, 7);
    });
}

#[test]
fn plain_allocations_beside_the_pool_show_only_on_the_card() {
    simulated("", || {
        let gpu = Gpu::open(0);
        let _pooled = gpu.alloc(32);
        let device = measured(|| gpu.alloc_plain(500));
        assert_lower_bound(&device, 0, 32, 32);
        assert_eq!(device.vram_device_used_bytes, Some((CONTEXT + 32 + 500) * MIB));
    });
}

#[test]
fn an_integrated_gpu_is_not_added_to_the_hosts_memory() {
    simulated("integrated", || {
        let gpu = Gpu::open(0);
        let (_held, report) = measure("work", || gpu.alloc(8192));
        assert_exact(device(&report), 8192, 8192, 8192);
        assert_eq!(device(&report).vram_total_bytes, Some(16 * GIB));
        assert!(report.rss_bytes.unwrap() < GIB, "{report:#?}");
    });
}
