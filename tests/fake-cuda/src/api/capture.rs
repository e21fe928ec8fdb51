//! Graph captures.

use super::entry::call;
use super::pointer::{Out, put};
use crate::books::streams::{Capture, RELAXED, StreamId, is_legacy};
use crate::code::{self, Code, Result, require};
use crate::driver::Driver;
use crate::handle::Handle;
use crate::quirk::Quirk;
use crate::thread::thread_id;

#[unsafe(no_mangle)]
extern "C" fn cuThreadExchangeStreamCaptureMode(mode: Option<&mut u32>) -> Code {
    call("cuThreadExchangeStreamCaptureMode", |driver| {
        let mode = mode.filter(|mode| **mode <= RELAXED).ok_or(code::INVALID_VALUE)?;
        std::mem::swap(mode, &mut driver.thread().capture_mode);
        Ok(())
    })
}

pub fn begin(driver: &mut Driver, stream: Handle, mode: u32) -> Result {
    start(driver, stream, None, mode)
}

pub fn begin_to_graph(driver: &mut Driver, stream: Handle, graph: Handle, mode: u32) -> Result {
    require(driver.graphs.captured.contains_key(&graph))?;
    start(driver, stream, Some(graph), mode)
}

/// Captures a graph again, in place of what it held.
pub fn begin_again(driver: &mut Driver, stream: Handle, graph: Handle, mode: u32) -> Result {
    begin_to_graph(driver, stream, graph, mode)?;
    driver.graphs.captured.insert(graph, Vec::new());
    Ok(())
}

fn start(driver: &mut Driver, stream: Handle, graph: Option<Handle>, mode: u32) -> Result {
    require(mode <= RELAXED)?;
    match &mut driver.stream(stream)?.capture {
        _ if is_legacy(stream) => Err(code::STREAM_CAPTURE_UNSUPPORTED),
        Some(_) => Err(code::ILLEGAL_STATE),
        capture => {
            let thread = thread_id();
            *capture = Some(Capture { thread, mode, ruined: false, graph, nodes: Vec::new() });
            Ok(())
        }
    }
}

pub fn end(driver: &mut Driver, stream: Handle, graph: Out<Handle>) -> Result {
    let slot = &mut driver.stream(stream)?.capture;
    if slot.as_ref().is_some_and(|it| it.mode != RELAXED && it.thread != thread_id()) {
        return Err(code::STREAM_CAPTURE_WRONG_THREAD);
    }
    let capture = slot.take().ok_or(code::ILLEGAL_STATE)?;
    if capture.ruined {
        return put(graph, 0).and(Err(code::STREAM_CAPTURE_INVALIDATED));
    }
    let handle = capture.graph.unwrap_or_else(|| driver.handles.fresh());
    driver.graphs.captured.entry(handle).or_default().extend(capture.nodes);
    put(graph, handle)
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamIsCapturing(stream: Handle, status: Out<u32>) -> Code {
    call("cuStreamIsCapturing", |driver| {
        if is_legacy(stream) {
            probe_legacy_stream(driver)?;
        }
        match driver.stream(stream)?.capture {
            None => put(status, 0),
            Some(Capture { ruined: false, .. }) => put(status, 1),
            Some(Capture { ruined: true, .. }) => put(status, 2),
        }
    })
}

/// Fails, harmlessly, while a stream that the legacy stream would wait for captures.
fn probe_legacy_stream(driver: &mut Driver) -> Result {
    let context = driver.current()?;
    for (id, stream) in driver.streams.all_in(context.handle) {
        let per_thread = matches!(id, StreamId::PerThread(_));
        let hidden = stream.non_blocking
            || Quirk::LegacyBlind.is_on()
            || per_thread && Quirk::LegacyBlindToPerThread.is_on();
        if let (Some(capture), false) = (&mut stream.capture, hidden) {
            capture.ruined |= Quirk::LegacyRuinsCapture.is_on();
            return Err(code::STREAM_CAPTURE_IMPLICIT);
        }
    }
    Ok(())
}
