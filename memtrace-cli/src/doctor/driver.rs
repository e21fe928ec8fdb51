//! The driver's functions, from the library that cudarc loads.
//!
//! They are not called through cudarc's bindings, which panic on a missing symbol and cannot hold
//! a result code newer than they are. The doctor has to report both.

#![expect(unsafe_code, reason = "calls the CUDA driver")]
#![expect(non_snake_case, reason = "functions keep the driver's names")]

use std::ffi::{CStr, c_char, c_void};
use std::fmt;
use std::sync::OnceLock;

pub const OUT_OF_MEMORY: i32 = 2;
pub const NOT_INITIALIZED: i32 = 3;
pub const STUB_LIBRARY: i32 = 34;
pub const DEVICE_UNAVAILABLE: i32 = 46;
pub const NO_DEVICE: i32 = 100;
pub const CAPTURE_UNSUPPORTED: i32 = 900;
pub const CAPTURE_IMPLICIT: i32 = 906;

pub type Result<T = ()> = std::result::Result<T, Error>;

/// A call that did not succeed.
#[derive(Clone, Copy, Debug)]
pub struct Error {
    pub function: &'static str,
    pub cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Missing,
    Code(i32),
}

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

/// A context, pool, stream or graph. It is null, a default stream or came from the driver.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct Handle(usize);

impl Handle {
    pub const LEGACY_STREAM: Self = Self(1);
    pub const PER_THREAD_STREAM: Self = Self(2);
}

/// The pool attributes that are read. Each is a `u64`.
#[derive(Clone, Copy, Debug)]
#[repr(u32)]
pub enum PoolAttribute {
    ReleaseThreshold = 4,
    Reserved = 5,
    Used = 7,
    UsedHigh = 8,
}

macro_rules! functions {
    ($($name:ident($($argument:ident: $type:ty),*);)*) => {$(
        pub fn $name($($argument: $type),*) -> Result {
            type Function = unsafe extern "C" fn($($type),*) -> i32;
            static FUNCTION: OnceLock<Option<Function>> = OnceLock::new();
            let function = FUNCTION.get_or_init(|| {
                let address = symbol(stringify!($name))?;
                // SAFETY: the signature is the one that cuda.h gives this name.
                Some(unsafe { std::mem::transmute::<*const c_void, Function>(address) })
            });
            // SAFETY: every pointer is a reference to what the function reads or writes. No
            // caller uses a handle after destroying it, or touches device memory.
            let cause = match function.map(|function| unsafe { function($($argument),*) }) {
                Some(0) => return Ok(()),
                Some(code) => Cause::Code(code),
                None => Cause::Missing,
            };
            Err(Error { function: stringify!($name), cause })
        }
    )*};
}

functions! {
    cuInit(flags: u32);
    cuDriverGetVersion(version: &mut i32);
    cuGetErrorName(code: i32, name: &mut *const c_char);
    cuDeviceGetCount(count: &mut i32);
    cuDeviceGet(device: &mut i32, ordinal: i32);
    cuDeviceGetAttribute(value: &mut i32, attribute: u32, device: i32);
    cuDevicePrimaryCtxGetState(device: i32, flags: &mut u32, active: &mut i32);
    cuDevicePrimaryCtxRetain(context: &mut Handle, device: i32);
    cuDevicePrimaryCtxRelease_v2(device: i32);
    cuCtxGetCurrent(context: &mut Handle);
    cuCtxPushCurrent_v2(context: Handle);
    cuCtxPopCurrent_v2(context: &mut Handle);
    cuCtxSynchronize();
    cuMemGetInfo_v2(free: &mut usize, total: &mut usize);
    cuMemAlloc_v2(address: &mut u64, bytes: usize);
    cuMemFree_v2(address: u64);
    cuMemAllocAsync(address: &mut u64, bytes: usize, stream: Handle);
    cuMemFreeAsync(address: u64, stream: Handle);
    cuDeviceGetMemPool(pool: &mut Handle, device: i32);
    cuMemPoolGetAttribute(pool: Handle, attribute: PoolAttribute, value: &mut u64);
    cuMemPoolSetAttribute(pool: Handle, attribute: PoolAttribute, value: &u64);
    cuStreamCreate(stream: &mut Handle, flags: u32);
    cuLaunchHostFunc(stream: Handle, function: extern "C" fn(usize), data: usize);
    cuThreadExchangeStreamCaptureMode(mode: &mut u32);
    cuStreamBeginCapture_v2(stream: Handle, mode: u32);
    cuStreamIsCapturing(stream: Handle, status: &mut u32);
    cuStreamEndCapture(stream: Handle, graph: &mut Handle);
}

/// The value that a call writes through a pointer.
pub fn output<T: Default>(call: impl FnOnce(&mut T) -> Result) -> Result<T> {
    let mut value = T::default();
    call(&mut value).map(|()| value)
}

/// An export's address, if there is a driver and it has one.
#[cfg(all(feature = "cuda", target_os = "linux"))]
pub fn symbol(name: &str) -> Option<*const c_void> {
    use cudarc::driver::sys::{culib, is_culib_present};
    // SAFETY: the library is the CUDA driver, which is sound to load and is never unloaded once
    // `culib` has it. The symbol is taken as a bare address.
    unsafe { is_culib_present().then(|| culib().get(name.as_bytes()).ok())?.map(|it| *it) }
}

#[cfg(not(all(feature = "cuda", target_os = "linux")))]
pub fn symbol(_: &str) -> Option<*const c_void> {
    None
}

/// The file that the driver was loaded from.
#[cfg(unix)]
pub fn library_path() -> Option<String> {
    let mut found = std::mem::MaybeUninit::uninit();
    let address = symbol("cuInit")?;
    // SAFETY: `dladdr` fills `found` unless it returns 0, and names the file with a C string.
    unsafe {
        (libc::dladdr(address, found.as_mut_ptr()) != 0)
            .then(|| CStr::from_ptr(found.assume_init().dli_fname).to_string_lossy().into_owned())
    }
}

#[cfg(not(unix))]
pub fn library_path() -> Option<String> {
    None
}
