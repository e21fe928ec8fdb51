//! What runs on the first GPU, each in a process of its own.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use cuda_tests::client::Gpu;
use cudarc::driver::sys::CUmemPool_attribute::{
    CU_MEMPOOL_ATTR_USED_MEM_CURRENT, CU_MEMPOOL_ATTR_USED_MEM_HIGH,
};
use memtrace::layer::Summary;
use memtrace::{DeviceReport, VramSource, measure, resource_scope};
use tracing_subscriber::prelude::*;

const MIB: u64 = 1 << 20;

/// Gives what it found.
pub fn run(name: &str) -> Result<String> {
    tracing_subscriber::registry().with(Summary::new()).init();
    // The first scope starts the listener, before there is anything to miss.
    measure("start", || ());
    let gpu = Gpu::open(0);
    match name {
        "pool" => against_the_pool(&gpu),
        "beside" => beside_the_pool(&gpu),
        "heard-captures" => heard(|| gpu.spike(1)).and_then(|_| captures(&gpu)),
        "captures" => captures(&gpu),
        "small-steps" => time_a_step(&gpu, 64 << 10),
        "large-steps" => time_a_step(&gpu, 256 << 20),
        _ => bail!("there is no scenario {name:?}"),
    }
}

/// The device over a scope around `work`, if the listener heard it.
fn heard(work: impl FnOnce()) -> Result<DeviceReport> {
    let ((), report) = measure("work", work);
    let device = report.devices.into_iter().next().context("the scope saw no device")?;
    ensure!(
        device.vram_source == VramSource::Process,
        "there is no listener; `memtrace doctor` says why"
    );
    Ok(device)
}

fn against_the_pool(gpu: &Gpu) -> Result<String> {
    const BLOCKS: usize = 5000;
    let (mut random, mut live) = (fastrand::Rng::with_seed(1), Vec::new());
    let mut refusal = Ok(());
    let device = heard(|| {
        refusal = (0..BLOCKS).try_for_each(|_| {
            // In the pool's own unit, so that neither side rounds.
            gpu.0.alloc_zeros::<u8>(random.usize(1..8192) * 512).map(|block| {
                live.push(block);
                if live.len() > random.usize(1..200) {
                    live.swap_remove(random.usize(..live.len()));
                }
            })
        });
    })?;
    refusal?;
    let [used, high] = [CU_MEMPOOL_ATTR_USED_MEM_CURRENT, CU_MEMPOOL_ATTR_USED_MEM_HIGH]
        .map(|it| gpu.pool_attribute(it));
    ensure!(
        (device.vram_current_bytes, device.vram_peak_bytes) == (Some(used), high),
        "the pool has {used} bytes and had {high}, but the listener says {device:?}"
    );
    Ok(format!("Equal after {BLOCKS} blocks: {used} bytes in use, and a peak of {high}"))
}

fn beside_the_pool(gpu: &Gpu) -> Result<String> {
    let device = heard(|| drop((gpu.alloc(100), gpu.alloc_plain(256))))?;
    ensure!(
        device.vram_peak_bytes == 356 * MIB && device.vram_peak_exact,
        "expected a peak of 356 MiB in {device:?}"
    );
    Ok("100 MiB from the pool and 256 MiB from `cuMemAlloc` make a peak of 356 MiB".to_owned())
}

fn captures(gpu: &Gpu) -> Result<String> {
    let _in_use = gpu.alloc(10);
    let streams = [
        ("blocking", gpu.blocking_stream()),
        ("per-thread", Gpu(gpu.context().per_thread_stream())),
        ("non-blocking", Gpu(gpu.context().new_stream()?)),
    ];
    for (kind, stream) in streams {
        let scopes = || {
            measure("here", || ());
            thread::scope(|threads| drop(threads.spawn(|| measure("elsewhere", || ()))));
        };
        stream
            .capture(scopes)
            .with_context(|| format!("a capture on a {kind} stream was ruined"))?;
    }
    Ok("Intact on a blocking, a per-thread and a non-blocking stream, with scopes on two threads"
        .to_owned())
}

/// The seconds that a step takes, in whose four scopes 200 blocks are allocated, filled and freed.
fn time_a_step(gpu: &Gpu, block_bytes: usize) -> Result<String> {
    let phase = || (0..50).try_for_each(|_| gpu.0.alloc_zeros::<u8>(block_bytes).map(drop));
    let step = || {
        resource_scope!("step", {
            phase()?;
            resource_scope!("forward", { phase() })?;
            resource_scope!("backward", { phase() })?;
            resource_scope!("optimizer", { phase() })?;
        });
        gpu.0.synchronize()
    };
    step()?;
    let (start, mut steps) = (Instant::now(), 0);
    while start.elapsed() < Duration::from_millis(300) {
        step()?;
        steps += 1;
    }
    Ok((start.elapsed() / steps).as_secs_f64().to_string())
}
