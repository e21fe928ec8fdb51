//! Scopes over a real wgpu device.

use std::thread;
use std::time::{Duration, Instant};

use burn::tensor::{Device, Tensor};
use memtrace::layer::Summary;
use memtrace::summary::{Leak, Resource};
use memtrace::{DeviceReport, Report, VramSource, measure, register_probe, resource_scope};
use memtrace_burn::BurnProbe;
use test_support::{KIB, MIB, collect, isolated, only};
use tracing_subscriber::layer::SubscriberExt;

use crate::wgpu_device;

/// burn also keeps each kernel's arguments on the device, a few dozen bytes.
const SLACK: u64 = KIB;

/// Runs `scenario` in a process of its own, with the default probe registered.
fn with_probe(scenario: impl FnOnce(&Device)) {
    let Some(device) = wgpu_device() else { return };
    isolated(|| {
        register_probe(BurnProbe::new(&device));
        scenario(&device);
        // lavapipe can crash if the process exits while it compiles a kernel.
        device.sync().unwrap();
    });
}

fn mebibytes(count: u64, device: &Device) -> Tensor<1> {
    Tensor::ones([(count * MIB) as usize / size_of::<f32>()], device)
}

fn figures(report: &Report) -> &DeviceReport {
    let [device] = &report.devices[..] else { panic!("expected one device in {report:?}") };
    device
}

#[track_caller]
fn assert_mebibytes(bytes: impl Into<i128>, expected: i64) {
    let bytes = bytes.into();
    let error = bytes.abs_diff(i128::from(expected) * i128::from(MIB));
    assert!(error <= SLACK.into(), "expected {expected} MiB, got {bytes} bytes");
}

#[test]
fn deltas_follow_tensors_as_they_are_made_and_dropped() {
    with_probe(|device| {
        let (tensors, made) = measure("make", || [mebibytes(4, device), mebibytes(4, device)]);
        let ((), dropped) = measure("drop", || drop(tensors));

        let (made, dropped) = (figures(&made), figures(&dropped));
        assert_eq!((&*made.device, made.vram_source), ("burn:0", VramSource::Probe));
        assert_mebibytes(made.vram_delta_bytes.unwrap(), 8);
        assert_mebibytes(made.vram_current_bytes.unwrap(), 8);
        assert_mebibytes(dropped.vram_delta_bytes.unwrap(), -8);
        assert_mebibytes(dropped.vram_current_bytes.unwrap(), 0);
        assert!(dropped.vram_reserved_bytes.unwrap() >= 8 * MIB, "burn keeps the pages");
    });
}

#[test]
fn a_delta_includes_queued_operations_without_a_sync() {
    with_probe(|device| {
        let reports = collect(|| {
            let _kept = resource_scope!("make", sync = false, { mebibytes(4, device) });
        });
        let made = figures(only(&reports, "make"));
        assert!(!made.synced);
        assert_mebibytes(made.vram_delta_bytes.unwrap(), 4);
    });
}

#[test]
fn an_outer_peak_is_a_lower_bound_from_the_edges_of_inner_scopes() {
    with_probe(|device| {
        let reports = collect(|| {
            let _kept = resource_scope!("outer", {
                drop(resource_scope!("spike", { mebibytes(16, device) }));
                resource_scope!("keep", { mebibytes(4, device) })
            });
        });

        for (path, delta, peak) in [("outer", 4, 16), ("outer/spike", 16, 16), ("outer/keep", 4, 4)]
        {
            let report = only(&reports, path);
            assert_mebibytes(figures(report).vram_delta_bytes.unwrap(), delta);
            assert_mebibytes(figures(report).vram_peak_bytes, peak);
            assert!(!figures(report).vram_peak_exact);
            assert!(report.to_string().contains("peak ≥"), "{report}");
        }
    });
}

/// How long the device takes to finish what is queued, `_result` included.
fn wait_for(_result: Tensor<2>, device: &Device) -> Duration {
    let start = Instant::now();
    device.sync().unwrap();
    start.elapsed()
}

fn squared(matrix: &Tensor<2>) -> Tensor<2> {
    matrix.clone().matmul(matrix.clone())
}

/// A matrix that takes the device far longer to square than the host to queue.
fn slow_matrix(device: &Device) -> Tensor<2> {
    let mut side = 1024;
    loop {
        let matrix = Tensor::ones([side, side], device);
        // The first product compiles the kernel, on the host.
        wait_for(squared(&matrix), device);
        if side == 8192 || wait_for(squared(&matrix), device) > Duration::from_millis(300) {
            return matrix;
        }
        side += 512;
    }
}

/// Sets a scope's time against what is left to wait for after it, so that no speed is assumed.
#[test]
fn elapsed_time_includes_queued_work() {
    with_probe(|device| {
        let matrix = slow_matrix(device);
        let mut left = [Duration::ZERO; 2];
        let reports = collect(|| {
            left[0] = wait_for(resource_scope!("synced", { squared(&matrix) }), device);
            left[1] =
                wait_for(resource_scope!("unsynced", sync = false, { squared(&matrix) }), device);
        });

        let (synced, unsynced) = (only(&reports, "synced"), only(&reports, "unsynced"));
        assert!(figures(synced).synced);
        assert!(synced.elapsed() > left[0], "{synced}, then waited {:?}", left[0]);
        assert!(unsynced.elapsed() < left[1], "{unsynced}, then waited {:?}", left[1]);
    });
}

#[test]
fn percentages_are_absent_until_a_total_is_given() {
    with_probe(|device| {
        let (_first, unknown) = measure("unknown", || mebibytes(4, device));
        register_probe(BurnProbe::new(device).with_total(64 * MIB));
        let (_second, known) = measure("known", || mebibytes(4, device));

        let shares = |report| {
            let device = figures(report);
            [device.vram_delta_pct(), device.vram_current_pct(), device.vram_peak_pct()]
        };
        assert_eq!(shares(&unknown), [None; 3]);
        assert_eq!(shares(&known), [6.25, 12.5, 12.5].map(Some));
    });
}

/// The peak of a scope that holds 16 MiB for a while between its edges.
fn peak_over_a_spike(device: &Device) -> u64 {
    let ((), report) = measure("spike", || {
        let _spike = mebibytes(16, device);
        device.sync().unwrap();
        thread::sleep(Duration::from_millis(300));
    });
    assert!(!figures(&report).vram_peak_exact);
    figures(&report).vram_peak_bytes
}

#[test]
fn the_sampler_reads_the_device_only_when_asked() {
    with_probe(|device| {
        assert_mebibytes(peak_over_a_spike(device), 0);

        register_probe(BurnProbe::new(device).with_sampling());
        // On a busy machine the sampler may sleep through a spike.
        let seen = (0..50).map(|_| peak_over_a_spike(device)).find(|&peak| peak > SLACK);
        assert_mebibytes(seen.expect("the sampler never saw the spike"), 16);
    });
}

/// The verdicts on the device after steps that each make 2 MiB, of which `kept` steps' remain.
fn device_leaks(device: &Device, kept: usize) -> Vec<Leak> {
    let summary = Summary::new();
    tracing::subscriber::with_default(tracing_subscriber::registry().with(summary.clone()), || {
        let mut results = Vec::new();
        for _ in 0..24 {
            results.push(resource_scope!("step", { mebibytes(2, device) }));
            results.truncate(kept);
        }
    });
    summary.overview().leaks.into_iter().filter(|leak| leak.resource == Resource::Vram).collect()
}

#[test]
fn a_tensor_kept_from_each_step_is_a_leak_of_its_size() {
    with_probe(|device| {
        let leaks = device_leaks(device, usize::MAX);
        let [leak] = &leaks[..] else { panic!("expected one leak in {leaks:?}") };
        assert_eq!((&*leak.path, leak.device.as_deref()), ("step", Some("burn:0")));
        assert_mebibytes(leak.bytes_per_call, 2);
        assert_eq!(leak.calls_left, None, "the total is not known");
    });
}

#[test]
fn tensors_that_the_caller_drops_are_no_leak() {
    with_probe(|device| assert_eq!(device_leaks(device, 0), []));
}

#[test]
fn a_backend_with_no_statistics_gives_absent_figures_and_one_warning() {
    let printed = isolated(|| {
        let device = Device::flex();
        register_probe(BurnProbe::new(&device));
        for _ in 0..3 {
            let (_tensor, report) = measure("make", || mebibytes(1, &device));
            assert_eq!(report.devices, []);
        }
    });
    assert_eq!(printed.stderr.lines().count(), 1, "{}", printed.stderr);
    assert_eq!(printed.lines_with("no memory statistics for Device<Flex").len(), 1);
}

#[test]
fn wgpu_adds_what_burn_does_not_count_to_what_is_reserved() {
    let Some(_) = wgpu_device() else { return };
    isolated(|| {
        let (device, setup) = Device::wgpu_options().init_with_setup().unwrap();
        let _tensor = mebibytes(4, &device);
        let (size, usage) = (200 * MIB, wgpu::BufferUsages::STORAGE);
        let other = wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false };
        let _other = setup.device.create_buffer(&other);
        let [alone, with_wgpu] =
            [BurnProbe::new(&device), BurnProbe::new(&device).with_wgpu(&setup.device)].map(
                |probe| {
                    register_probe(probe);
                    measure("read", || ()).1.devices.remove(0)
                },
            );
        assert_eq!(alone.vram_current_bytes, with_wgpu.vram_current_bytes);
        assert!(with_wgpu.vram_reserved_bytes >= alone.vram_reserved_bytes.map(|it| it + size));
    });
}
