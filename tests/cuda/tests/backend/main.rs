//! The CUDA backend on the simulated driver, under ordinary cudarc client code.
//!
//! Each scenario has a process of its own, and fails if it breaks a rule of the driver's or panics
//! on any thread. Sizes are in MiB unless they say otherwise.

#![cfg(target_os = "linux")]

mod beside_the_pool;
mod budgets;
mod capture;
mod concurrency;
mod default_streams;
mod deferred;
mod devices;
mod faults;
mod guest;
mod heard;
mod helpers;
mod leaks;
mod lifetime;
mod listener_start;
mod model;
mod newer_calls;
mod options;
mod other_tools;
mod own;
mod pool;
mod spans;
mod stand_in;
mod tenants;
mod waiting;
mod whole_card;

use cuda_tests::StandIn;
use cuda_tests::driver::Counters;
use memtrace::{DeviceReport, Report, VramSource, measure};
use test_support::{Finished, MIB};

/// What a context takes from a simulated card.
const CONTEXT: u64 = 300;

/// Runs a scenario in which the listener is on from the start, and gives no warning.
fn listening(settings: &str, scenario: impl FnOnce()) {
    assert_no_warning(&StandIn::new(settings).with_cupti().run(|| {
        measure("start", || ());
        scenario();
    }));
}

/// A driver on which scopes wait for the whole context, with no listener.
fn insisting(stand_in: StandIn) -> StandIn {
    stand_in.env("MEMTRACE_SYNC", "context")
}

/// Checks a pool's figures to the byte, and that the peak says it is a lower bound.
#[track_caller]
fn assert_lower_bound(device: &DeviceReport, delta: i64, current: u64, peak: u64) {
    assert_eq!((device.vram_source, device.vram_peak_exact), (VramSource::Pool, false));
    assert_figures(device, delta, current, peak);
}

/// Like [`assert_exact`], of the listener's figures.
#[track_caller]
fn assert_heard(device: &DeviceReport, delta: i64, current: u64, peak: u64) {
    assert_eq!(device.vram_source, VramSource::Process, "{device:#?}");
    assert_exact(device, delta, current, peak);
}

/// The figures of the one device in use while `work` ran.
#[track_caller]
fn measured<T>(work: impl FnOnce() -> T) -> DeviceReport {
    // What `work` returns is still held when the scope ends.
    let (_held, report) = measure("work", work);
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
    assert_figures(device, delta, current, peak);
    assert!(device.vram_peak_exact, "{device:#?}");
}

#[track_caller]
fn assert_figures(device: &DeviceReport, delta: i64, current: u64, peak: u64) {
    assert_eq!(
        (device.vram_delta_bytes, device.vram_current_bytes, device.vram_peak_bytes),
        (Some(delta * MIB as i64), Some(current * MIB), peak * MIB),
        "expected a delta of {delta}, {current} in use and a peak of {peak} MiB",
    );
}

/// How many times a device was waited for, in any way.
fn waits(counters: &Counters, ordinal: usize) -> u64 {
    let ways = ["syncs", "context-events", "default-stream-events"];
    ways.iter().map(|way| counters.get(&format!("{way}.{ordinal}"))).sum()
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
