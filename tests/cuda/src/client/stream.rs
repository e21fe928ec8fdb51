//! Stream calls, one for one. Nothing is destroyed on drop.

#![expect(unsafe_code, reason = "calls the driver by name")]
#![expect(clippy::missing_errors_doc, reason = "each fails with its driver call's code")]

use std::sync::{Mutex, mpsc};

use super::context::Green;
use crate::call;
use crate::library::{Answer, output};

/// A stream's handle.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stream(pub usize);

impl Stream {
    /// The legacy stream.
    pub const LEGACY: Self = Self(0);
    /// The calling thread's own stream.
    pub const PER_THREAD: Self = Self(2);
}

/// Keeps a stream busy until it is dropped.
#[derive(Debug)]
#[must_use]
pub struct Busy {
    _until_dropped: mpsc::Sender<()>,
}

/// `cuStreamCreate`, of a stream that the legacy stream waits for.
pub fn create_blocking() -> Answer<Stream> {
    // SAFETY: these are the function's parameters, and the simulated driver checks their values.
    output(|out| unsafe { call!(cuStreamCreate(out, 0_u32)) })
}

/// `cuStreamCreate`, of a stream that the legacy stream knows nothing of.
pub fn create_non_blocking() -> Answer<Stream> {
    // SAFETY: these are the function's parameters, and the simulated driver checks their values.
    output(|out| unsafe { call!(cuStreamCreate(out, 1_u32)) })
}

/// `cuGreenCtxStreamCreate`.
pub fn create_green(green: Green) -> Answer<Stream> {
    // SAFETY: these are the function's parameters, and the simulated driver checks their values.
    output(|out| unsafe { call!(cuGreenCtxStreamCreate(out, green, 1_u32, 0_i32)) })
}

/// `cuStreamDestroy`.
pub fn destroy(stream: Stream) -> Answer {
    // SAFETY: these are the function's parameters, and the simulated driver checks their values.
    unsafe { call!(cuStreamDestroy_v2(stream)) }
}

/// `cuStreamSynchronize`.
pub fn synchronize(stream: Stream) -> Answer {
    // SAFETY: these are the function's parameters, and the simulated driver checks their values.
    unsafe { call!(cuStreamSynchronize(stream)) }
}

/// `cuLaunchHostFunc`. The work is never dropped, since a graph may run it again.
pub fn queue<F: Fn() + Sync + 'static>(stream: Stream, work: F) -> Answer {
    extern "C" fn run<F: Fn()>(work: &F) {
        work();
    }
    let (function, work): (extern "C" fn(&F), &F) = (run::<F>, Box::leak(Box::new(work)));
    // SAFETY: these are the function's parameters, and any thread may use `work` at any time.
    unsafe { call!(cuLaunchHostFunc(stream, function, work)) }
}

/// Queues work that lasts until the result is dropped.
pub fn occupy(stream: Stream) -> Answer<Busy> {
    let (sender, receiver) = mpsc::channel();
    let receiver = Mutex::new(receiver);
    queue(stream, move || receiver.lock().expect("nothing panicked").recv().unwrap_or(()))?;
    Ok(Busy { _until_dropped: sender })
}
