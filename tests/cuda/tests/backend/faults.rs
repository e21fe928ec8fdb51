//! Whatever is wrong with the driver, the program goes on and the figures are absent.

use std::process::Command;

use cuda_tests::client::Gpu;
use cuda_tests::driver::{self, Counters};
use cuda_tests::{StandIn, simulated};
use cudarc::driver::result;
use memtrace::{VramSource, measure};
use memtrace_cuda::{self as cuda, Cause, REQUIRED};
use test_support::{GIB, MIB};

use crate::{assert_exact, assert_no_warning, assert_one_warning, device, measured, warnings};

const POOL_FUNCTIONS: [&str; 3] =
    ["cuDeviceGetMemPool", "cuMemPoolGetAttribute", "cuMemPoolSetAttribute"];

const EVENT_FUNCTIONS: [&str; 4] =
    ["cuCtxGetId", "cuEventCreate", "cuCtxRecordEvent", "cuEventQuery"];

fn scopes_report_no_device() {
    for _ in 0..3 {
        assert_eq!(measure("work", || ()).1.devices, []);
    }
}

#[test]
fn no_driver_is_not_worth_a_warning() {
    assert_no_warning(&StandIn::absent().run(scopes_report_no_device));
}

#[test]
fn a_stub_is_no_driver_and_gets_one_warning() {
    let child = simulated("stub", || {
        assert!(result::init().is_err());
        scopes_report_no_device();
    });
    assert_one_warning(&child, "stub");
}

#[test]
fn a_machine_with_a_driver_and_no_gpu_is_not_worth_a_warning() {
    let child = simulated("devices=0", || {
        assert!(result::init().is_err());
        scopes_report_no_device();
    });
    assert_no_warning(&child);
}

#[test]
fn a_missing_required_symbol_is_named_once_and_the_driver_is_left_alone() {
    let children = REQUIRED.iter().map(|symbol| {
        StandIn::without(symbol).run(|| {
            result::init().unwrap();
            assert_eq!(Counters::during(scopes_report_no_device), Counters::default());
        })
    });
    for (child, symbol) in children.collect::<Vec<_>>().iter().zip(REQUIRED) {
        assert_one_warning(child, symbol);
    }
}

#[test]
fn a_pool_that_cannot_be_read_leaves_the_whole_cards_figures() {
    for symbol in &POOL_FUNCTIONS[..2] {
        StandIn::without(symbol).run(|| {
            let gpu = Gpu::open(0);
            let device = measured(|| gpu.alloc(64));
            assert_eq!((device.vram_source, device.vram_peak_exact), (VramSource::Device, false));
            assert_eq!(device.vram_delta_bytes, Some(64 * MIB as i64));
            assert_eq!(device.vram_reserved_bytes, None);
        });
    }
}

#[test]
fn a_mark_that_cannot_be_reset_never_passes_an_older_spike_off_as_the_scopes() {
    let scenario = || {
        let gpu = Gpu::open(0);
        gpu.spike(5000);
        let device = measured(|| {
            gpu.spike(100);
            gpu.alloc(64)
        });
        assert_eq!(device.vram_source, VramSource::Pool);
        assert_eq!(device.vram_delta_bytes, Some(64 * MIB as i64));
        assert!((64 * MIB..=100 * MIB).contains(&device.vram_peak_bytes), "{device:#?}");
        assert!(!device.vram_peak_exact);
    };
    StandIn::without("cuMemPoolSetAttribute").run(scenario);
    simulated("fail.cuMemPoolSetAttribute=801", scenario);
}

#[test]
fn other_optional_symbols_cost_a_scope_nothing() {
    for symbol in ["cuGetErrorName", "cuDeviceTotalMem_v2", "cuDeviceGetName"] {
        StandIn::without(symbol).run(|| {
            let gpu = Gpu::open(0);
            let device = measured(|| gpu.alloc(64));
            assert_exact(&device, 64, 64, 64);
            assert_eq!(device.vram_total_bytes, Some(16 * GIB));
        });
    }
}

/// A device that has worked, and then answers as `settings` say.
fn fails_after_a_scope(settings: &str) {
    let gpu = Gpu::open(0);
    let _held = gpu.alloc(10);
    assert_exact(&measured(|| ()), 0, 10, 10);
    driver::set(settings);
    scopes_report_no_device();
}

#[test]
fn a_dead_device_is_left_out_with_one_warning_that_has_the_drivers_name_for_it() {
    let child = simulated("", || fails_after_a_scope("dead=700"));
    assert_one_warning(&child, "CUDA_ERROR_ILLEGAL_ADDRESS");
}

#[test]
fn a_driver_that_is_shutting_down_is_left_out() {
    let child = simulated("", || fails_after_a_scope("fail=4"));
    assert!(warnings(&child).len() <= 1, "{}", child.stderr);
}

#[test]
fn a_code_newer_than_the_bindings_is_reported_by_number() {
    assert_one_warning(&simulated("", || fails_after_a_scope("dead=31337")), "31337");
}

#[test]
fn a_code_that_cudarcs_enum_lacks_arrives_as_the_integer_it_is() {
    simulated("", || {
        cuda::load();
        for code in [31_337, 998, i32::MAX] {
            driver::set(&format!("fail.cuInit={code}"));
            assert_eq!(cuda::cuInit(0).unwrap_err().cause, Cause::Code(code));
        }
    });
}

#[test]
fn an_error_is_reported_by_number_when_the_driver_cannot_name_it() {
    let child = StandIn::without("cuGetErrorName").run(|| fails_after_a_scope("dead=700"));
    assert_one_warning(&child, "700");
}

#[test]
fn a_device_that_dies_inside_the_scope_is_left_out() {
    let child = simulated("", || {
        let _held = Gpu::open(0).alloc(10);
        assert_eq!(measure("work", || driver::set("dead=719")).1.devices, []);
    });
    assert_one_warning(&child, "CUDA_ERROR_LAUNCH_FAILED");
}

#[test]
fn a_dead_device_does_not_take_the_others_with_it() {
    simulated("devices=2", || {
        let gpus = [Gpu::open(0), Gpu::open(1)];
        driver::set("dead.0=700");
        let (_held, report) = measure("work", || gpus[1].alloc(10));
        assert_eq!(device(&report).device, "cuda:1");
        assert_exact(device(&report), 10, 10, 10);
    });
}

#[test]
fn any_one_call_may_fail_without_a_wrong_figure_or_a_changed_context() {
    // A pop or a release that fails leaves something behind, whatever the caller does.
    let undoes = |name: &&str| name.contains("Pop") || name.contains("Release");
    let functions = REQUIRED
        .iter()
        .copied()
        .chain(POOL_FUNCTIONS)
        .chain(EVENT_FUNCTIONS)
        .filter(|name| !undoes(name));
    let children: Vec<_> = functions
        .map(|function| {
            simulated("", || {
                let gpu = Gpu::open(0);
                let _held = gpu.alloc(10);
                gpu.spike(500);
                driver::set(&format!("fail.{function}=999"));
                // A thread with no context makes every call that a scope can.
                let visit = move || {
                    let ((), report) = measure("work", || ());
                    // The sampler's last look may still hold a reference.
                    driver::wait_until(|counters| counters.get("references.0") == 1);
                    let counters = Counters::now();
                    assert_eq!(counters.get("context-stack"), 0, "{function}");
                    assert_eq!(counters.get("capture-mode"), 0, "{function}");
                    report
                };
                let report = std::thread::spawn(visit).join().unwrap();
                for device in report.devices.iter().filter(|it| it.vram_source == VramSource::Pool)
                {
                    assert_eq!(device.vram_peak_bytes, 10 * MIB, "{function}");
                    assert!([None, Some(0)].contains(&device.vram_delta_bytes));
                    assert!(!device.synced || function != "cuEventQuery");
                }
            })
        })
        .collect();
    for child in &children {
        assert!(warnings(child).len() <= 1, "{}", child.stderr);
    }
}

/// Builds `examples/guest.rs` with `panic = "abort"`, which no test binary can have.
fn guest_that_aborts() -> String {
    let build = Command::new(env!("CARGO"))
        .args(["rustc", "--offline", "--example=guest", "--message-format=json"])
        .args(["--", "-Cpanic=abort"])
        .output()
        .unwrap();
    assert!(build.status.success(), "{}", String::from_utf8_lossy(&build.stderr));
    let messages = serde_json::Deserializer::from_slice(&build.stdout).into_iter();
    let executable = |message: serde_json::Value| Some(message["executable"].as_str()?.to_owned());
    messages.flatten().find_map(executable).unwrap()
}

#[test]
fn no_fault_ends_a_program_built_to_abort_on_panic() {
    let guest = guest_that_aborts();
    for (stand_in, later, devices) in [
        (StandIn::new(""), "", 1),
        (StandIn::absent(), "", 0),
        (StandIn::new("stub"), "", 0),
        (StandIn::without("cuStreamIsCapturing"), "", 0),
        (StandIn::without("cuDeviceGetMemPool"), "", 1),
        (StandIn::new(""), "dead=700", 0),
        (StandIn::new(""), "dead=31337", 0),
    ] {
        let output = stand_in.apply(Command::new(&guest).arg(later)).output().unwrap();
        assert!(output.status.success(), "{stand_in:?}: {output:?}");
        let expected = format!("aborts on panic: true; devices: {devices}\n");
        assert_eq!(String::from_utf8_lossy(&output.stdout), expected, "{stand_in:?} {later}");
    }
}
