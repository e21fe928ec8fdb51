//! Drivers and contexts that come and go inside a scope.

use cuda_tests::client::Gpu;
use cuda_tests::driver::{self, Counters};
use cuda_tests::simulated;
use cudarc::driver::result;
use memtrace::{VramSource, measure};
use test_support::MIB;

use crate::{assert_exact, assert_no_warning, measured};

fn load_model() -> cudarc::driver::CudaSlice<u8> {
    let gpu = Gpu::open(0);
    gpu.spike(300);
    gpu.alloc(200)
}

#[test]
fn a_driver_loaded_inside_the_scope_counts_from_zero() {
    simulated("", || {
        assert!(!driver::is_loaded());
        assert_exact(&measured(load_model), 200, 200, 300);
    });
}

#[test]
fn a_driver_loaded_after_many_scopes_is_not_overlooked() {
    simulated("", || {
        for _ in 0..100 {
            assert_eq!(measure("early", || ()).1.devices, []);
        }
        let _model = load_model();
        assert_exact(&measured(|| ()), 0, 200, 200);
    });
}

#[test]
fn a_driver_initialised_inside_the_scope_counts_from_zero() {
    simulated("", || {
        Counters::now();
        assert_exact(&measured(load_model), 200, 200, 300);
    });
}

#[test]
fn a_context_created_inside_the_scope_counts_from_zero_and_is_waited_for() {
    simulated("", || {
        result::init().unwrap();
        let device = measured(load_model);
        assert_exact(&device, 200, 200, 300);
        assert!(device.synced);
    });
}

#[test]
fn an_inner_scope_does_not_erase_the_peak_of_one_that_began_before_the_driver() {
    simulated("", || {
        let outer = measured(|| {
            let model = load_model();
            assert_exact(&measured(|| ()), 0, 200, 200);
            model
        });
        assert_exact(&outer, 200, 200, 300);
    });
}

#[test]
fn a_new_context_on_the_whole_card_has_no_delta_to_give() {
    simulated("tenant=1GiB,pools=0", || {
        let device = measured(load_model);
        assert_eq!((device.vram_source, device.vram_delta_bytes), (VramSource::Device, None));
    });
}

#[test]
fn pool_memory_that_outlived_an_earlier_context_is_not_charged_to_the_scope() {
    simulated("", || {
        let gpu = Gpu::open(0);
        gpu.alloc(500).leak();
        measure("sees the first context", || ());
        drop(gpu);
        assert_eq!(Counters::now().get("references.0"), 0);

        let device = measured(|| Gpu::open(0).alloc(20));
        assert_eq!(device.vram_current_bytes, Some(520 * MIB));
        let right = Some(20 * MIB as i64);
        assert!([None, right].contains(&device.vram_delta_bytes), "{device:#?}");
    });
}

#[test]
fn a_context_gone_by_the_end_leaves_what_was_seen_marked_inexact() {
    let child = simulated("", || {
        let model = load_model();
        let device = measured(|| drop(model));
        assert_eq!((device.vram_peak_bytes, device.vram_peak_exact), (200 * MIB, false));
        assert_eq!((device.vram_delta_bytes, device.vram_current_bytes), (None, None));
        assert!(!device.synced);
        assert_eq!(Counters::now().get("contexts-created"), 1);
    });
    assert_no_warning(&child);
}

#[test]
fn a_context_that_came_and_went_is_reported_as_far_as_inner_scopes_saw_it() {
    simulated("", || {
        let outer = measured(|| drop(measured(load_model)));
        assert_eq!((outer.vram_peak_bytes, outer.vram_peak_exact), (300 * MIB, false));
    });
}

#[test]
fn a_context_that_came_and_went_unseen_is_not_reported() {
    simulated("", || assert_eq!(measure("work", || drop(load_model())).1.devices, []));
}

#[test]
fn scopes_after_the_context_has_gone_report_no_device() {
    simulated("", || {
        measured(load_model);
        assert_eq!(measure("later", || ()).1.devices, []);
    });
}
