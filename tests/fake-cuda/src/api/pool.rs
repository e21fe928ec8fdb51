//! Pools and their attributes.

use super::entry::call;
use super::pointer::{In, Out, put};
use crate::books::pools::{Pool, Pools};
use crate::code::{self, Code, Result};
use crate::driver::Driver;
use crate::handle::Handle;
use crate::quirk::Quirk;

const RELEASE_THRESHOLD: u32 = 4;
const RESERVED: u32 = 5;
const RESERVED_HIGH: u32 = 6;
const USED: u32 = 7;
const USED_HIGH: u32 = 8;

/// The start of a `CUmemPoolProps`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PoolProperties {
    _allocation_handle_and_location_types: [u32; 3],
    device: i32,
}

/// The pool, if it may be looked at now.
fn visit_pool(driver: &mut Driver, pool: Handle) -> Result<&mut Pool> {
    let device = driver.pools.get(pool)?.device;
    driver.healthy(device)?;
    driver.refuse_during_capture()?;
    driver.pools.get(pool)
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetDefaultMemPool(pool: Out<Handle>, device: i32) -> Code {
    call("cuDeviceGetDefaultMemPool", |driver| {
        put(pool, Pools::default_of(driver.with_pools(device)?))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetMemPool(pool: Out<Handle>, device: i32) -> Code {
    call("cuDeviceGetMemPool", |driver| {
        let current = driver.pools.current[driver.with_pools(device)?];
        visit_pool(driver, current)?;
        put(pool, current)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceSetMemPool(device: i32, pool: Handle) -> Code {
    call("cuDeviceSetMemPool", |driver| {
        let device = driver.with_pools(device)?;
        if visit_pool(driver, pool)?.device != device {
            return Err(code::INVALID_VALUE);
        }
        driver.pools.current[device] = pool;
        driver.count("pool-changes");
        Ok(())
    })
}

pub fn create(driver: &mut Driver, pool: Out<Handle>, properties: In<PoolProperties>) -> Result {
    pool.check()?;
    let device = driver.with_pools(properties.read().ok_or(code::INVALID_VALUE)?.device)?;
    put(pool, driver.pools.create(device))
}

pub fn destroy(driver: &mut Driver, pool: Handle) -> Result {
    driver.pools.destroy(pool)
}

#[unsafe(no_mangle)]
extern "C" fn cuMemPoolTrimTo(pool: Handle, keep: usize) -> Code {
    call("cuMemPoolTrimTo", |driver| {
        visit_pool(driver, pool)?.trim(keep as u64);
        driver.count("pool-changes");
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemPoolGetAttribute(pool: Handle, attribute: u32, value: Out<u64>) -> Code {
    call("cuMemPoolGetAttribute", |driver| {
        let &mut Pool { used, reserved, stale_used, release_threshold, .. } =
            visit_pool(driver, pool)?;
        let miscounts = Quirk::UsedIsReserved.is_on();
        let used = if miscounts { reserved } else { stale_used.unwrap_or(used) };
        let answer = match attribute {
            RELEASE_THRESHOLD => release_threshold,
            RESERVED => reserved.current,
            RESERVED_HIGH => reserved.high,
            USED => used.current,
            USED_HIGH if Quirk::MarkForgets.is_on() => used.current,
            USED_HIGH => used.high,
            _ => return Err(code::INVALID_VALUE),
        };
        put(value, answer)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemPoolSetAttribute(pool: Handle, attribute: u32, value: Option<&u64>) -> Code {
    call("cuMemPoolSetAttribute", |driver| {
        let to_zero = Quirk::ResetToZero.is_on();
        let pool = visit_pool(driver, pool)?;
        match (attribute, *value.ok_or(code::INVALID_VALUE)?) {
            (RELEASE_THRESHOLD, bytes) => {
                pool.release_threshold = bytes;
                driver.count("pool-changes");
            }
            (RESERVED_HIGH, 0) => pool.reserved.reset(),
            (USED_HIGH, 0) if to_zero => pool.used.high = 0,
            (USED_HIGH, 0) => pool.used.reset(),
            _ => {
                driver.broke("bad-pool-write");
                return Err(code::INVALID_VALUE);
            }
        }
        Ok(())
    })
}
