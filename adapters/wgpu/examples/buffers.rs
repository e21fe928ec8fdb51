//! Makes a model's buffers on the default wgpu device. Mesa's lavapipe is one that needs no GPU.
//!
//! ```text
//! cargo run --example buffers
//! cargo run --example buffers -- --leak    # with a leak to find
//! ```

use std::error::Error;

use memtrace::resource_scope;
use memtrace_wgpu::WgpuProbe;
use wgpu::{BufferDescriptor, BufferUsages, DeviceDescriptor, Instance, RequestAdapterOptions};

fn main() -> Result<(), Box<dyn Error>> {
    let _memtrace = memtrace::init();
    let leak = std::env::args().any(|argument| argument == "--leak");
    let adapter =
        pollster::block_on(Instance::default().request_adapter(&RequestAdapterOptions::default()))?;
    let (device, _queue) =
        pollster::block_on(adapter.request_device(&DeviceDescriptor::default()))?;
    memtrace::register_probe(WgpuProbe::new("gpu:0", &device).with_waiting());

    let buffer = |label, mebibytes: u64| {
        let (label, size, usage) = (Some(label), mebibytes << 20, BufferUsages::STORAGE);
        device.create_buffer(&BufferDescriptor { label, size, usage, mapped_at_creation: false })
    };
    let _weights = resource_scope!("load", { [(); 4].map(|()| buffer("weights", 16)) });
    let mut kept = Vec::new();
    for _ in 0..20 {
        let _step = resource_scope!("step");
        let _scores = resource_scope!("attention", { buffer("scores", 24) });
        let logits = resource_scope!("head", { buffer("logits", 2) });
        kept.extend(leak.then_some(logits));
    }
    Ok(())
}
