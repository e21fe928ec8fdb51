//! The driver's result codes. They are plain integers, so that a test can inject one that no
//! bindings know.

use std::ffi::CStr;

pub type Code = i32;
pub type Result<T = ()> = std::result::Result<T, Code>;

pub fn to_code(result: Result) -> Code {
    result.err().unwrap_or(0)
}

/// Fails unless the arguments are valid.
pub fn require(valid: bool) -> Result {
    if valid { Ok(()) } else { Err(INVALID_VALUE) }
}

macro_rules! codes {
    ($($name:ident = $code:literal,)*) => {
        $(#[allow(dead_code, reason = "some are only ever injected")] pub const $name: Code = $code;)*

        /// The driver's name for a code.
        pub fn name(code: Code) -> Option<&'static CStr> {
            let name = match code {
                0 => "CUDA_SUCCESS\0",
                $($code => concat!("CUDA_ERROR_", stringify!($name), "\0"),)*
                _ => return None,
            };
            CStr::from_bytes_with_nul(name.as_bytes()).ok()
        }
    };
}

codes! {
    INVALID_VALUE = 1,
    OUT_OF_MEMORY = 2,
    NOT_INITIALIZED = 3,
    DEINITIALIZED = 4,
    STUB_LIBRARY = 34,
    NO_DEVICE = 100,
    INVALID_DEVICE = 101,
    INVALID_CONTEXT = 201,
    ECC_UNCORRECTABLE = 214,
    INVALID_HANDLE = 400,
    ILLEGAL_STATE = 401,
    NOT_READY = 600,
    ILLEGAL_ADDRESS = 700,
    CONTEXT_IS_DESTROYED = 709,
    ASSERT = 710,
    LAUNCH_FAILED = 719,
    NOT_PERMITTED = 800,
    NOT_SUPPORTED = 801,
    SYSTEM_DRIVER_MISMATCH = 803,
    STREAM_CAPTURE_UNSUPPORTED = 900,
    STREAM_CAPTURE_INVALIDATED = 901,
    STREAM_CAPTURE_IMPLICIT = 906,
    STREAM_CAPTURE_WRONG_THREAD = 908,
    UNKNOWN = 999,
}
