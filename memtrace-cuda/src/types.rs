//! What the driver's functions take and give.
//!
//! What memtrace passes in is numbered by cudarc's enums. What comes back is a plain integer: a
//! driver may be newer than cudarc, and an enum that holds an unknown value is undefined behaviour.

/// The results that memtrace tells apart.
pub mod code {
    #![expect(missing_docs, reason = "each is `CUDA_ERROR_` and its name in `cuda.h`")]

    pub const OUT_OF_MEMORY: i32 = 2;
    pub const NOT_INITIALIZED: i32 = 3;
    pub const DEINITIALIZED: i32 = 4;
    pub const STUB_LIBRARY: i32 = 34;
    pub const DEVICE_UNAVAILABLE: i32 = 46;
    pub const NO_DEVICE: i32 = 100;
    pub const NOT_READY: i32 = 600;
    pub const NOT_SUPPORTED: i32 = 801;
    pub const STREAM_CAPTURE_UNSUPPORTED: i32 = 900;
    pub const STREAM_CAPTURE_IMPLICIT: i32 = 906;
}

/// A context, pool, stream, event or graph. It is null, a default stream or came from the driver.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct Handle(pub(crate) usize);

impl Handle {
    /// No object.
    pub const NULL: Self = Self(0);
    /// The stream that waits for all blocking streams.
    pub const LEGACY_STREAM: Self = Self(1);
    /// The calling thread's own stream.
    pub const PER_THREAD_STREAM: Self = Self(2);
}

/// A `CUmemPoolProps`, or the shorter `CUmemAllocationProp`. They start alike, and the rest is 0.
#[derive(Clone, Copy, Debug)]
#[repr(C, align(8))]
pub struct MemoryProperties([u32; 22]);

impl MemoryProperties {
    /// Ordinary memory on one device, which no other process shares.
    pub fn on_device(ordinal: u16) -> Self {
        let (pinned, not_shared, on_a_device) = (1, 0, 1);
        let mut words = [0; 22];
        words[..4].copy_from_slice(&[pinned, not_shared, on_a_device, ordinal.into()]);
        Self(words)
    }
}

/// Declares the part of one of cudarc's enums that memtrace uses. A build without cudarc has no
/// driver to pass the numbers to.
macro_rules! part_of {
    ($(#[$doc:meta] $name:ident: $whole:ident { $($variant:ident = $value:ident,)* })*) => {$(
        #[$doc]
        #[cfg(all(feature = "driver", target_os = "linux"))]
        #[derive(Clone, Copy, Debug)]
        #[repr(u32)]
        pub enum $name {$(
            #[doc = stringify!($value)]
            $variant = cudarc::driver::sys::$whole::$value as u32,
        )*}

        #[$doc]
        #[cfg(not(all(feature = "driver", target_os = "linux")))]
        #[derive(Clone, Copy, Debug)]
        #[repr(u32)]
        pub enum $name {$(
            #[doc = stringify!($value)]
            $variant,
        )*}
    )*};
}

part_of! {
    /// What a device is asked.
    DeviceAttribute: CUdevice_attribute {
        Integrated = CU_DEVICE_ATTRIBUTE_INTEGRATED,
        HasPools = CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED,
    }
    /// What a pool is asked. Each is a `u64`.
    PoolAttribute: CUmemPool_attribute {
        ReleaseThreshold = CU_MEMPOOL_ATTR_RELEASE_THRESHOLD,
        Reserved = CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT,
        Used = CU_MEMPOOL_ATTR_USED_MEM_CURRENT,
        UsedHigh = CU_MEMPOOL_ATTR_USED_MEM_HIGH,
    }
    /// What a device is asked about its graphs' memory. Each is a `u64`.
    GraphAttribute: CUgraphMem_attribute {
        Used = CU_GRAPH_MEM_ATTR_USED_MEM_CURRENT,
        Reserved = CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT,
    }
    /// Which calls a graph capture forbids.
    CaptureMode: CUstreamCaptureMode {
        Global = CU_STREAM_CAPTURE_MODE_GLOBAL,
        Relaxed = CU_STREAM_CAPTURE_MODE_RELAXED,
    }
}
