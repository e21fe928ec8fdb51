//! Ordinary cudarc calls.

#![expect(unsafe_code, reason = "cudarc's lower layers are unsafe")]

use std::ffi::c_void;
use std::sync::Arc;

use cudarc::driver::result::stream::StreamKind;
use cudarc::driver::{CudaContext, CudaSlice, CudaStream, DriverError, result, sys};
use test_support::MIB;

/// A stream on a device's primary context.
#[derive(Clone, Debug)]
pub struct Gpu(pub Arc<CudaStream>);

impl Gpu {
    /// Opens a device's legacy stream, and leaves its context current.
    pub fn open(ordinal: usize) -> Self {
        Self(CudaContext::new(ordinal).expect("the device opens").default_stream())
    }

    /// The context.
    pub fn context(&self) -> &Arc<CudaContext> {
        self.0.context()
    }

    /// A new stream that the legacy stream waits for, which cudarc's safe layer does not offer.
    #[must_use]
    pub fn blocking_stream(&self) -> Self {
        let stream = result::stream::create(StreamKind::Default).expect("a stream is made");
        // SAFETY: the stream is this context's, and is never destroyed.
        Self(unsafe { self.context().wrap_borrowed_stream(stream) })
    }

    /// Allocates as cudarc and candle do: from the pool, where the device has one.
    pub fn alloc(&self, mib: u64) -> CudaSlice<u8> {
        self.0.alloc_zeros((mib * MIB) as usize).expect("the memory is there")
    }

    /// Allocates and frees.
    pub fn spike(&self, mib: u64) {
        drop(self.alloc(mib));
    }

    /// Allocates as a framework with a cache of its own does: past the pool.
    pub fn alloc_plain(&self, mib: u64) -> Plain {
        self.context().bind_to_thread().expect("the context binds");
        // SAFETY: the memory is never read.
        Plain(unsafe { result::malloc_sync((mib * MIB) as usize) }.expect("the memory is there"))
    }

    /// Queues work that a sync has to wait for.
    pub fn queue<F: FnOnce() + Send + 'static>(&self, work: F) {
        unsafe extern "C" fn run<F: FnOnce()>(work: *mut c_void) {
            // SAFETY: this is the box leaked below, and the driver calls once.
            let work = unsafe { Box::from_raw(work.cast::<F>()) };
            work();
        }
        self.context().bind_to_thread().expect("the context binds");
        let work = Box::into_raw(Box::new(work)).cast();
        // SAFETY: the stream is alive, and `run` takes what it is given.
        unsafe { result::stream::launch_host_function(self.0.cu_stream(), run::<F>, work) }
            .expect("the work is queued");
    }

    /// Runs `work` while the stream captures a graph.
    ///
    /// # Errors
    ///
    /// When the capture was ruined.
    pub fn capture(&self, work: impl FnOnce()) -> Result<(), DriverError> {
        self.0.begin_capture(sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL)?;
        work();
        // SAFETY: the stream is alive, and the graph is the one that it just made.
        unsafe { result::graph::destroy(result::stream::end_capture(self.0.cu_stream())?) }
    }

    /// The device's current pool.
    pub fn pool(&self) -> sys::CUmemoryPool {
        // SAFETY: the device is the context's.
        unsafe { result::device::get_mem_pool(self.context().cu_device()) }.expect("it has a pool")
    }

    /// Reads one of the current pool's 64-bit attributes.
    pub fn pool_attribute(&self, attribute: sys::CUmemPool_attribute) -> u64 {
        let mut value = 0_u64;
        // SAFETY: the pool is alive, and no attribute is wider than `value`.
        unsafe { result::mem_pool::get_attribute(self.pool(), attribute, (&raw mut value).cast()) }
            .expect("the attribute is read");
        value
    }
}

/// Memory from `cuMemAlloc`. Drop it where its context is current.
#[derive(Debug)]
pub struct Plain(sys::CUdeviceptr);

impl Drop for Plain {
    fn drop(&mut self) {
        // SAFETY: the memory is ours, and is freed once.
        unsafe { result::free_sync(self.0) }.expect("the memory is freed");
    }
}

/// The calling thread's current context, which may be a dead one.
pub fn current_context() -> Option<sys::CUcontext> {
    result::ctx::get_current().expect("the driver is initialised")
}

/// Whether `test` holds in a forked child. No other thread may be using a lock that it needs.
pub fn holds_after_fork(test: impl FnOnce() -> bool) -> bool {
    let mut status = -1;
    // SAFETY: the child runs `test`, which finds its locks free, and exits without unwinding.
    unsafe {
        match libc::fork() {
            -1 => panic!("cannot fork"),
            0 => libc::_exit((!test()).into()),
            child => libc::waitpid(child, &raw mut status, 0),
        }
    };
    status == 0
}
