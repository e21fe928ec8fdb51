//! A device as the checks use it. Nothing is cleaned up, because the process ends with its check.

use memtrace_cuda::{
    self as cuda, CaptureMode, DeviceAttribute, GraphAttribute, Handle, MemoryProperties,
    PoolAttribute, Result, output,
};

use super::answer::{Answer, Stop, if_supported};

pub const MIB: u64 = 1 << 20;

/// A device in an initialised driver.
#[derive(Clone, Copy)]
pub struct Device(pub i32);

impl Device {
    pub fn get(ordinal: u16) -> Result<Self> {
        cuda::cuInit(0)?;
        output(|device| cuda::cuDeviceGet(device, ordinal.into())).map(Self)
    }

    pub fn has_pools(self) -> Result<bool> {
        self.flag(DeviceAttribute::HasPools)
    }

    pub fn is_integrated(self) -> Result<bool> {
        self.flag(DeviceAttribute::Integrated)
    }

    fn flag(self, attribute: DeviceAttribute) -> Result<bool> {
        Ok(output(|value| cuda::cuDeviceGetAttribute(value, attribute, self.0))? != 0)
    }

    /// Whether the primary context exists.
    pub fn is_active(self) -> Result<bool> {
        Ok(output(|active| cuda::cuDevicePrimaryCtxGetState(self.0, &mut 0, active))? != 0)
    }

    pub fn retain(self) -> Result<Handle> {
        output(|context| cuda::cuDevicePrimaryCtxRetain(context, self.0))
    }

    /// Makes the primary context current on this thread, creating it if need be.
    pub fn enter(self) -> Result {
        cuda::cuCtxPushCurrent_v2(self.retain()?)
    }

    /// Undoes [`enter`](Self::enter).
    pub fn leave(self) -> Result {
        output(cuda::cuCtxPopCurrent_v2)?;
        cuda::cuDevicePrimaryCtxRelease_v2(self.0)
    }

    /// Ends the primary context, which this thread alone has entered, and enters a new one.
    pub fn start_afresh(self) -> Answer {
        self.leave()?;
        if self.is_active()? {
            return Err(Stop::skip("the context could not be torn down"));
        }
        Ok(self.enter()?)
    }

    /// What graphs hold.
    pub fn graph_bytes(self) -> Result<u64> {
        output(|bytes| cuda::cuDeviceGetGraphMemAttribute(self.0, GraphAttribute::Used, bytes))
    }

    /// The current pool, or a skip on a device that has none.
    pub fn pool(self) -> Answer<Pool> {
        if !self.has_pools()? {
            return Err(Stop::skip("the device has no memory pools"));
        }
        Ok(Pool(output(|pool| cuda::cuDeviceGetMemPool(pool, self.0))?))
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
        output(|value| cuda::cuMemPoolGetAttribute(self.0, attribute, value))
    }

    pub fn reset_mark(self) -> Result {
        cuda::cuMemPoolSetAttribute(self.0, PoolAttribute::UsedHigh, &0)
    }
}

/// A stream of the current context.
#[derive(Clone, Copy)]
pub struct Stream(pub Handle);

impl Stream {
    pub const LEGACY: Self = Self(Handle::LEGACY_STREAM);
    pub const PER_THREAD: Self = Self(Handle::PER_THREAD_STREAM);

    pub fn blocking() -> Result<Self> {
        output(|stream| cuda::cuStreamCreate(stream, 0)).map(Self)
    }

    pub fn non_blocking() -> Result<Self> {
        output(|stream| cuda::cuStreamCreate(stream, 1)).map(Self)
    }

    /// Allocates from the pool, and returns the address.
    pub fn alloc(self, bytes: u64) -> Result<u64> {
        output(|address| cuda::cuMemAllocAsync(address, bytes as usize, self.0))
    }

    pub fn free(self, address: u64) -> Result {
        cuda::cuMemFreeAsync(address, self.0)
    }

    /// Allocates and frees.
    pub fn spike(self, bytes: u64) -> Result {
        self.free(self.alloc(bytes)?)
    }

    /// Begins a capture in the strictest mode.
    pub fn begin_capture(self) -> Result {
        cuda::cuStreamBeginCapture_v2(self.0, CaptureMode::Global as u32)
    }

    pub fn is_capturing(self) -> Result<bool> {
        Ok(output(|status| cuda::cuStreamIsCapturing(self.0, status))? != 0)
    }

    /// Ends the capture, and fails if it was ruined.
    pub fn end_capture(self) -> Result<Handle> {
        output(|graph| cuda::cuStreamEndCapture(self.0, graph))
    }

    /// Captures a graph that allocates and never frees.
    pub fn capture_alloc(self, bytes: u64) -> Result<Handle> {
        self.begin_capture()?;
        self.alloc(bytes)?;
        self.end_capture()
    }

    pub fn launch(self, graph: Handle) -> Result {
        let executable = output(|it| cuda::cuGraphInstantiateWithFlags(it, graph, 0))?;
        cuda::cuGraphLaunch(executable, self.0)
    }
}

/// Allocates past the pool, and returns the address.
pub fn alloc_plain(bytes: u64) -> Result<u64> {
    output(|address| cuda::cuMemAlloc_v2(address, bytes as usize))
}

/// Virtual memory whose handle has been released, so that only its mapping keeps it.
pub struct Mapping {
    address: u64,
    bytes: usize,
}

impl Mapping {
    pub fn new(ordinal: u16, bytes: u64) -> Answer<Self> {
        let (bytes, properties) = (bytes as usize, MemoryProperties::on_device(ordinal));
        let handle = if_supported(output(|it| cuda::cuMemCreate(it, bytes, &properties, 0)))?;
        let address = output(|address| cuda::cuMemAddressReserve(address, bytes, 0, 0, 0))?;
        cuda::cuMemMap(address, bytes, 0, handle, 0)?;
        cuda::cuMemRelease(handle)?;
        Ok(Self { address, bytes })
    }

    pub fn unmap(self) -> Result {
        cuda::cuMemUnmap(self.address, self.bytes)
    }
}

/// What is free on the current context's whole card.
pub fn free_on_card() -> Result<u64> {
    output(|free| cuda::cuMemGetInfo_v2(free, &mut 0)).map(|free| free as u64)
}

/// Runs `work` with this thread in relaxed capture mode.
pub fn relaxed<T>(work: impl FnOnce() -> Answer<T>) -> Answer<T> {
    let mut mode = CaptureMode::Relaxed as u32;
    cuda::cuThreadExchangeStreamCaptureMode(&mut mode)?;
    let answer = work();
    cuda::cuThreadExchangeStreamCaptureMode(&mut mode)?;
    answer
}

/// Runs `work` on a new thread that has entered the device.
pub fn on_another_thread(device: Device, work: impl FnOnce() -> Answer + Send) -> Answer {
    std::thread::scope(|threads| {
        let visit = threads.spawn(|| {
            relaxed(|| Ok(device.enter()?))?;
            work()?;
            relaxed(|| Ok(device.leave()?))
        });
        visit.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
