//! The doctor's checks on every real GPU in the machine:
//!
//! ```text
//! cargo test -p memtrace-cli --test doctor_hardware -- --ignored --nocapture
//! ```

#![cfg(feature = "cuda")]

use std::process::Command;

use serde_json::Value;

fn diagnose(device: usize) -> Value {
    let output = Command::new(env!("CARGO_BIN_EXE_memtrace"))
        .args(["doctor", "--json", "--device", &device.to_string()])
        .output()
        .unwrap();
    serde_json::from_slice(&output.stdout).unwrap_or_else(|error| panic!("{error}: {output:?}"))
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn every_assumption_holds_on_every_gpu() {
    let machine = diagnose(0);
    let devices = machine["devices"].as_array().unwrap().len();
    assert!(devices > 0, "there is no GPU to test: {}", machine["checks"][0]);
    assert_eq!(machine["simulated"], false, "the simulated driver is not hardware");

    let mut failures = Vec::new();
    for diagnosis in std::iter::once(machine).chain((1..devices).map(diagnose)) {
        println!("{diagnosis:#}");
        for check in diagnosis["checks"].as_array().unwrap() {
            let line = format!("cuda:{}: {check}", diagnosis["checked_device"]);
            if check["status"] == "skipped" {
                test_support::skip(&line);
            } else if check["status"] != "pass" {
                failures.push(line);
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
