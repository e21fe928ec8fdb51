//! The one table of the driver's functions, for scopes and for the doctor.
//!
//! cudarc's bindings would panic on a missing symbol, and cannot hold a result that is newer than
//! they are. Here both are errors. Until the loader has found a driver, every function is missing.

#![expect(unsafe_code, reason = "calls the CUDA driver")]
#![expect(non_snake_case, reason = "functions keep the driver's names")]
#![expect(clippy::missing_errors_doc, reason = "each fails as `cuda.h` says, or is missing")]

use std::ffi::{CStr, c_char};
use std::fmt;
use std::path::PathBuf;
use std::sync::OnceLock;

use super::library::{self, Library};
use super::types::{DeviceAttribute, GraphAttribute, Handle, MemoryProperties, PoolAttribute};
use memtrace_core::base::sync::cached;

/// What a call gives.
pub type Result<T = ()> = std::result::Result<T, Error>;

/// A call that did not succeed.
#[derive(Clone, Copy, Debug)]
pub struct Error {
    /// The driver's name for the function.
    pub function: &'static str,
    /// What went wrong.
    pub cause: Cause,
}

/// Why a call did not succeed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// There is no driver, or it lacks the function.
    Missing,
    /// The driver's result.
    Code(i32),
}

impl Error {
    /// Whether the driver returned this code.
    pub fn is(self, code: i32) -> bool {
        self.cause == Cause::Code(code)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.function, self.cause)
    }
}

impl std::error::Error for Error {}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self::Code(code) = *self else { return f.write_str("no such function") };
        let mut name = std::ptr::null();
        if cuGetErrorName(code, &mut name).is_err() || name.is_null() {
            return write!(f, "error {code}");
        }
        // SAFETY: on success the driver points at a static C string.
        write!(f, "{} ({code})", unsafe { CStr::from_ptr(name) }.to_string_lossy())
    }
}

static TABLE: OnceLock<Table> = OnceLock::new();

macro_rules! table {
    (required { $($required:ident $takes:tt;)* } optional { $($optional:tt)* }) => {
        /// Without any one of these, scopes leave the driver alone.
        pub const REQUIRED: &[&str] = &[$(stringify!($required)),*];
        table! { $($required $takes;)* $($optional)* }
    };
    ($($name:ident($($argument:ident: $type:ty),*) $($unsafe:ident if $condition:literal)?;)*) => {
        struct Table {
            $($name: Option<unsafe extern "C" fn($($type),*) -> i32>,)*
        }

        impl Table {
            fn of(driver: &Library) -> Self {
                // SAFETY: each signature is the one that `cuda.h` gives the name.
                unsafe { Self { $($name: driver.function(stringify!($name)),)* } }
            }

            fn has(&self, function: &str) -> bool {
                match function {
                    $(stringify!($name) => self.$name.is_some(),)*
                    _ => false,
                }
            }
        }

        $(
            /// The driver's function of this name.
            $(#[doc = concat!("# Safety\n\nSound only if ", $condition, ".")])?
            #[inline]
            pub $($unsafe)? fn $name($($argument: $type),*) -> Result {
                let function = TABLE.get().and_then(|table| table.$name);
                // SAFETY: every pointer is a reference to what the function reads or writes, and
                // what more it needs is this function's own condition.
                let cause = match function.map(|function| unsafe { function($($argument),*) }) {
                    Some(0) => return Ok(()),
                    Some(code) => Cause::Code(code),
                    None => Cause::Missing,
                };
                Err(Error { function: stringify!($name), cause })
            }
        )*
    };
}

table! {
    required {
        cuDeviceGetCount(count: &mut i32);
        cuDeviceGet(device: &mut i32, ordinal: i32);
        cuDeviceGetAttribute(value: &mut i32, attribute: DeviceAttribute, device: i32);
        cuDevicePrimaryCtxGetState(device: i32, flags: &mut u32, active: &mut i32);
        cuDevicePrimaryCtxRetain(context: &mut Handle, device: i32);
        cuDevicePrimaryCtxRelease_v2(device: i32);
        cuCtxGetCurrent(context: &mut Handle);
        cuCtxPushCurrent_v2(context: Handle);
        cuCtxPopCurrent_v2(context: &mut Handle);
        cuCtxSynchronize();
        cuStreamIsCapturing(stream: Handle, status: &mut u32);
        cuThreadExchangeStreamCaptureMode(mode: &mut u32);
        cuMemGetInfo_v2(free: &mut usize, total: &mut usize);
    }
    optional {
        cuInit(flags: u32);
        cuDriverGetVersion(version: &mut i32);
        cuGetErrorName(code: i32, name: &mut *const c_char);
        cuDeviceGetName(name: *mut u8, length: i32, device: i32) unsafe if "`name` has that length";
        cuDeviceGetUuid_v2(uuid: &mut [u8; 16], device: i32);
        cuDeviceTotalMem_v2(bytes: &mut usize, device: i32);
        cuDeviceGetMemPool(pool: &mut Handle, device: i32);
        cuDeviceGetGraphMemAttribute(device: i32, attribute: GraphAttribute, value: &mut u64);
        cuMemPoolGetAttribute(pool: Handle, attribute: PoolAttribute, value: &mut u64);
        cuMemPoolSetAttribute(pool: Handle, attribute: PoolAttribute, value: &u64);
        cuCtxGetDevice(device: &mut i32);
        cuCtxGetId(context: Handle, id: &mut u64);
        cuEventCreate(event: &mut Handle, flags: u32);
        cuCtxRecordEvent(context: Handle, event: Handle) unsafe if "the event's context lives";
        cuEventRecord(event: Handle, stream: Handle) unsafe if "the event's context lives";
        cuStreamSynchronize(stream: Handle);
        cuEventQuery(event: Handle) unsafe if "the event's context lives";
        cuEventElapsedTime(ms: &mut f32, start: Handle, end: Handle) unsafe if "their context lives";

        // Only the doctor calls these.
        cuMemAlloc_v2(address: &mut u64, bytes: usize);
        cuMemFree_v2(address: u64);
        cuMemAllocAsync(address: &mut u64, bytes: usize, stream: Handle);
        cuMemFreeAsync(address: u64, stream: Handle);
        cuStreamCreate(stream: &mut Handle, flags: u32);
        cuLaunchHostFunc(stream: Handle, function: extern "C" fn(usize), data: usize);
        cuStreamBeginCapture_v2(stream: Handle, mode: u32);
        cuStreamEndCapture(stream: Handle, graph: &mut Handle);
        cuStreamDestroy_v2(stream: Handle);
        cuGraphInstantiateWithFlags(executable: &mut Handle, graph: Handle, flags: u64);
        cuGraphLaunch(executable: Handle, stream: Handle);
        cuMemAllocPitch_v2(
            address: &mut u64, pitch: &mut usize, width: usize, rows: usize, element: u32
        );
        cuMemAllocManaged(address: &mut u64, bytes: usize, flags: u32);
        cuMemPoolCreate(pool: &mut Handle, properties: &MemoryProperties);
        cuMemAllocFromPoolAsync(address: &mut u64, bytes: usize, pool: Handle, stream: Handle);
        cuMemCreate(handle: &mut u64, bytes: usize, properties: &MemoryProperties, flags: u64);
        cuMemRelease(handle: u64);
        cuMemAddressReserve(address: &mut u64, bytes: usize, align: usize, hint: u64, flags: u64);
        cuMemMap(address: u64, bytes: usize, offset: usize, handle: u64, flags: u64);
        cuMemUnmap(address: u64, bytes: usize);
    }
}

/// Fills the table. Only the first call has an effect.
pub(super) fn bind(driver: &Library) {
    cached(&TABLE, || Table::of(driver));
}

/// Whether there is a driver, and it has this function of the table's.
pub fn has(function: &str) -> bool {
    TABLE.get().is_some_and(|table| table.has(function))
}

/// The [required](REQUIRED) functions that the driver lacks.
pub fn missing() -> impl Iterator<Item = &'static str> {
    REQUIRED.iter().copied().filter(|function| !has(function))
}

/// The file that the driver was loaded from.
pub fn driver_path() -> Option<PathBuf> {
    library::file_of(TABLE.get()?.cuInit? as *const _)
}

/// The value that a call writes through a pointer.
pub fn output<T: Default>(call: impl FnOnce(&mut T) -> Result) -> Result<T> {
    let mut value = T::default();
    call(&mut value).map(|()| value)
}
