//! An event, as scopes use one.
//!
//! An event that is touched after its context has ended can crash a real driver. So making one
//! retains the primary context, which is then never released.

#![expect(unsafe_code, reason = "an event is only as alive as its context")]

use std::time::Duration;

use memtrace_cuda::{self as cuda, Cause, Handle, Result, output};

use super::gpu::Device;

#[derive(Clone, Copy)]
pub struct Event {
    context: Handle,
    handle: Handle,
}

impl Event {
    /// This thread must have entered a device.
    pub fn new() -> Result<Self> {
        let context = Device(output(cuda::cuCtxGetDevice)?).retain()?;
        Ok(Self { context, handle: output(|event| cuda::cuEventCreate(event, 0))? })
    }

    /// A new event that has been recorded and reached.
    pub fn reached() -> Result<Self> {
        let event = Self::new()?;
        event.wait_for_context().map(|()| event)
    }

    /// Marks all that is queued in the context.
    pub fn record(self) -> Result {
        // SAFETY: the context is retained for good.
        unsafe { cuda::cuCtxRecordEvent(self.context, self.handle) }
    }

    /// Records it on the legacy stream, and polls until it is reached.
    pub fn wait_for_default_streams(self) -> Result {
        // SAFETY: the context is retained for good.
        unsafe { cuda::cuEventRecord(self.handle, Handle::LEGACY_STREAM) }?;
        self.poll()
    }

    pub fn is_reached(self) -> Result<bool> {
        // SAFETY: the context is retained for good.
        match unsafe { cuda::cuEventQuery(self.handle) } {
            Err(error) if error.cause == Cause::Code(cuda::code::NOT_READY) => Ok(false),
            answer => answer.map(|()| true),
        }
    }

    /// Records it, and polls until it is reached.
    pub fn wait_for_context(self) -> Result {
        self.record()?;
        self.poll()
    }

    fn poll(self) -> Result {
        while !self.is_reached()? {
            std::thread::yield_now();
        }
        Ok(())
    }

    /// The device's time since an earlier event. One that is no time at all is zero.
    pub fn since(self, start: Self) -> Result<Duration> {
        // SAFETY: the context of each is retained for good.
        let ms = output(|ms| unsafe { cuda::cuEventElapsedTime(ms, start.handle, self.handle) })?;
        Ok(Duration::try_from_secs_f32(ms / 1000.0).unwrap_or_default())
    }
}
