//! The CUDA backend on the simulated driver, under ordinary cudarc client code.
//!
//! Each scenario has a process of its own, and fails if it breaks a rule of the driver's or panics
//! on any thread. Sizes are in MiB unless they say otherwise.

#![cfg(target_os = "linux")]

mod budgets;
mod capture;
mod concurrency;
mod devices;
mod faults;
mod guest;
mod helpers;
mod leaks;
mod lifetime;
mod model;
mod options;
mod pool;
mod stand_in;
mod whole_card;

use memtrace::{DeviceReport, Report};
use test_support::{Finished, MIB};

/// What a context takes from a simulated card.
const CONTEXT: u64 = 300;

/// The figures of the one device in use while `work` ran.
#[track_caller]
fn measured<T>(work: impl FnOnce() -> T) -> DeviceReport {
    // What `work` returns is still held when the scope ends.
    let (_held, report) = memtrace::measure("work", work);
    device(&report).clone()
}

/// The report's one device.
#[track_caller]
fn device(report: &Report) -> &DeviceReport {
    assert_eq!(report.devices.len(), 1, "expected one device in {report:#?}");
    &report.devices[0]
}

/// Checks figures to the byte, and that the peak says it is exact.
#[track_caller]
fn assert_exact(device: &DeviceReport, delta: i64, current: u64, peak: u64) {
    assert_eq!(
        (device.vram_delta_bytes, device.vram_current_bytes, device.vram_peak_bytes),
        (Some(delta * MIB as i64), Some(current * MIB), peak * MIB),
        "expected a delta of {delta}, {current} in use and a peak of {peak} MiB",
    );
    assert!(device.vram_peak_exact, "{device:#?}");
}

/// memtrace's own warnings.
fn warnings(child: &Finished) -> Vec<&str> {
    child.stderr.lines().filter(|line| line.starts_with("memtrace: ")).collect()
}

#[track_caller]
fn assert_one_warning(child: &Finished, text: &str) {
    let warnings = warnings(child);
    assert!(
        matches!(warnings[..], [only] if only.contains(text)),
        "no one {text:?}: {warnings:#?}"
    );
}

#[track_caller]
fn assert_no_warning(child: &Finished) {
    assert_eq!(warnings(child), [""; 0]);
}
