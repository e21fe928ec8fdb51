//! The listener hears what it must, as shown by the figures that scopes then report.

use memtrace::{DeviceReport, VramSource, WaitedFor, measure};
use memtrace_cuda::PoolAttribute::{Used, UsedHigh};
use memtrace_cuda::{self as cuda, MemoryProperties, output};

use super::capture::harmless;
use super::context::uninitialised;
use super::scope::device_in;
use crate::doctor::answer::{Answer, Stop, ensure, ensure_bytes, if_supported};
use crate::doctor::gpu::{self, Device, MIB, Mapping, Stream};

const BLOCK: u64 = 4 * MIB;

fn listen() -> Answer {
    cuda::status().as_ref().map(drop).map_err(Stop::skip)
}

/// Enters the device, with the listener on from before its context.
fn open(ordinal: u16) -> Answer<Device> {
    listen()?;
    Ok(gpu::open(ordinal)?)
}

/// The listener's figures for a scope around `work`.
fn heard<T>(work: impl FnOnce() -> Answer<T>) -> Answer<(T, DeviceReport)> {
    let (answer, report) = measure("doctor", work);
    let (value, device) = (answer?, device_in(&report)?.clone());
    let source = device.vram_source;
    ensure(source == VramSource::Process, "the listener's figures", format_args!("{source:?}"))?;
    Ok((value, device))
}

fn ensure_in_use(when: &str, expected: u64) -> Answer {
    let in_use = heard(|| Ok(()))?.1.vram_current_bytes.unwrap_or(0);
    ensure_bytes(&format!("what is heard {when}"), expected, in_use)
}

pub fn start(ordinal: u16) -> Answer {
    listen()?;
    uninitialised(ordinal)
}

pub fn plain(ordinal: u16) -> Answer {
    const ROWS: usize = 100;
    open(ordinal)?;
    let (plain, mut pitch) = (gpu::alloc_plain(BLOCK + 1)?, 0);
    let pitched = output(|address| cuda::cuMemAllocPitch_v2(address, &mut pitch, 1000, ROWS, 4))?;
    ensure_in_use("after the allocations", BLOCK + 1 + (pitch * ROWS) as u64)?;
    [plain, pitched].into_iter().try_for_each(cuda::cuMemFree_v2)?;
    ensure_in_use("after the frees", 0)
}

pub fn pools(ordinal: u16) -> Answer {
    let pool = open(ordinal)?.pool()?;
    let streams = [Stream::LEGACY, Stream::PER_THREAD, Stream::non_blocking()?];
    let (high_mark, device) = heard(|| {
        for (stream, bytes) in streams.into_iter().zip([MIB + 1, 2 * MIB + 300, 3 * MIB]) {
            stream.alloc(bytes)?;
            stream.spike(BLOCK)?;
        }
        Ok(pool.read(UsedHigh)?)
    })?;
    let used = pool.read(Used)?;
    ensure_bytes("the sum, like the pool's use,", used, cuda::pool_bytes(ordinal.into()))?;
    ensure_bytes("the peak, like the pool's high mark,", high_mark, device.vram_peak_bytes)?;

    let second = output(|it| cuda::cuMemPoolCreate(it, &MemoryProperties::on_device(ordinal)))?;
    output(|it| cuda::cuMemAllocFromPoolAsync(it, BLOCK as usize, second, Stream::LEGACY.0))?;
    ensure_in_use("of two pools", used + BLOCK)
}

pub fn virtual_memory(ordinal: u16) -> Answer {
    open(ordinal)?;
    let mapping = Mapping::new(ordinal, BLOCK)?;
    ensure_in_use("while it is mapped", BLOCK)?;
    mapping.unmap()?;
    ensure_in_use("after the unmap", 0)
}

pub fn managed(ordinal: u16) -> Answer {
    const FOR_ANY_STREAM: u32 = 1;
    open(ordinal)?;
    let ((), device) = heard(|| {
        let allocate = |it: &mut _| cuda::cuMemAllocManaged(it, BLOCK as usize, FOR_ANY_STREAM);
        if_supported(output(allocate)).map(drop)
    })?;
    ensure_bytes("managed memory", BLOCK, device.vram_managed_bytes.unwrap_or(0))?;
    ensure_bytes("the peak of VRAM", 0, device.vram_peak_bytes)
}

pub fn graph(ordinal: u16) -> Answer {
    let device = open(ordinal)?;
    device.pool()?;
    let stream = Stream::non_blocking()?;
    let graph = stream.capture_alloc(BLOCK)?;
    ensure_in_use("before the launch", 0)?;
    stream.launch(graph)?;
    cuda::cuCtxSynchronize()?;
    ensure_in_use("after the launch", device.graph_bytes()?.max(BLOCK))
}

pub fn thread(ordinal: u16) -> Answer {
    let device = open(ordinal)?;
    let (answer, report) = measure("doctor", || {
        gpu::alloc_plain(BLOCK)?;
        gpu::on_another_thread(device, || Ok(gpu::alloc_plain(MIB).map(drop)?))
    });
    answer?;
    ensure_bytes("the scope's own peak", BLOCK, report.vram_own_peak_bytes.unwrap_or(0))
}

pub fn capture(ordinal: u16) -> Answer {
    let device = open(ordinal)?;
    if heard(|| Ok(()))?.1.memtrace_waited_for == Some(WaitedFor::DefaultStreams) {
        return Err(Stop::skip("CUPTI is older than the driver, and cannot hear every capture"));
    }
    let waits = || Ok::<_, Stop>(heard(|| Ok(()))?.1.synced);
    let does_not_wait = || ensure(!waits()?, "a scope does not wait during the capture", "it did");
    harmless(Stream::non_blocking()?, || {
        does_not_wait()?;
        gpu::on_another_thread(device, does_not_wait)
    })?;
    ensure(waits()?, "a scope waits after the capture", "it did not")
}

pub fn teardown(ordinal: u16) -> Answer {
    let device = open(ordinal)?;
    gpu::alloc_plain(BLOCK)?;
    // No scope comes before the end, since it would leave an event of the old context behind.
    device.start_afresh()?;
    ensure_in_use("in the next context", 0)
}
