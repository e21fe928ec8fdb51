//! Event calls, one for one. Nothing is destroyed on drop.

#![expect(unsafe_code, reason = "calls the driver by name")]
#![expect(clippy::missing_errors_doc, reason = "each fails with its driver call's code")]

use super::context::Context;
use super::stream::Stream;
use crate::call;
use crate::library::{Answer, output};

/// An event's handle.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Event(pub usize);

/// `cuEventCreate`, with timing.
pub fn create() -> Answer<Event> {
    // SAFETY: these are the function's parameters, and the simulated driver checks their values.
    output(|out| unsafe { call!(cuEventCreate(out, 0_u32)) })
}

/// `cuEventDestroy`.
pub fn destroy(event: Event) -> Answer {
    // SAFETY: these are the function's parameters, and the simulated driver checks their values.
    unsafe { call!(cuEventDestroy_v2(event)) }
}

/// `cuEventRecord`.
pub fn record(event: Event, stream: Stream) -> Answer {
    // SAFETY: these are the function's parameters, and the simulated driver checks their values.
    unsafe { call!(cuEventRecord(event, stream)) }
}

/// `cuCtxRecordEvent`.
pub fn record_context(event: Event, context: Context) -> Answer {
    // SAFETY: these are the function's parameters, and the simulated driver checks their values.
    unsafe { call!(cuCtxRecordEvent(context, event)) }
}

/// `cuEventQuery`, which fails with 600 until the event is reached.
pub fn query(event: Event) -> Answer {
    // SAFETY: these are the function's parameters, and the simulated driver checks their values.
    unsafe { call!(cuEventQuery(event)) }
}

/// `cuEventSynchronize`.
pub fn synchronize(event: Event) -> Answer {
    // SAFETY: these are the function's parameters, and the simulated driver checks their values.
    unsafe { call!(cuEventSynchronize(event)) }
}

/// `cuEventElapsedTime`.
pub fn elapsed_ms(start: Event, end: Event) -> Answer<f32> {
    // SAFETY: these are the function's parameters, and the simulated driver checks their values.
    output(|out| unsafe { call!(cuEventElapsedTime_v2(out, start, end)) })
}
