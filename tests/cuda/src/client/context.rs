//! Context calls, one for one. Nothing is released on drop.

#![expect(unsafe_code, reason = "calls the driver by name")]
#![expect(clippy::missing_errors_doc, reason = "each fails with its driver call's code")]

use crate::call;
use crate::library::{Answer, output};

/// A context's handle, which a later context may have too. The default is no context.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Context(pub usize);

/// `cuInit`.
pub fn init() -> Answer {
    // SAFETY: these are the function's parameters, and the simulated driver checks their values.
    unsafe { call!(cuInit(0_u32)) }
}

/// `cuCtxCreate`: a context that is not primary, pushed on this thread.
pub fn create(device: u32) -> Answer<Context> {
    // SAFETY: these are the function's parameters, and the simulated driver checks their values.
    output(|out| unsafe { call!(cuCtxCreate_v2(out, 0_u32, device)) })
}

/// `cuCtxDestroy`.
pub fn destroy(context: Context) -> Answer {
    // SAFETY: these are the function's parameters, and the simulated driver checks their values.
    unsafe { call!(cuCtxDestroy_v2(context)) }
}

/// `cuDevicePrimaryCtxRetain`.
pub fn retain_primary(device: u32) -> Answer<Context> {
    // SAFETY: these are the function's parameters, and the simulated driver checks their values.
    output(|out| unsafe { call!(cuDevicePrimaryCtxRetain(out, device)) })
}

/// `cuDevicePrimaryCtxRelease`.
pub fn release_primary(device: u32) -> Answer {
    // SAFETY: these are the function's parameters, and the simulated driver checks their values.
    unsafe { call!(cuDevicePrimaryCtxRelease_v2(device)) }
}

/// `cuDevicePrimaryCtxReset`.
pub fn reset_primary(device: u32) -> Answer {
    // SAFETY: these are the function's parameters, and the simulated driver checks their values.
    unsafe { call!(cuDevicePrimaryCtxReset_v2(device)) }
}

/// `cuCtxGetCurrent`.
pub fn current() -> Answer<Context> {
    // SAFETY: these are the function's parameters, and the simulated driver checks their values.
    output(|out| unsafe { call!(cuCtxGetCurrent(out)) })
}

/// `cuCtxSetCurrent`.
pub fn set_current(context: Context) -> Answer {
    // SAFETY: these are the function's parameters, and the simulated driver checks their values.
    unsafe { call!(cuCtxSetCurrent(context)) }
}

/// `cuCtxGetId`.
pub fn id(context: Context) -> Answer<u64> {
    // SAFETY: these are the function's parameters, and the simulated driver checks their values.
    output(|out| unsafe { call!(cuCtxGetId(context, out)) })
}

/// `cuCtxGetDevice`.
pub fn current_device() -> Answer<u32> {
    // SAFETY: these are the function's parameters, and the simulated driver checks their values.
    output(|out| unsafe { call!(cuCtxGetDevice(out)) })
}

/// `cuCtxSynchronize`.
pub fn synchronize() -> Answer {
    // SAFETY: these are the function's parameters, and the simulated driver checks their values.
    unsafe { call!(cuCtxSynchronize()) }
}

/// Initialises the driver, retains a device's primary context and makes it current.
pub fn open_primary(device: u32) -> Answer<Context> {
    init()?;
    let context = retain_primary(device)?;
    set_current(context)?;
    Ok(context)
}

/// A green context's own handle.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Green(pub usize);

/// `cuGreenCtxCreate`.
pub fn create_green(device: u32) -> Answer<Green> {
    // SAFETY: these are the function's parameters, and the simulated driver checks their values.
    output(|out| unsafe { call!(cuGreenCtxCreate(out, 0_usize, device, 1_u32)) })
}

/// `cuCtxFromGreenCtx`.
pub fn from_green(green: Green) -> Answer<Context> {
    // SAFETY: these are the function's parameters, and the simulated driver checks their values.
    output(|out| unsafe { call!(cuCtxFromGreenCtx(out, green)) })
}

/// `cuGreenCtxDestroy`.
pub fn destroy_green(green: Green) -> Answer {
    // SAFETY: these are the function's parameters, and the simulated driver checks their values.
    unsafe { call!(cuGreenCtxDestroy(green)) }
}
