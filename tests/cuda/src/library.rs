//! Calls the simulated libraries by name. cudarc's bindings depend on the CUDA version that it was
//! built for, and have nothing of CUPTI's, NVML's or the `_ptsz` calls.

#![expect(unsafe_code, reason = "opens libraries")]

use std::ffi::{CString, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// What a call gives, or the code that it failed with.
pub type Answer<T = ()> = Result<T, i32>;

/// Calls a function of the driver, CUPTI or NVML, for an [`Answer`]. It needs an `unsafe` block:
/// the function's signature is taken from the arguments' types.
#[macro_export]
macro_rules! call {
    ($name:ident($($argument:expr),* $(,)?)) => {{
        static ADDRESS: ::std::sync::LazyLock<usize> =
            ::std::sync::LazyLock::new(|| $crate::library::address_of(stringify!($name)));
        let address = ::std::ptr::with_exposed_provenance::<()>(*ADDRESS);
        let function: unsafe extern "C" fn($($crate::call!(@type $argument)),*) -> i32 =
            ::std::mem::transmute(address);
        match function($($argument),*) {
            0 => Ok(()),
            code => Err(code),
        }
    }};
    (@type $argument:expr) => { _ };
}

/// Loads the library that a function's prefix names, and finds the function.
pub fn address_of(function: &str) -> usize {
    let file = match function {
        _ if function.starts_with("cupti") => c"libcupti.so.13",
        _ if function.starts_with("nvml") => c"libnvidia-ml.so.1",
        _ => c"libcuda.so.1",
    };
    // SAFETY: the name is a C string, and no simulated library runs anything when it is loaded.
    let library = unsafe { libc::dlopen(file.as_ptr(), libc::RTLD_LAZY) };
    assert!(!library.is_null(), "this process has no {file:?}");
    let name = CString::new(function).expect("a function's name has no NUL");
    // SAFETY: the library is open and the name is a C string.
    let address = unsafe { libc::dlsym(library, name.as_ptr()) };
    assert!(!address.is_null(), "{file:?} has no {function}");
    address.expose_provenance()
}

/// Loads one of the tests' own libraries, and returns `dlopen`'s handle.
pub fn load(file: &Path) -> *mut c_void {
    let name = CString::new(file.as_os_str().as_bytes()).expect("a path has no NUL");
    // SAFETY: the name is a C string, and none of those libraries runs anything as it loads.
    let library = unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_LAZY) };
    assert!(!library.is_null(), "{} did not load", file.display());
    library
}

/// What `call` writes to its argument.
pub(crate) fn output<T: Default>(call: impl FnOnce(*mut T) -> Answer) -> Answer<T> {
    let mut value = T::default();
    call(&raw mut value)?;
    Ok(value)
}
