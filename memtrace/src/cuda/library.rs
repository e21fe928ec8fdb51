//! Finds the driver before cudarc is asked to, since cudarc panics on a missing library or symbol.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use super::driver::Driver;
use crate::base::fork;
use crate::base::sync::cached;
use crate::base::warning::warn_once;

const REQUIRED: [&CStr; 13] = [
    c"cuDeviceGetCount",
    c"cuDeviceGet",
    c"cuDeviceGetAttribute",
    c"cuDevicePrimaryCtxGetState",
    c"cuDevicePrimaryCtxRetain",
    c"cuDevicePrimaryCtxRelease_v2",
    c"cuCtxGetCurrent",
    c"cuCtxPushCurrent_v2",
    c"cuCtxPopCurrent_v2",
    c"cuCtxSynchronize",
    c"cuStreamIsCapturing",
    c"cuThreadExchangeStreamCaptureMode",
    c"cuMemGetInfo_v2",
];

/// `None` inside means a library that is there and cannot be used.
static FOUND: OnceLock<Option<Driver>> = OnceLock::new();

/// The driver, if the program has loaded it.
pub(crate) fn loaded() -> Option<Driver> {
    /// The loader's count of loads when the driver was last found missing. Looking takes 50 µs.
    static MISSING_AT: AtomicU64 = AtomicU64::new(u64::MAX);

    if let Some(&found) = FOUND.get() {
        return found;
    }
    fork::postponed(|| {
        let loads = loads_so_far();
        if loads == Some(MISSING_AT.load(Ordering::Relaxed)) {
            return None;
        }
        let driver = open(libc::RTLD_NOLOAD);
        if let (None, Some(loads)) = (FOUND.get(), loads) {
            MISSING_AT.store(loads, Ordering::Relaxed);
        }
        driver
    })?
}

/// The driver, loaded if need be.
pub(crate) fn load() -> Option<Driver> {
    FOUND.get().copied().unwrap_or_else(|| open(0))
}

/// A library that is never closed.
#[derive(Clone, Copy)]
pub(crate) struct Library(*mut c_void);

impl Library {
    /// The address of a function, if the library has it.
    pub(crate) fn symbol(self, name: &CStr) -> Option<*mut c_void> {
        // SAFETY: the handle came from `dlopen` and is still open; the name ends in NUL.
        Some(unsafe { libc::dlsym(self.0, name.as_ptr()) }).filter(|address| !address.is_null())
    }
}

fn open(flags: c_int) -> Option<Driver> {
    let open = |name: &CStr, flags| {
        // SAFETY: the name ends in NUL, and the driver's initialisers are sound on any thread.
        let handle = unsafe { libc::dlopen(name.as_ptr(), flags | libc::RTLD_LAZY) };
        (!handle.is_null()).then_some(Library(handle))
    };
    let driver = open(c"libcuda.so.1", flags)?;
    // cudarc prefers a file of this name, so where there is one, its symbols are the ones called.
    let library = open(c"libcuda.so", 0).unwrap_or(driver);

    let missing = REQUIRED.into_iter().find(|name| library.symbol(name).is_none());
    if let Some(name) = missing {
        warn_once!("no GPU figures: the CUDA driver has no {}", name.to_string_lossy());
    }
    // SAFETY: the library that cudarc will open has every required symbol, and stays loaded.
    *cached(&FOUND, || missing.is_none().then(|| unsafe { Driver::new(library) }))
}

/// How many libraries the process has ever loaded.
fn loads_so_far() -> Option<u64> {
    unsafe extern "C" fn first(
        info: *mut libc::dl_phdr_info,
        size: usize,
        loads: *mut c_void,
    ) -> c_int {
        if size >= std::mem::offset_of!(libc::dl_phdr_info, dlpi_subs) {
            // SAFETY: `info` is valid for `size` bytes, which cover the field, and `loads` is the
            // pointer that was passed below.
            unsafe { *loads.cast::<Option<u64>>() = Some((*info).dlpi_adds) };
        }
        1
    }

    let mut loads: Option<u64> = None;
    // SAFETY: the callback has the right signature, and `loads` outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(first), (&raw mut loads).cast()) };
    loads
}
