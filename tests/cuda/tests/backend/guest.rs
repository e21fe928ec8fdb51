//! A scope leaves the driver as it found it.

use std::thread;

use cuda_tests::client::stream::Stream;
use cuda_tests::client::{Gpu, context, current_context, holds_after_fork, memory};
use cuda_tests::driver::{self, Counters};
use cuda_tests::simulated;
use cudarc::driver::sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
use cudarc::driver::{DriverError, result, sys};
use memtrace::{measure, resource_scope};
use test_support::MIB;

use crate::{assert_exact, assert_no_warning, measured};

#[test]
fn a_scope_does_not_load_the_driver() {
    let child = simulated("", || {
        assert_eq!(measure("work", || ()).1.devices, []);
        assert!(!driver::is_loaded());
    });
    assert_no_warning(&child);
}

#[test]
fn a_scope_does_not_initialise_a_loaded_driver() {
    let child = simulated("", || {
        let counters = Counters::during(|| assert_eq!(measure("work", || ()).1.devices, []));
        assert_eq!(counters.calls("cuInit"), 0);
    });
    assert_no_warning(&child);
}

#[test]
fn a_child_forked_after_a_scope_can_still_use_cuda() {
    simulated("", || {
        Counters::now();
        measure("before the fork", || ());
        assert!(holds_after_fork(|| result::init().is_ok()));
    });
}

#[test]
fn a_child_forked_while_a_device_is_sampled_neither_hangs_nor_reports_it() {
    let child = simulated("", || {
        let _gpu = Gpu::open(0);
        measured(|| {
            driver::wait_for("elsewhere.cuMemGetInfo_v2", 1);
            for _ in 0..20 {
                assert!(holds_after_fork(|| measure("child", || ()).1.devices.is_empty()));
            }
        });
    });
    assert_no_warning(&child);
}

#[test]
fn a_scope_creates_no_context() {
    simulated("devices=2", || {
        result::init().unwrap();
        assert_eq!(measure("work", || ()).1.devices, []);
        assert_eq!(Counters::now().get("contexts-created"), 0);

        let _gpu = Gpu::open(1);
        assert_eq!(measured(|| ()).device, "cuda:1");
        assert_eq!(Counters::now().get("contexts-created"), 1);
    });
}

#[test]
fn the_current_context_and_the_references_are_afterwards_what_they_were() {
    simulated("devices=2", || {
        // With the pools in use there is no sampler, which would take references of its own.
        let _held = [Gpu::open(0).alloc(1), Gpu::open(1).alloc(1)];
        let state = || {
            let counters = Counters::now();
            let names = ["references.0", "references.1", "context-stack", "capture-mode"];
            (current_context(), names.map(|name| counters.get(name)))
        };
        let visit = || {
            let before = state();
            let (inside, report) = measure("work", state);
            assert_eq!(report.devices.len(), 2);
            assert_eq!([inside, state()], [before; 2]);
        };
        visit();
        // A new thread has no context.
        thread::scope(|threads| threads.spawn(visit).join().unwrap());
    });
}

#[test]
fn a_scope_holds_no_reference_that_keeps_a_context_alive() {
    simulated("", || {
        let gpu = Gpu::open(0);
        gpu.spike(1);
        measure("work", || {
            drop(gpu);
            assert_eq!(Counters::now().get("references.0"), 0);
        });
    });
}

#[test]
fn a_dead_context_left_current_is_neither_used_nor_revived() {
    let child = simulated("devices=2", || {
        let gpu = Gpu::open(0);
        let _held = gpu.alloc(10);
        drop(Gpu::open(1));
        let dead = current_context();
        assert!(dead.is_some());

        let device = measured(|| ());
        assert_eq!((&*device.device, device.synced), ("cuda:0", true));
        assert_eq!(current_context(), dead);
        assert_eq!(Counters::now().get("contexts-created"), 2);
    });
    assert_no_warning(&child);
}

#[test]
fn a_context_that_is_not_primary_is_measured_without_creating_the_primary_one() {
    simulated("", || {
        context::init().unwrap();
        let own = context::create(0).unwrap();
        assert_exact(&measured(|| memory::alloc_async(MIB, Stream::LEGACY).unwrap()), 1, 1, 1);
        assert_eq!(context::current(), Ok(own));
        assert_eq!(Counters::now().get("contexts-created"), 1);
    });
}

#[test]
#[expect(unsafe_code, reason = "cudarc's safe layer has no pools")]
fn a_scope_does_not_trim_swap_or_retune_the_pool() {
    simulated("", || {
        let gpu = Gpu::open(0);
        let mut keep_all = u64::MAX;
        // SAFETY: the pool is alive, and the attribute is a `u64`.
        unsafe {
            let value = (&raw mut keep_all).cast();
            result::mem_pool::set_attribute(gpu.pool(), CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, value)
        }
        .unwrap();
        let counters = Counters::during(|| {
            assert_eq!(measured(|| gpu.spike(64)).vram_reserved_bytes, Some(64 * MIB));
        });
        assert_eq!(counters.get("pool-changes"), 0);
        assert_eq!(gpu.pool_attribute(CU_MEMPOOL_ATTR_RELEASE_THRESHOLD), u64::MAX);
    });
}

#[test]
fn the_programs_deferred_error_is_still_its_own_to_find() {
    simulated("", || {
        let gpu = Gpu::open(0);
        let _held = gpu.alloc(1);
        let error = DriverError(sys::CUresult::CUDA_ERROR_INVALID_VALUE);
        gpu.context().record_err::<()>(Err(error));
        assert_exact(&measured(|| ()), 0, 1, 1);
        assert_eq!(gpu.context().check_err(), Err(error));
    });
}

#[test]
fn a_scope_that_nobody_listens_to_calls_no_driver() {
    simulated("", || {
        let _gpu = Gpu::open(0);
        assert_eq!(Counters::during(|| resource_scope!("unheard", {})), Counters::default());
    });
}

#[test]
fn a_device_that_is_not_in_use_costs_one_call_at_each_end_of_a_scope() {
    let children = [1, 8].map(|devices| {
        simulated(&format!("devices={devices}"), || {
            let gpu = Gpu::open(0);
            let _held = gpu.alloc(1);
            measured(|| ());
            let counters = Counters::during(|| drop(measured(|| ())));
            assert_eq!(counters.calls("cuDevicePrimaryCtxGetState"), 2 * devices);
            eprintln!("{}", counters.calls_here());
        })
    });
    let [alone, beside_seven] = children.map(|child| child.stderr.trim().parse::<u64>().unwrap());
    assert_eq!(beside_seven - alone, 2 * 7);
}
