//! The simulated driver behaves as a real one did, and notices what the other tests rely on it to
//! notice.

#![expect(unsafe_code, reason = "misuses the driver on purpose")]

mod callbacks;
mod events;
mod graphs;
mod memory;
mod nvml;
mod traces;

use std::process::Command;

use cuda_tests::client::{Gpu, holds_after_fork};
use cuda_tests::driver::{self, Counters};
use cuda_tests::{StandIn, simulated};
use cudarc::driver::sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_USED_MEM_HIGH;
use cudarc::driver::sys::CUresult;
use cudarc::driver::{DriverError, result};
use test_support::GIB;

#[track_caller]
fn assert_breaks<T>(rule: &str, code: CUresult, answer: Result<T, DriverError>) {
    assert_eq!(answer.err(), Some(DriverError(code)));
    assert_eq!(driver::take_broken_rules(), [rule]);
}

#[test]
fn data_survives_a_round_trip_and_a_full_card_refuses_more() {
    simulated("total=2GiB,tenant=1GiB", || {
        let gpu = Gpu::open(0);
        let numbers = gpu.0.clone_htod(&[1.5_f32, 2.5]).unwrap();
        assert_eq!(gpu.0.clone_dtoh(&numbers).unwrap(), [1.5, 2.5]);
        let refused = gpu.0.alloc_zeros::<u8>(GIB as usize).err();
        assert_eq!(refused, Some(DriverError(CUresult::CUDA_ERROR_OUT_OF_MEMORY)));
    });
}

#[test]
fn misused_contexts_are_counted() {
    simulated("", || {
        result::init().unwrap();
        let invalid = CUresult::CUDA_ERROR_INVALID_CONTEXT;
        assert_breaks("call-without-context", invalid, result::mem_get_info());
        // SAFETY: there is no context for this to destroy.
        assert_breaks("release-without-retain", invalid, unsafe {
            result::primary_ctx::release(0)
        });
        drop(Gpu::open(0));
        let destroyed = CUresult::CUDA_ERROR_CONTEXT_IS_DESTROYED;
        assert_breaks("call-in-dead-context", destroyed, result::mem_get_info());
    });
}

#[test]
fn a_strict_read_ruins_a_capture() {
    simulated("", || {
        let stream = Gpu::open(0).blocking_stream();
        let capture = stream.capture(|| {
            let refused = CUresult::CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
            assert_breaks("strict-call-during-capture", refused, result::mem_get_info());
        });
        assert_eq!(capture, Err(DriverError(CUresult::CUDA_ERROR_STREAM_CAPTURE_INVALIDATED)));
    });
}

#[test]
fn changes_to_a_pool_are_counted_and_only_zero_resets_a_mark() {
    simulated("", || {
        let gpu = Gpu::open(0);
        let mut one = 1_u64;
        // SAFETY: the pool is alive, and the attribute is a `u64`.
        let written = unsafe {
            result::mem_pool::trim_to(gpu.pool(), 0).unwrap();
            let value = (&raw mut one).cast();
            result::mem_pool::set_attribute(gpu.pool(), CU_MEMPOOL_ATTR_USED_MEM_HIGH, value)
        };
        assert_breaks("bad-pool-write", CUresult::CUDA_ERROR_INVALID_VALUE, written);
        assert_eq!(Counters::now().get("pool-changes"), 1);
    });
}

#[test]
fn a_child_forked_after_initialisation_cannot_use_cuda() {
    simulated("", || {
        result::init().unwrap();
        assert!(holds_after_fork(|| result::init().is_err()));
    });
}

#[test]
#[should_panic(expected = "rules were broken")]
fn a_broken_rule_fails_the_scenario() {
    simulated("", || {
        result::init().unwrap();
        result::mem_get_info().unwrap_err();
    });
}

#[test]
#[should_panic(expected = "bad setting \"devcies=2\"")]
fn a_misspelt_setting_fails_the_scenario() {
    simulated("devcies=2", || drop(Gpu::open(0)));
}

#[test]
fn the_run_script_puts_a_command_on_the_driver() {
    let target = tempfile::tempdir().unwrap();
    let Some(test_support::Isolated(child)) = test_support::Isolated::prepare(|| {
        assert_eq!(Gpu::open(2).context().name().unwrap(), "simulated GPU 2");
        cuda_tests::cupti::Subscriber::idle().unwrap();
        // SAFETY: the function has no parameters.
        assert_eq!(unsafe { cuda_tests::call!(nvmlInit_v2()) }, Ok(()));
    }) else {
        return;
    };
    let mut script = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../fake-cuda/run"));
    script.arg(child.get_program()).args(child.get_args());
    script.envs(child.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let no_driver = StandIn::absent().env("FAKE_CUDA", "devices=3");
    let output = no_driver.apply(&mut script).env("CARGO_TARGET_DIR", target.path()).output();
    assert!(output.as_ref().unwrap().status.success(), "{output:?}");
    assert!(target.path().join("fake-cuda/libcuda.so").exists());
}
