//! The doctor's checks on every real GPU in the machine:
//!
//! ```text
//! cargo test -p memtrace-cli --test doctor_hardware -- --ignored --nocapture
//! ```
//!
//! The other tests here need no GPU. They hold that this one cannot pass by checking nothing.

#![cfg(all(target_os = "linux", feature = "cuda"))]

use std::process::Command;

use cuda_tests::StandIn;
use serde_json::Value;

/// The checks that can pass without a usable device.
const DRIVER_ALONE: [&str; 4] =
    ["driver-starts", "required-symbols", "uninitialised", "listener-start"];

fn doctor(device: usize) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_memtrace"));
    command.args(["doctor", "--json", "--device", &device.to_string()]);
    command
}

fn diagnose(doctor: &mut Command) -> Value {
    let output = doctor.output().unwrap();
    serde_json::from_slice(&output.stdout).unwrap_or_else(|error| panic!("{error}: {output:?}"))
}

fn checks(diagnosis: &Value) -> impl Iterator<Item = &Value> {
    diagnosis["checks"].as_array().unwrap().iter()
}

/// Why a diagnosis does not show that its device works.
fn faults(diagnosis: &Value) -> Vec<String> {
    let device = &diagnosis["checked_device"];
    let ran = || checks(diagnosis).filter(|check| check["status"] != "skipped");
    let failed = ran().filter(|check| check["status"] != "pass");
    let mut faults: Vec<_> = failed.map(|check| format!("cuda:{device}: {check}")).collect();
    if ran().all(|check| DRIVER_ALONE.iter().any(|name| check["name"] == *name)) {
        faults.push(format!("cuda:{device}: every check of the device was skipped"));
    }
    faults
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn every_assumption_holds_on_every_gpu() {
    let machine = diagnose(&mut doctor(0));
    let devices = machine["devices"].as_array().unwrap().len();
    assert!(devices > 0, "there is no GPU to test: {}", machine["checks"][0]);
    assert_eq!(machine["simulated"], false, "the simulated driver is not hardware");

    let others = (1..devices).map(|device| diagnose(&mut doctor(device)));
    let diagnoses: Vec<_> = std::iter::once(machine).chain(others).collect();
    for diagnosis in &diagnoses {
        println!("{diagnosis:#}");
    }
    let faults: Vec<_> = diagnoses.iter().flat_map(faults).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));

    for diagnosis in &diagnoses {
        for check in checks(diagnosis).filter(|check| check["status"] == "skipped") {
            test_support::skip(&format!("cuda:{}: {check}", diagnosis["checked_device"]));
        }
    }
}

fn faults_on(stand_in: &StandIn) -> Vec<String> {
    faults(&diagnose(stand_in.apply(&mut doctor(0))))
}

#[test]
fn a_device_on_which_every_check_was_skipped_does_not_pass() {
    // 46 is a driver's answer when another process has the device to itself.
    for settings in ["devices=0", "fail.cuDevicePrimaryCtxRetain=46"] {
        let faults = faults_on(&StandIn::new(settings));
        assert_eq!(faults, ["cuda:0: every check of the device was skipped"], "{settings}");
    }
}

#[test]
fn a_device_on_which_a_check_failed_does_not_pass() {
    let faults = faults_on(&StandIn::new("quirk=reset-to-zero"));
    assert!(matches!(&faults[..], [only] if only.contains("reset-to-current")), "{faults:?}");
}

#[test]
fn a_device_that_lacks_only_pools_passes() {
    assert_eq!(faults_on(&StandIn::new("pools=0")), [""; 0]);
}
