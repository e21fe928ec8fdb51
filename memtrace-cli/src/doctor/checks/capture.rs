//! A scope can read during a graph capture, and can find out that it must not sync.

use memtrace_cuda::{self as cuda, PoolAttribute};

use crate::doctor::answer::{Answer, ensure, ensure_refused};
use crate::doctor::event::Event;
use crate::doctor::gpu::{self, Device, Stream, on_another_thread, relaxed};

/// Runs `work` while `stream` captures, and fails if that ruins the capture.
pub fn harmless(stream: Stream, work: impl FnOnce() -> Answer) -> Answer {
    stream.begin_capture()?;
    work()?;
    stream.end_capture()?;
    Ok(())
}

/// Every read and write that a scope makes of the card and the pool.
fn read_everything(device: Device) -> Answer {
    relaxed(|| {
        gpu::free_on_card()?;
        if device.has_pools()? {
            let pool = device.pool()?;
            pool.read(PoolAttribute::Used)?;
            pool.read(PoolAttribute::UsedHigh)?;
            pool.read(PoolAttribute::Reserved)?;
            pool.reset_mark()?;
        }
        Ok(())
    })
}

pub fn reads_here(ordinal: u16) -> Answer {
    let device = gpu::open(ordinal)?;
    harmless(Stream::non_blocking()?, || read_everything(device))
}

pub fn reads_elsewhere(ordinal: u16) -> Answer {
    let device = gpu::open(ordinal)?;
    harmless(Stream::non_blocking()?, || on_another_thread(device, || read_everything(device)))
}

fn legacy_stream_tells() -> Answer {
    let answer = relaxed(|| Ok(Stream::LEGACY.is_capturing()))?;
    ensure_refused(
        "cuStreamIsCapturing on the legacy stream",
        cuda::code::STREAM_CAPTURE_IMPLICIT,
        answer,
    )
}

pub fn blocking_stream_is_seen(ordinal: u16) -> Answer {
    let device = gpu::open(ordinal)?;
    let stream = Stream::blocking()?;
    ensure(!Stream::LEGACY.is_capturing()?, "no capture before one begins", "a capture")?;
    harmless(stream, || {
        legacy_stream_tells()?;
        on_another_thread(device, legacy_stream_tells)
    })
}

pub fn per_thread_stream_is_seen(ordinal: u16) -> Answer {
    let device = gpu::open(ordinal)?;
    harmless(Stream::PER_THREAD, || {
        let seen = Stream::PER_THREAD.is_capturing()?;
        ensure(seen, "a thread sees its own stream capture", "no capture")?;
        // Another thread has no handle to this stream, so the legacy stream is its only way.
        on_another_thread(device, legacy_stream_tells)
    })
}

pub fn sync_is_refused(ordinal: u16) -> Answer {
    gpu::open(ordinal)?;
    Stream::non_blocking()?.begin_capture()?;
    let answer = relaxed(|| Ok(cuda::cuCtxSynchronize()))?;
    ensure_refused("cuCtxSynchronize", cuda::code::STREAM_CAPTURE_UNSUPPORTED, answer)
}

pub fn event_is_refused(ordinal: u16) -> Answer {
    gpu::open(ordinal)?;
    let event = Event::new()?;
    Stream::non_blocking()?.begin_capture()?;
    let answer = relaxed(|| Ok(event.record()))?;
    ensure_refused("cuCtxRecordEvent", cuda::code::STREAM_CAPTURE_UNSUPPORTED, answer)
}

pub fn legacy_event(ordinal: u16) -> Answer {
    let device = gpu::open(ordinal)?;
    let event = Event::new()?;
    let wait = || relaxed(|| Ok(event.wait_for_default_streams()?));
    harmless(Stream::non_blocking()?, || wait().and_then(|()| on_another_thread(device, wait)))
}

pub fn queries(ordinal: u16) -> Answer {
    let device = gpu::open(ordinal)?;
    let (start, end) = (Event::reached()?, Event::reached()?);
    harmless(Stream::non_blocking()?, || {
        relaxed(|| {
            end.is_reached()?;
            end.since(start)?;
            device.has_pools()?.then(|| device.graph_bytes()).transpose()?;
            Ok(())
        })
    })
}

pub fn ends_with_its_stream(ordinal: u16) -> Answer {
    gpu::open(ordinal)?;
    let stream = Stream::non_blocking()?;
    stream.begin_capture()?;
    cuda::cuStreamDestroy_v2(stream.0)?;
    relaxed(|| Ok(cuda::cuCtxSynchronize()?))
}
