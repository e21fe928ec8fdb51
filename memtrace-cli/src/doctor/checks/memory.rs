//! The pool's counters and the card's mean what reports say they mean.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use memtrace::__private::cuda::PoolAttribute::{ReleaseThreshold, Reserved, Used, UsedHigh};
use memtrace::__private::cuda::{self, output};
use memtrace::__private::units::Bytes;

use crate::doctor::answer::{Answer, Stop, ensure, ensure_bytes};
use crate::doctor::gpu::{self, MIB, Pool, Stream, free_on_card};

const HELD: u64 = 4 * MIB;
const SPIKE: u64 = 16 * MIB;

static WORK_RELEASED: AtomicBool = AtomicBool::new(false);
static WORK_DONE: AtomicBool = AtomicBool::new(false);

/// Keeps a stream busy, with no kernel, until it is released or the time is up.
extern "C" fn keep_busy(milliseconds: usize) {
    let end = Instant::now() + Duration::from_millis(milliseconds as u64);
    while !WORK_RELEASED.load(Ordering::SeqCst) && Instant::now() < end {
        thread::sleep(Duration::from_millis(1));
    }
    WORK_DONE.store(true, Ordering::SeqCst);
}

pub fn sync_waits(ordinal: u16) -> Answer {
    gpu::open(ordinal)?;
    cuda::cuLaunchHostFunc(Stream::non_blocking()?.0, keep_busy, 250)?;
    cuda::cuCtxSynchronize()?;
    ensure(WORK_DONE.load(Ordering::SeqCst), "the work is done after a sync", "it still runs")
}

pub fn whole_card(ordinal: u16) -> Answer {
    gpu::open(ordinal)?;
    // Other processes move the figure too, so one good try in several settles it.
    let mut falls = Vec::new();
    for _ in 0..5 {
        let before = free_on_card()?;
        let address = output(|address| cuda::cuMemAlloc_v2(address, SPIKE as usize))?;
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
    cuda::cuLaunchHostFunc(stream.0, keep_busy, 5000)?;
    let address = stream.alloc(SPIKE)?;
    let allocated = pool.read(Used)?;
    stream.free(address)?;
    let (freed, mark) = (pool.read(Used)?, pool.read(UsedHigh)?);
    let stayed_busy = !WORK_DONE.load(Ordering::SeqCst);
    WORK_RELEASED.store(true, Ordering::SeqCst);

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
    device.leave()?;
    if device.is_active()? {
        return Err(Stop::skip("the context could not be torn down"));
    }
    device.enter()?;
    device.pool()
}

pub fn teardown_used(ordinal: u16) -> Answer {
    ensure_bytes("use in the next context", HELD, after_teardown(ordinal)?.read(Used)?)
}

pub fn teardown_mark(ordinal: u16) -> Answer {
    let mark = after_teardown(ordinal)?.read(UsedHigh)?;
    ensure_bytes("the mark in the next context", HELD + SPIKE, mark)
}
