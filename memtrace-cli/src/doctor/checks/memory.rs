//! The pool's counters and the card's mean what reports say they mean.

use std::time::Duration;

use memtrace_cuda::PoolAttribute::{ReleaseThreshold, Reserved, Used, UsedHigh};
use memtrace_cuda::{self as cuda, Tenants, output};
use memtrace_format::units::Bytes;

use crate::doctor::answer::{Answer, Stop, ensure, ensure_bytes, in_one_of_several_tries};
use crate::doctor::gpu::{self, MIB, Mapping, Pool, Stream, free_on_card};
use crate::doctor::work;

const HELD: u64 = 4 * MIB;
const SPIKE: u64 = 16 * MIB;

pub fn sync_waits(ordinal: u16) -> Answer {
    gpu::open(ordinal)?;
    work::queue(Stream::non_blocking()?, Duration::from_millis(250))?;
    cuda::cuCtxSynchronize()?;
    ensure(work::is_done(), "the work is done after a sync", "it still runs")
}

pub fn whole_card(ordinal: u16) -> Answer {
    gpu::open(ordinal)?;
    // Other processes move the figure too, so one good try in several settles it.
    let mut falls = Vec::new();
    for _ in 0..5 {
        let before = free_on_card()?;
        let address = gpu::alloc_plain(SPIKE)?;
        let fall = before.saturating_sub(free_on_card()?);
        cuda::cuMemFree_v2(address)?;
        if fall >= SPIKE {
            return Ok(());
        }
        falls.push(Bytes(fall).to_string());
    }
    let expected = format_args!("free memory falls by at least {}", Bytes(SPIKE));
    Err(Stop::fail(expected, format_args!("falls of {}", falls.join(", "))))
}

pub fn pool_used(ordinal: u16) -> Answer {
    let pool = gpu::open(ordinal)?.pool()?;
    ensure_bytes("a fresh pool's high mark", 0, pool.read(UsedHigh)?)?;
    let address = Stream::LEGACY.alloc(HELD)?;
    cuda::cuCtxSynchronize()?;
    ensure_bytes("use after an allocation", HELD, pool.read(Used)?)?;
    let reserved = pool.read(Reserved)?;
    ensure(
        reserved >= HELD,
        format_args!("at least {} is reserved", Bytes(HELD)),
        Bytes(reserved),
    )?;
    Stream::LEGACY.free(address)?;
    cuda::cuCtxSynchronize()?;
    ensure_bytes("use after the free", 0, pool.read(Used)?)
}

/// Leaves `HELD` in use and the mark at `HELD + SPIKE`.
fn hold_and_spike(pool: Pool) -> Answer<Pool> {
    Stream::LEGACY.alloc(HELD)?;
    Stream::LEGACY.spike(SPIKE)?;
    cuda::cuCtxSynchronize()?;
    Ok(pool)
}

pub fn high_mark(ordinal: u16) -> Answer {
    let pool = hold_and_spike(gpu::open(ordinal)?.pool()?)?;
    ensure_bytes("the mark after a spike", HELD + SPIKE, pool.read(UsedHigh)?)
}

pub fn reset_to_current(ordinal: u16) -> Answer {
    let pool = hold_and_spike(gpu::open(ordinal)?.pool()?)?;
    pool.reset_mark()?;
    ensure_bytes("the mark after a reset", HELD, pool.read(UsedHigh)?)?;
    Stream::LEGACY.spike(SPIKE / 2)?;
    cuda::cuCtxSynchronize()?;
    ensure_bytes("the mark after a smaller spike", HELD + SPIKE / 2, pool.read(UsedHigh)?)
}

pub fn busy_stream(ordinal: u16) -> Answer {
    let pool = gpu::open(ordinal)?.pool()?;
    let stream = Stream::non_blocking()?;
    // The pool is set up first, in case that waits for the device.
    stream.alloc(HELD)?;
    work::queue(stream, Duration::from_secs(5))?;
    let address = stream.alloc(SPIKE)?;
    let allocated = pool.read(Used)?;
    stream.free(address)?;
    let (freed, mark) = (pool.read(Used)?, pool.read(UsedHigh)?);
    let stayed_busy = !work::is_done();
    work::release();

    ensure(stayed_busy, "allocating and reading do not wait for the stream", "they waited")?;
    ensure_bytes("use just after an allocation", HELD + SPIKE, allocated)?;
    ensure_bytes("use just after the free", HELD, freed)?;
    ensure_bytes("the mark just after the free", HELD + SPIKE, mark)
}

pub fn sync_releases(ordinal: u16) -> Answer {
    let pool = gpu::open(ordinal)?.pool()?;
    ensure_bytes("the release threshold", 0, pool.read(ReleaseThreshold)?)?;
    Stream::LEGACY.spike(SPIKE)?;
    cuda::cuCtxSynchronize()?;
    ensure_bytes("an unused pool's reserve after a sync", 0, pool.read(Reserved)?)
}

/// The pool after [`hold_and_spike`], the context's teardown and a new context.
fn after_teardown(ordinal: u16) -> Answer<Pool> {
    let device = gpu::open(ordinal)?;
    hold_and_spike(device.pool()?)?;
    device.start_afresh()?;
    device.pool()
}

pub fn teardown_used(ordinal: u16) -> Answer {
    ensure_bytes("use in the next context", HELD, after_teardown(ordinal)?.read(Used)?)
}

pub fn teardown_mark(ordinal: u16) -> Answer {
    let mark = after_teardown(ordinal)?.read(UsedHigh)?;
    ensure_bytes("the mark in the next context", HELD + SPIKE, mark)
}

pub fn teardown_plain(ordinal: u16) -> Answer {
    let device = gpu::open(ordinal)?;
    in_one_of_several_tries(|| {
        let before = free_on_card()?;
        gpu::alloc_plain(SPIKE)?;
        device.start_afresh()?;
        // Two contexts need not take quite the same.
        let fall = before.saturating_sub(free_on_card()?);
        ensure(
            fall < SPIKE / 2,
            "the card has the block back",
            format_args!("{} less is free", Bytes(fall)),
        )
    })
}

pub fn virtual_lifetime(ordinal: u16) -> Answer {
    gpu::open(ordinal)?;
    in_one_of_several_tries(|| {
        let mapping = Mapping::new(ordinal, SPIKE)?;
        let while_mapped = free_on_card()?;
        mapping.unmap()?;
        let rise = free_on_card()?.saturating_sub(while_mapped);
        ensure(rise >= SPIKE, format_args!("the unmap frees {}", Bytes(SPIKE)), Bytes(rise))
    })
}

pub fn graph_memory(ordinal: u16) -> Answer {
    let device = gpu::open(ordinal)?;
    let (pool, stream) = (device.pool()?, Stream::non_blocking()?);
    let graph = stream.capture_alloc(SPIKE)?;
    ensure_bytes("the pool's use after the capture", 0, pool.read(Used)?)?;
    ensure_bytes("graphs' memory before the launch", 0, device.graph_bytes()?)?;
    stream.launch(graph)?;
    cuda::cuCtxSynchronize()?;
    let held = device.graph_bytes()?;
    ensure(held >= SPIKE, format_args!("graphs hold at least {}", Bytes(SPIKE)), Bytes(held))
}

pub fn nvml_share(ordinal: u16) -> Answer {
    let device = gpu::open(ordinal)?;
    let uuid = output(|uuid| cuda::cuDeviceGetUuid_v2(uuid, device.0))?;
    let tenants =
        Tenants::of(uuid).ok_or_else(|| Stop::skip("no NVML that knows this card was found"))?;
    let unlisted = || Stop::skip("NVML does not list this process, as in some containers");
    let before = tenants.our_bytes().ok_or_else(unlisted)?;
    gpu::alloc_plain(SPIKE)?;
    let rise = tenants.our_bytes().ok_or_else(unlisted)?.saturating_sub(before);
    ensure(rise >= SPIKE, format_args!("its share rises by at least {}", Bytes(SPIKE)), Bytes(rise))
}
