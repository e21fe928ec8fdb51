//! Initialisation, errors, devices and contexts.

use std::ffi::c_char;
use std::sync::atomic::Ordering;

use super::{OWNER, Out, at_any_time, call, put, to_code};
use crate::code::{self, Code};
use crate::driver::Handle;
use crate::settings::Quirk;

const INTEGRATED: u32 = 18;
const MEMORY_POOLS_SUPPORTED: u32 = 115;

#[unsafe(no_mangle)]
extern "C" fn cuInit(_flags: u32) -> Code {
    to_code(at_any_time("cuInit", |driver| {
        if driver.settings.devices == 0 {
            return Err(code::NO_DEVICE);
        }
        driver.initialised = true;
        OWNER.store(std::process::id(), Ordering::Relaxed);
        Ok(())
    }))
}

#[unsafe(no_mangle)]
extern "C" fn cuDriverGetVersion(version: Out<i32>) -> Code {
    to_code(at_any_time("cuDriverGetVersion", |_| put(version, 13_000)))
}

#[unsafe(no_mangle)]
extern "C" fn cuGetErrorName(error: Code, name: Out<*const c_char>) -> Code {
    describe("cuGetErrorName", error, name)
}

#[unsafe(no_mangle)]
extern "C" fn cuGetErrorString(error: Code, text: Out<*const c_char>) -> Code {
    describe("cuGetErrorString", error, text)
}

fn describe(function: &'static str, error: Code, out: Out<*const c_char>) -> Code {
    to_code(at_any_time(function, |_| match code::name(error) {
        Some(name) => put(out, name.as_ptr()),
        None => put(out, std::ptr::null()).and(Err(code::INVALID_VALUE)),
    }))
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetCount(count: Out<i32>) -> Code {
    call("cuDeviceGetCount", |driver| put(count, driver.settings.devices as i32))
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGet(device: Out<i32>, ordinal: i32) -> Code {
    call("cuDeviceGet", |driver| put(device, driver.device(ordinal)? as i32))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuDeviceGetName(name: *mut u8, capacity: i32, device: i32) -> Code {
    call("cuDeviceGetName", |driver| {
        let mut text = format!("simulated GPU {}", driver.device(device)?).into_bytes();
        text.truncate(usize::try_from(capacity - 1).or(Err(code::INVALID_VALUE))?);
        text.push(0);
        // SAFETY: the caller has room for `capacity` bytes at `name`, and `text` is no longer.
        unsafe { name.copy_from_nonoverlapping(text.as_ptr(), text.len()) };
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceTotalMem_v2(bytes: Out<usize>, device: i32) -> Code {
    call("cuDeviceTotalMem_v2", |driver| put(bytes, driver.card(device)?.total as usize))
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetAttribute(value: Out<i32>, attribute: u32, device: i32) -> Code {
    call("cuDeviceGetAttribute", |driver| {
        let card = driver.card(device)?;
        match attribute {
            INTEGRATED => put(value, card.integrated.into()),
            MEMORY_POOLS_SUPPORTED => put(value, card.pools.into()),
            _ => Err(code::INVALID_VALUE),
        }
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDevicePrimaryCtxGetState(device: i32, flags: Out<u32>, active: Out<i32>) -> Code {
    call("cuDevicePrimaryCtxGetState", |driver| {
        let device = driver.device(device)?;
        if driver.settings.has(Quirk::StateCreatesContext) {
            driver.retain_primary(device);
        }
        put(flags, 0)?;
        put(active, (driver.contexts[device].references > 0).into())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDevicePrimaryCtxRetain(context: Out<Handle>, device: i32) -> Code {
    call("cuDevicePrimaryCtxRetain", |driver| {
        put(context, driver.retain_primary(driver.device(device)?))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDevicePrimaryCtxRelease_v2(device: i32) -> Code {
    call("cuDevicePrimaryCtxRelease_v2", |driver| driver.release_primary(driver.device(device)?))
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxCreate_v2(context: Out<Handle>, _flags: u32, device: i32) -> Code {
    call("cuCtxCreate_v2", |driver| {
        let handle = driver.create_context(driver.device(device)?);
        driver.thread().contexts.push(handle);
        put(context, handle)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxDestroy_v2(context: Handle) -> Code {
    call("cuCtxDestroy_v2", |driver| {
        driver.thread().contexts.pop_if(|current| *current == context);
        driver.release(context)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxGetCurrent(context: Out<Handle>) -> Code {
    call("cuCtxGetCurrent", |driver| put(context, *driver.thread().contexts.last().unwrap_or(&0)))
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxSetCurrent(context: Handle) -> Code {
    call("cuCtxSetCurrent", |driver| {
        if context != 0 {
            driver.context(context)?;
        }
        let stack = &mut driver.thread().contexts;
        stack.pop();
        stack.extend((context != 0).then_some(context));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxPushCurrent_v2(context: Handle) -> Code {
    call("cuCtxPushCurrent_v2", |driver| {
        driver.context(context)?;
        driver.thread().contexts.push(context);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxPopCurrent_v2(context: Out<Handle>) -> Code {
    call("cuCtxPopCurrent_v2", |driver| {
        let Some(&current) = driver.thread().contexts.last() else {
            driver.broke("pop-without-push");
            return Err(code::INVALID_CONTEXT);
        };
        if !driver.settings.has(Quirk::PopKeepsContext) {
            driver.thread().contexts.pop();
        }
        if context.is_some() { put(context, current) } else { Ok(()) }
    })
}
