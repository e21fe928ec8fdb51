//! An event waits as a sync does, costs the pool nothing, and tells the time.

use std::time::{Duration, Instant};

use memtrace_cuda::PoolAttribute::Reserved;

use crate::doctor::answer::{Answer, ensure, ensure_bytes};
use crate::doctor::event::Event;
use crate::doctor::gpu::{self, MIB, Stream};
use crate::doctor::work;

const WORK: Duration = Duration::from_millis(250);

pub fn waits(ordinal: u16) -> Answer {
    gpu::open(ordinal)?;
    let event = Event::new()?;
    work::queue(Stream::non_blocking()?, WORK)?;
    event.wait_for_context()?;
    ensure(work::is_done(), "the work is done when the event is reached", "it still runs")
}

pub fn legacy_waits(ordinal: u16) -> Answer {
    gpu::open(ordinal)?;
    let event = Event::new()?;
    work::queue(Stream::PER_THREAD, WORK)?;
    event.wait_for_default_streams()?;
    ensure(work::is_done(), "the work is done when the event is reached", "it still runs")
}

pub fn keeps_cache(ordinal: u16) -> Answer {
    let pool = gpu::open(ordinal)?.pool()?;
    let address = Stream::LEGACY.alloc(16 * MIB)?;
    let reserved = pool.read(Reserved)?;
    Stream::LEGACY.free(address)?;
    Event::reached()?;
    ensure_bytes("the pool's reserve after the wait", reserved, pool.read(Reserved)?)
}

pub fn time(ordinal: u16) -> Answer {
    gpu::open(ordinal)?;
    let (stream, end) = (Stream::non_blocking()?, Event::new()?);
    let began = Instant::now();
    let start = Event::reached()?;
    work::queue(stream, WORK)?;
    end.wait_for_context()?;
    // The device has a clock of its own.
    let (least, most) = (WORK.mul_f32(0.95), began.elapsed().mul_f32(1.05));
    let seen = end.since(start)?;
    let expected = format_args!("from {least:.0?} to {most:.0?}");
    ensure((least..=most).contains(&seen), expected, format_args!("{seen:.0?}"))
}
