//! The probe on a real Vulkan device.

use std::process::Command;

use memtrace::layer::Summary;
use memtrace::{measure, register_probe};
use memtrace_wgpu::WgpuProbe;
use test_support::{MIB, isolated};
use wgpu::{Backends, Buffer, BufferDescriptor, BufferUsages, Device, DeviceDescriptor, Instance};

/// Without one the calling test is skipped.
fn vulkan_device() -> Option<Device> {
    let adapter =
        pollster::block_on(Instance::default().enumerate_adapters(Backends::VULKAN)).pop();
    if adapter.is_none() {
        test_support::skip(
            "wgpu finds no Vulkan device; mesa-vulkan-drivers has one that needs no GPU",
        );
    }
    Some(pollster::block_on(adapter?.request_device(&DeviceDescriptor::default())).unwrap().0)
}

fn buffer(device: &Device, label: &str, mebibytes: u64) -> Buffer {
    let (label, size, usage) = (Some(label), mebibytes * MIB, BufferUsages::STORAGE);
    device.create_buffer(&BufferDescriptor { label, size, usage, mapped_at_creation: false })
}

#[test]
fn scopes_have_what_is_in_use_and_reserved_and_the_peak_has_the_labels_of_its_moment() {
    let Some(device) = vulkan_device() else { return };
    isolated(|| {
        use tracing_subscriber::prelude::*;
        let summary = Summary::new();
        tracing_subscriber::registry().with(summary.clone()).init();
        register_probe(WgpuProbe::new("gpu:0", &device).with_total(1024 * MIB));
        let labelled = || {
            [("weights", 8), ("weights", 8), ("scores", 32)].map(|it| buffer(&device, it.0, it.1))
        };
        let (buffers, made) = measure("make", labelled);
        let ((), dropped) = measure("drop", || drop(buffers));
        let _later = measure("later", || buffer(&device, "later", 1));

        let (made, dropped) = (&made.devices[0], &dropped.devices[0]);
        // The driver pads each buffer by a few bytes.
        let deltas_kib = [made, dropped].map(|it| it.vram_delta_bytes.unwrap() / 1024);
        assert_eq!(deltas_kib, [48 << 10, -48 << 10]);
        assert!(
            made.vram_reserved_bytes >= made.vram_current_bytes && made.vram_peak_pct() > Some(4.6)
        );
        let printed = summary.overview().to_string();
        let lines: Vec<_> = printed.lines().filter(|line| line.contains(" buffer")).collect();
        assert!(
            lines[0].contains("32.0 MiB") && lines[0].ends_with("scores (1 buffer)"),
            "{printed}"
        );
        assert!(
            lines[1].contains("16.0 MiB") && lines[1].ends_with("weights (2 buffers)"),
            "{printed}"
        );
        assert!(!printed.contains("later ("), "{printed}");
    });
}

#[test]
fn the_example_leaks_its_logits_only_when_it_is_told_to() {
    let Some(_) = vulkan_device() else { return };
    let run = |arguments: &[&str]| {
        let tests = std::env::current_exe().unwrap();
        let example = tests.ancestors().nth(2).unwrap().join("examples/buffers");
        String::from_utf8(Command::new(example).args(arguments).output().unwrap().stderr).unwrap()
    };
    let (healthy, leaking) = (run(&[]), run(&["--leak"]));
    assert!(healthy.contains("weights (4 buffers)") && !healthy.contains("LEAK"), "{healthy}");
    assert!(leaking.contains("LEAK step: VRAM on gpu:0 +2.00 MiB a call"), "{leaking}");
    assert!(leaking.contains("logits (20 buffers)"), "{leaking}");
}
