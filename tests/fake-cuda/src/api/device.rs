//! Initialisation, errors and devices.

use std::ffi::c_char;

use super::entry::{at_any_time, call, initialise};
use super::pointer::{Out, put, put_text};
use crate::code::{self, Code, to_code};
use crate::identity;

const INTEGRATED: u32 = 18;
const MEMORY_POOLS_SUPPORTED: u32 = 115;

#[unsafe(no_mangle)]
extern "C" fn cuInit(_flags: u32) -> Code {
    to_code(at_any_time("cuInit", |driver| {
        if driver.settings.devices == 0 {
            return Err(code::NO_DEVICE);
        }
        initialise(driver);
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
        let text = format!("simulated GPU {}", driver.device(device)?);
        // SAFETY: the caller has room for `capacity` bytes at `name`.
        unsafe { put_text(name, capacity, text) }
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuDeviceGetPCIBusId(id: *mut u8, capacity: i32, device: i32) -> Code {
    call("cuDeviceGetPCIBusId", |driver| {
        let text = identity::bus_id(driver.device(device)?);
        // SAFETY: the caller has room for `capacity` bytes at `id`.
        unsafe { put_text(id, capacity, text) }
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetUuid_v2(uuid: Out<[u8; 16]>, device: i32) -> Code {
    call("cuDeviceGetUuid_v2", |driver| put(uuid, identity::uuid(driver.device(device)?)))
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
