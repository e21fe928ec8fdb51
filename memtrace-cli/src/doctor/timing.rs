//! What each driver call costs on an idle device, and what a whole scope does.

use std::time::{Duration, Instant};

use memtrace_cuda::PoolAttribute::{Reserved, Used, UsedHigh};
use memtrace_cuda::{self as cuda, CaptureMode, Result, Tenants, output};
use serde::{Deserialize, Serialize};

use super::answer::Answer;
use super::event::Event;
use super::gpu::{self, Device, MIB, Pool, Stream};

/// A timing ends at whichever comes first: on some hosts a call takes milliseconds.
const MAX_SAMPLES: usize = 501;
const MAX_TIME: Duration = Duration::from_millis(100);

#[derive(Debug, Serialize, Deserialize)]
pub struct Timing {
    pub name: String,
    /// It includes one reading of the clock.
    pub median_ns: u64,
    pub samples: usize,
}

/// Times every call that a scope makes. One that fails is left out: the checks report it.
pub fn measure(ordinal: u16) -> Answer<Vec<Timing>> {
    // As in a program that calls `init`, the listener starts before the context, if it can.
    cuda::status();
    let device = gpu::open(ordinal)?;
    let context = output(cuda::cuCtxGetCurrent)?;
    // A pool that was never used would send scopes to the whole card's figures.
    let pool = device.pool().ok().filter(|_| Stream::LEGACY.alloc(MIB).is_ok());
    let (push, pop) = (|| cuda::cuCtxPushCurrent_v2(context), || output(cuda::cuCtxPopCurrent_v2));
    let release = || cuda::cuDevicePrimaryCtxRelease_v2(device.0);
    let (start, event) = (Event::reached().ok(), Event::reached().ok());
    let mut mode = CaptureMode::Relaxed as u32;

    let timings = [
        time("cuDeviceGetCount", || output(cuda::cuDeviceGetCount)),
        time("cuDeviceGet", || output(|device| cuda::cuDeviceGet(device, ordinal.into()))),
        time("cuDeviceGetAttribute", || device.has_pools()),
        time("cuDevicePrimaryCtxGetState", || device.is_active()),
        time("cuDevicePrimaryCtxRetain and Release", || device.retain().and_then(|_| release())),
        time("cuCtxGetCurrent", || output(cuda::cuCtxGetCurrent)),
        time("cuCtxGetDevice", || output(cuda::cuCtxGetDevice)),
        time("cuCtxGetId", || output(|id| cuda::cuCtxGetId(context, id))),
        time("cuCtxPushCurrent and PopCurrent", || push().and_then(|()| pop())),
        time("cuThreadExchangeStreamCaptureMode", || {
            cuda::cuThreadExchangeStreamCaptureMode(&mut mode)
        }),
        time("cuStreamIsCapturing", || Stream::LEGACY.is_capturing()),
        event.and_then(|event| time("cuEventQuery", || event.is_reached())),
        start.zip(event).and_then(|(start, end)| time("cuEventElapsedTime", || end.since(start))),
        event.and_then(|event| time("cuCtxRecordEvent", || event.record())),
        time("cuCtxSynchronize", cuda::cuCtxSynchronize),
        time("cuMemGetInfo", gpu::free_on_card),
        time("cuDeviceGetMemPool", || output(|pool| cuda::cuDeviceGetMemPool(pool, device.0))),
        pool.and_then(|pool| time("cuMemPoolGetAttribute", || pool.read(Used))),
        pool.and_then(|pool| time("cuMemPoolSetAttribute", || pool.reset_mark())),
        time("cuDeviceGetGraphMemAttribute", || device.graph_bytes()),
        tenants(device).and_then(|it| time("NVML's list of processes", || Ok(it.our_bytes()))),
        pool.and_then(|_| time("a pool allocation and its free", || Stream::LEGACY.spike(MIB))),
        time("a scope's figures from raw calls", || by_hand(pool, event)),
        whole_scope(device),
    ];
    Ok(timings.into_iter().flatten().collect())
}

fn tenants(device: Device) -> Option<Tenants> {
    Tenants::of(output(|uuid| cuda::cuDeviceGetUuid_v2(uuid, device.0)).ok()?)
}

/// The fewest calls that give a scope's device figures, with none of its precautions.
fn by_hand(pool: Option<Pool>, event: Option<Event>) -> Result<u64> {
    let wait = || event.map_or_else(cuda::cuCtxSynchronize, Event::wait_for_context);
    wait()?;
    match pool {
        Some(pool) => pool.reset_mark().and_then(|()| pool.read(Used))?,
        None => gpu::free_on_card()?,
    };
    wait()?;
    if let Some(pool) = pool {
        [Used, UsedHigh, Reserved].into_iter().try_for_each(|it| pool.read(it).map(drop))?;
    }
    gpu::free_on_card()
}

/// Left out if scopes do not read the device, since they would then look cheap.
fn whole_scope(device: Device) -> Option<Timing> {
    let scope = || memtrace::measure("doctor", || ()).1;
    let name = format!("cuda:{}", device.0);
    scope().devices.iter().find(|report| report.device == name)?;
    time("a whole scope", || Ok(scope()))
}

fn time<T>(name: &str, mut call: impl FnMut() -> Result<T>) -> Option<Timing> {
    // The first call may set something up.
    call().ok()?;
    let (start, mut samples) = (Instant::now(), Vec::with_capacity(MAX_SAMPLES));
    while samples.is_empty() || samples.len() < MAX_SAMPLES && start.elapsed() < MAX_TIME {
        let before = Instant::now();
        call().ok()?;
        samples.push(before.elapsed());
    }
    samples.sort_unstable();
    let median_ns = samples[samples.len() / 2].as_nanos() as u64;
    Some(Timing { name: name.to_owned(), median_ns, samples: samples.len() })
}
