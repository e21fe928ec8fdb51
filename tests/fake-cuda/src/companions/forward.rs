//! Forwards a companion library's exports to the simulated driver, which keeps all the state.

use std::ffi::{c_char, c_int, c_void};

const RTLD_LAZY: c_int = 1;

unsafe extern "C" {
    fn dlopen(name: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
}

/// Loads the driver, without initialising it, and finds an export. `name` ends with a NUL.
pub fn find_in_driver(name: &str) -> Option<*mut c_void> {
    // SAFETY: both names are C strings, and the library is searched only if it opened.
    unsafe {
        let driver = dlopen(c"libcuda.so.1".as_ptr(), RTLD_LAZY);
        (!driver.is_null()).then(|| dlsym(driver, name.as_ptr().cast())).filter(|it| !it.is_null())
    }
}

/// Exports each function as a call of the driver's `fake_NAME`. Where there is no simulated
/// driver, they answer `$without_driver`.
macro_rules! forward {
    (or $without_driver:expr; $(fn $name:ident($($parameter:ident: $type:ty),*);)*) => {
        $(#[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($parameter: $type),*) -> i32 {
            type Function = unsafe extern "C" fn($($type),*) -> i32;
            static TARGET: std::sync::LazyLock<Option<Function>> = std::sync::LazyLock::new(|| {
                let found = forward::find_in_driver(concat!("fake_", stringify!($name), "\0"))?;
                // SAFETY: the driver's export has this signature.
                Some(unsafe { std::mem::transmute::<*mut std::ffi::c_void, Function>(found) })
            });
            // SAFETY: the driver's export asks of its caller what this function does.
            TARGET.map_or($without_driver, |target| unsafe { target($($parameter),*) })
        })*
    };
}

pub(crate) use forward;
