//! Capture and graph calls, one for one. Nothing is destroyed on drop.

#![expect(unsafe_code, reason = "calls the driver by name")]
#![expect(clippy::missing_errors_doc, reason = "each fails with its driver call's code")]

use super::stream::Stream;
use crate::call;
use crate::library::{Answer, output};

/// A graph's handle.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Graph(pub usize);

/// The handle of a graph that can be launched.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Executable(pub usize);

/// Which threads a capture forbids calls such as `cuMemAlloc`, or which captures a thread heeds.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// All.
    Global,
    /// Its own.
    ThreadLocal,
    /// None.
    Relaxed,
}

/// A figure of a device's graph memory.
#[repr(u32)]
#[derive(Clone, Copy, Debug)]
pub enum Figure {
    /// The bytes that launches have needed since the last trim.
    Used,
    /// The high mark of `Used`.
    UsedHigh,
    /// What `Used` takes from the card.
    Reserved,
    /// The high mark of `Reserved`.
    ReservedHigh,
}

/// `cuStreamBeginCapture`.
pub fn begin_capture(stream: Stream, mode: Mode) -> Answer {
    // SAFETY: these are the function's parameters, and the simulated driver checks their values.
    unsafe { call!(cuStreamBeginCapture_v2(stream, mode)) }
}

/// `cuStreamBeginCaptureToGraph`.
pub fn begin_capture_to(graph: Graph, stream: Stream, mode: Mode) -> Answer {
    // SAFETY: these are the function's parameters, and the simulated driver checks their values.
    unsafe { call!(cuStreamBeginCaptureToGraph(stream, graph, 0_usize, 0_usize, 0_usize, mode)) }
}

/// `cuStreamBeginRecaptureToGraph`.
pub fn begin_recapture(graph: Graph, stream: Stream, mode: Mode) -> Answer {
    // SAFETY: these are the function's parameters, and the simulated driver checks their values.
    unsafe { call!(cuStreamBeginRecaptureToGraph(stream, mode, graph, 0_usize, 0_usize)) }
}

/// `cuStreamEndCapture`, which fails with 901 if the capture was ruined.
pub fn end_capture(stream: Stream) -> Answer<Graph> {
    // SAFETY: these are the function's parameters, and the simulated driver checks their values.
    output(|out| unsafe { call!(cuStreamEndCapture(stream, out)) })
}

/// `cuThreadExchangeStreamCaptureMode`. It gives the thread's mode until now.
pub fn exchange_mode(mut mode: Mode) -> Answer<Mode> {
    // SAFETY: these are the function's parameters, and the simulated driver checks their values.
    unsafe { call!(cuThreadExchangeStreamCaptureMode(&raw mut mode)) }.map(|()| mode)
}

/// `cuGraphCreate`.
pub fn create() -> Answer<Graph> {
    // SAFETY: these are the function's parameters, and the simulated driver checks their values.
    output(|out| unsafe { call!(cuGraphCreate(out, 0_u32)) })
}

/// `cuGraphInstantiate`.
pub fn instantiate(graph: Graph) -> Answer<Executable> {
    // SAFETY: these are the function's parameters, and the simulated driver checks their values.
    output(|out| unsafe { call!(cuGraphInstantiateWithFlags(out, graph, 0_u64)) })
}

/// `cuGraphLaunch`.
pub fn launch(graph: Executable, stream: Stream) -> Answer {
    // SAFETY: these are the function's parameters, and the simulated driver checks their values.
    unsafe { call!(cuGraphLaunch(graph, stream)) }
}

/// `cuDeviceGraphMemTrim`.
pub fn trim(device: u32) -> Answer {
    // SAFETY: these are the function's parameters, and the simulated driver checks their values.
    unsafe { call!(cuDeviceGraphMemTrim(device)) }
}

/// `cuDeviceGetGraphMemAttribute`.
pub fn memory(device: u32, figure: Figure) -> Answer<u64> {
    // SAFETY: these are the function's parameters, and the simulated driver checks their values.
    output(|out| unsafe { call!(cuDeviceGetGraphMemAttribute(device, figure, out)) })
}

/// `cuDeviceSetGraphMemAttribute`, which resets a high mark.
pub fn reset_mark(device: u32, figure: Figure) -> Answer {
    // SAFETY: these are the function's parameters, and the simulated driver checks their values.
    unsafe { call!(cuDeviceSetGraphMemAttribute(device, figure, &0_u64)) }
}

/// Captures what `work` does on a stream, ready to be launched.
pub fn capture(stream: Stream, mode: Mode, work: impl FnOnce()) -> Answer<Executable> {
    begin_capture(stream, mode)?;
    work();
    instantiate(end_capture(stream)?)
}
