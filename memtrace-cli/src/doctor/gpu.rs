//! A device as the checks use it. Nothing is cleaned up, because the process ends with its check.

use super::driver::{self, Handle, PoolAttribute, Result, output};
use super::verdict::{Outcome, Stop};

pub const MIB: u64 = 1 << 20;

/// Capture modes.
const GLOBAL: u32 = 0;
pub const RELAXED: u32 = 2;

/// A device in an initialised driver.
#[derive(Clone, Copy)]
pub struct Device(pub i32);

impl Device {
    pub fn get(ordinal: u16) -> Result<Self> {
        driver::cuInit(0)?;
        output(|device| driver::cuDeviceGet(device, ordinal.into())).map(Self)
    }

    pub fn has_pools(self) -> Result<bool> {
        self.flag(115)
    }

    pub fn is_integrated(self) -> Result<bool> {
        self.flag(18)
    }

    fn flag(self, attribute: u32) -> Result<bool> {
        Ok(output(|value| driver::cuDeviceGetAttribute(value, attribute, self.0))? != 0)
    }

    /// Whether the primary context exists.
    pub fn is_active(self) -> Result<bool> {
        Ok(output(|active| driver::cuDevicePrimaryCtxGetState(self.0, &mut 0, active))? != 0)
    }

    pub fn retain(self) -> Result<Handle> {
        output(|context| driver::cuDevicePrimaryCtxRetain(context, self.0))
    }

    /// Makes the primary context current on this thread, creating it if need be.
    pub fn enter(self) -> Result {
        driver::cuCtxPushCurrent_v2(self.retain()?)
    }

    /// Undoes [`enter`](Self::enter).
    pub fn leave(self) -> Result {
        output(driver::cuCtxPopCurrent_v2)?;
        driver::cuDevicePrimaryCtxRelease_v2(self.0)
    }

    /// The current pool, or a skip on a device that has none.
    pub fn pool(self) -> Outcome<Pool> {
        if !self.has_pools()? {
            return Err(Stop::skip("the device has no memory pools"));
        }
        Ok(Pool(output(|pool| driver::cuDeviceGetMemPool(pool, self.0))?))
    }
}

/// Gets a device and enters it.
pub fn open(ordinal: u16) -> Result<Device> {
    let device = Device::get(ordinal)?;
    device.enter().map(|()| device)
}

#[derive(Clone, Copy)]
pub struct Pool(Handle);

impl Pool {
    pub fn read(self, attribute: PoolAttribute) -> Result<u64> {
        output(|value| driver::cuMemPoolGetAttribute(self.0, attribute, value))
    }

    pub fn reset_mark(self) -> Result {
        driver::cuMemPoolSetAttribute(self.0, PoolAttribute::UsedHigh, &0)
    }
}

/// A stream of the current context.
#[derive(Clone, Copy)]
pub struct Stream(pub Handle);

impl Stream {
    pub const LEGACY: Self = Self(Handle::LEGACY_STREAM);
    pub const PER_THREAD: Self = Self(Handle::PER_THREAD_STREAM);

    pub fn blocking() -> Result<Self> {
        output(|stream| driver::cuStreamCreate(stream, 0)).map(Self)
    }

    pub fn non_blocking() -> Result<Self> {
        output(|stream| driver::cuStreamCreate(stream, 1)).map(Self)
    }

    /// Allocates from the pool, and returns the address.
    pub fn alloc(self, bytes: u64) -> Result<u64> {
        output(|address| driver::cuMemAllocAsync(address, bytes as usize, self.0))
    }

    pub fn free(self, address: u64) -> Result {
        driver::cuMemFreeAsync(address, self.0)
    }

    /// Allocates and frees.
    pub fn spike(self, bytes: u64) -> Result {
        self.free(self.alloc(bytes)?)
    }

    /// Begins a capture in the strictest mode.
    pub fn begin_capture(self) -> Result {
        driver::cuStreamBeginCapture_v2(self.0, GLOBAL)
    }

    pub fn is_capturing(self) -> Result<bool> {
        Ok(output(|status| driver::cuStreamIsCapturing(self.0, status))? != 0)
    }

    /// Ends the capture, and fails if it was ruined.
    pub fn end_capture(self) -> Result {
        output(|graph| driver::cuStreamEndCapture(self.0, graph)).map(drop)
    }
}

/// What is free on the current context's whole card.
pub fn free_on_card() -> Result<u64> {
    output(|free| driver::cuMemGetInfo_v2(free, &mut 0)).map(|free| free as u64)
}

/// Runs `work` with this thread in relaxed capture mode.
pub fn relaxed<T>(work: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
    let mut mode = RELAXED;
    driver::cuThreadExchangeStreamCaptureMode(&mut mode)?;
    let outcome = work();
    driver::cuThreadExchangeStreamCaptureMode(&mut mode)?;
    outcome
}

/// Runs `work` on a new thread that has entered the device.
pub fn on_another_thread(device: Device, work: impl FnOnce() -> Outcome + Send) -> Outcome {
    std::thread::scope(|threads| {
        let visit = threads.spawn(|| {
            relaxed(|| Ok(device.enter()?))?;
            work()?;
            relaxed(|| Ok(device.leave()?))
        });
        visit.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
