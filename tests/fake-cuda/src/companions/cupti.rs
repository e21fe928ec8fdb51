//! A simulated `libcupti.so.13`: the callback interface, over the simulated driver.

#![expect(unsafe_code, reason = "a C library's exports")]

mod forward;

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;

const INVALID_PARAMETER: i32 = 1;
const NOT_INITIALIZED: i32 = 15;

forward::forward! {
    or NOT_INITIALIZED;
    fn cuptiSubscribe(subscriber: *mut usize, callback: *const c_void, data: *mut c_void);
    fn cuptiSubscribe_v2(
        subscriber: *mut usize, callback: *const c_void, data: *mut c_void, options: *mut c_void
    );
    fn cuptiUnsubscribe(subscriber: usize);
    fn cuptiEnableCallback(enable: u32, subscriber: usize, domain: u32, id: u32);
    fn cuptiGetDeviceId(context: usize, device: *mut u32);
}

#[unsafe(no_mangle)]
extern "C" fn cuptiGetVersion(version: Option<&mut MaybeUninit<u32>>) -> i32 {
    let Some(version) = version else { return INVALID_PARAMETER };
    version.write(130_001);
    0
}

#[unsafe(no_mangle)]
extern "C" fn cuptiGetResultString(code: i32, out: Option<&mut MaybeUninit<*const c_char>>) -> i32 {
    let name = match code {
        0 => c"CUPTI_SUCCESS",
        INVALID_PARAMETER => c"CUPTI_ERROR_INVALID_PARAMETER",
        2 => c"CUPTI_ERROR_INVALID_DEVICE",
        NOT_INITIALIZED => c"CUPTI_ERROR_NOT_INITIALIZED",
        35 => c"CUPTI_ERROR_INSUFFICIENT_PRIVILEGES",
        39 => c"CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED",
        999 => c"CUPTI_ERROR_UNKNOWN",
        _ => return INVALID_PARAMETER,
    };
    let Some(out) = out else { return INVALID_PARAMETER };
    out.write(name.as_ptr());
    0
}
