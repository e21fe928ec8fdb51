//! The driver's objects, with the calls that a scope makes on them.

use std::ffi::CStr;

use super::api::{self, Cause, Result, output};
use super::types::{CaptureMode, DeviceAttribute, GraphAttribute, Handle, PoolAttribute, code};

/// A device that the driver has listed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Device(i32);

impl Device {
    /// Every device, by ordinal. It fails until the program has initialised the driver.
    pub fn all() -> Result<Vec<Self>> {
        let get = |ordinal| output(|device| api::cuDeviceGet(device, ordinal)).map(Self);
        (0..output(api::cuDeviceGetCount)?).map(get).collect()
    }

    /// The product's name.
    #[expect(unsafe_code, reason = "passes a buffer")]
    pub fn name(self) -> Option<String> {
        let mut name = [0; 256];
        // SAFETY: the length is the buffer's.
        unsafe { api::cuDeviceGetName(name.as_mut_ptr(), name.len() as i32, self.0) }.ok()?;
        Some(CStr::from_bytes_until_nul(&name).ok()?.to_string_lossy().into_owned())
    }

    /// Its capacity.
    pub fn total_bytes(self) -> Option<u64> {
        output(|bytes| api::cuDeviceTotalMem_v2(bytes, self.0)).ok().map(|bytes| bytes as u64)
    }

    /// The device of the thread's context, unless that is dead.
    pub fn current() -> Option<Self> {
        let device = output(api::cuCtxGetDevice).ok()?;
        // A primary context that has ended keeps its handle, and may still name its device.
        sees_capture().is_ok().then_some(Self(device))
    }

    /// What NVML knows it by.
    pub fn uuid(self) -> Option<[u8; 16]> {
        output(|uuid| api::cuDeviceGetUuid_v2(uuid, self.0)).ok()
    }

    /// What its graphs hold. A driver that cannot say is older than graphs' allocations.
    pub fn graph_bytes(self) -> Result<u64> {
        match output(|bytes| api::cuDeviceGetGraphMemAttribute(self.0, GraphAttribute::Used, bytes))
        {
            Err(error) if error.cause == Cause::Missing || error.is(code::NOT_SUPPORTED) => Ok(0),
            bytes => bytes,
        }
    }

    /// Whether it has pools, and the driver can read them.
    pub fn has_pools(self) -> bool {
        api::has("cuDeviceGetMemPool")
            && api::has("cuMemPoolGetAttribute")
            && self.is(DeviceAttribute::HasPools)
    }

    /// Whether it shares the system's memory.
    pub fn is_integrated(self) -> bool {
        self.is(DeviceAttribute::Integrated)
    }

    fn is(self, attribute: DeviceAttribute) -> bool {
        output(|value| api::cuDeviceGetAttribute(value, attribute, self.0)).is_ok_and(|it| it != 0)
    }

    /// The pool that `cuMemAllocAsync` takes from.
    pub fn current_pool(self) -> Result<Pool> {
        output(|pool| api::cuDeviceGetMemPool(pool, self.0)).map(Pool)
    }

    /// Whether its primary context is active.
    pub fn has_primary_context(self) -> Result<bool> {
        Ok(output(|active| api::cuDevicePrimaryCtxGetState(self.0, &mut 0, active))? != 0)
    }

    /// Creates the primary context if there is none.
    pub fn retain(self) -> Result<Retained> {
        let context = Context(output(|context| api::cuDevicePrimaryCtxRetain(context, self.0))?);
        Ok(Retained { device: self, context })
    }
}

/// A reference to a device's primary context.
#[derive(Debug)]
pub struct Retained {
    device: Device,
    /// The context.
    pub context: Context,
}

impl Drop for Retained {
    fn drop(&mut self) {
        let _ = api::cuDevicePrimaryCtxRelease_v2(self.device.0);
    }
}

/// A CUDA context.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Context(pub(super) Handle);

impl Context {
    /// The thread's context, which may be a dead one.
    pub fn current() -> Result<Option<Self>> {
        let context = output(api::cuCtxGetCurrent)?;
        Ok((context != Handle::NULL).then_some(Self(context)))
    }

    /// Makes it current on this thread.
    pub fn push(self) -> Result<Pushed> {
        api::cuCtxPushCurrent_v2(self.0).map(|()| Pushed(self))
    }
}

/// A context that is current until this is dropped.
#[derive(Debug)]
pub struct Pushed(pub Context);

impl Drop for Pushed {
    fn drop(&mut self) {
        let _ = output(api::cuCtxPopCurrent_v2);
    }
}

/// Keeps the thread in relaxed capture mode. In any other, a capture anywhere refuses our readings.
#[derive(Debug)]
pub struct Relaxed {
    threads_mode: u32,
}

impl Relaxed {
    /// Until it is dropped.
    pub fn begin() -> Result<Self> {
        let mut mode = CaptureMode::Relaxed as u32;
        api::cuThreadExchangeStreamCaptureMode(&mut mode).map(|()| Self { threads_mode: mode })
    }
}

impl Drop for Relaxed {
    fn drop(&mut self) {
        // It has worked once, and there is nothing else to try.
        let _ = api::cuThreadExchangeStreamCaptureMode(&mut self.threads_mode);
    }
}

/// A memory pool.
#[derive(Clone, Copy, Debug)]
pub struct Pool(Handle);

impl Pool {
    /// A number that no other live pool has.
    pub fn identity(self) -> usize {
        self.0.0
    }

    /// One of its counters.
    pub fn read(self, attribute: PoolAttribute) -> Result<u64> {
        output(|value| api::cuMemPoolGetAttribute(self.0, attribute, value))
    }

    /// Writing 0, the only value allowed, lowers the mark to what is in use.
    pub fn reset_mark(self) -> Result {
        api::cuMemPoolSetAttribute(self.0, PoolAttribute::UsedHigh, &0)
    }
}

/// The whole card of the current context, other processes included.
#[derive(Debug)]
pub struct Card {
    /// What all processes have in use.
    pub used_bytes: u64,
    /// Its capacity.
    pub total_bytes: u64,
}

impl Card {
    /// Of the current context's device.
    pub fn read() -> Result<Self> {
        let (mut free, mut total) = (0, 0);
        api::cuMemGetInfo_v2(&mut free, &mut total)?;
        Ok(Self { used_bytes: total.saturating_sub(free) as u64, total_bytes: total as u64 })
    }
}

/// Whether a blocking stream of the current context, or this thread's own, is capturing a graph.
/// A capture on a non-blocking stream cannot be seen without its handle.
pub(crate) fn sees_capture() -> Result<bool> {
    let is_capturing = |stream| match output(|status| api::cuStreamIsCapturing(stream, status)) {
        Err(error) if error.is(code::STREAM_CAPTURE_IMPLICIT) => Ok(true),
        status => status.map(|status| status != 0),
    };
    Ok(is_capturing(Handle::LEGACY_STREAM)? || is_capturing(Handle::PER_THREAD_STREAM)?)
}
