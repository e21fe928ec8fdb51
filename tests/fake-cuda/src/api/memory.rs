//! Allocations, copies and pools. Copies and fills happen at once, whatever is queued.

use std::ffi::c_void;

use super::{Out, call, put};
use crate::code::{self, Code, Result};
use crate::driver::{Driver, Handle};
use crate::memory::{Memory, Owner, Pool};
use crate::settings::Quirk;

const RELEASE_THRESHOLD: u32 = 4;
const RESERVED: u32 = 5;
const RESERVED_HIGH: u32 = 6;
const USED: u32 = 7;
const USED_HIGH: u32 = 8;

/// The start of a `CUmemPoolProps`.
#[repr(C)]
struct PoolProperties {
    _allocation_handle_and_location_types: [u32; 3],
    device: i32,
}

#[unsafe(no_mangle)]
extern "C" fn cuMemGetInfo_v2(free: Out<usize>, total: Out<usize>) -> Code {
    call("cuMemGetInfo_v2", |driver| {
        let (_, device) = driver.current()?;
        driver.refuse_during_capture()?;
        put(free, driver.free_on_card(device) as usize)?;
        put(total, driver.settings.cards[device].total as usize)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemAlloc_v2(address: Out<u64>, bytes: usize) -> Code {
    call("cuMemAlloc_v2", |driver| {
        let (context, device) = driver.current()?;
        driver.refuse_during_capture()?;
        put(address, driver.allocate(Owner::Context(context), device, bytes as u64)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemFree_v2(address: u64) -> Code {
    call("cuMemFree_v2", |driver| {
        driver.current()?;
        driver.refuse_during_capture()?;
        driver.memory.free(address)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemAllocAsync(address: Out<u64>, bytes: usize, stream: Handle) -> Code {
    call("cuMemAllocAsync", |driver| {
        let (_, device) = driver.current()?;
        let pool = driver.memory.current_pools[with_pools(driver, device as i32)?];
        put(address, allocate_async(driver, pool, bytes, stream)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemAllocFromPoolAsync(
    address: Out<u64>,
    bytes: usize,
    pool: Handle,
    stream: Handle,
) -> Code {
    call("cuMemAllocFromPoolAsync", |driver| {
        put(address, allocate_async(driver, pool, bytes, stream)?)
    })
}

fn allocate_async(driver: &mut Driver, pool: Handle, bytes: usize, stream: Handle) -> Result<u64> {
    let device = driver.memory.pool(pool)?.device;
    let capturing = driver.stream(stream)?.capture.is_some();
    driver.allocate(if capturing { Owner::Graph } else { Owner::Pool(pool) }, device, bytes as u64)
}

#[unsafe(no_mangle)]
extern "C" fn cuMemFreeAsync(address: u64, _stream: Handle) -> Code {
    // cudarc frees a slice on whichever thread drops it, and makes no context current first.
    call("cuMemFreeAsync", |driver| driver.memory.free(address))
}

#[unsafe(no_mangle)]
extern "C" fn cuMemsetD8Async(address: u64, value: u8, length: usize, stream: Handle) -> Code {
    call("cuMemsetD8Async", |driver| {
        driver.stream(stream)?;
        driver.memory.fill(address, length, value)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuMemcpyHtoDAsync_v2(
    to: u64,
    from: *const c_void,
    length: usize,
    stream: Handle,
) -> Code {
    call("cuMemcpyHtoDAsync_v2", |driver| {
        driver.stream(stream)?;
        let to = driver.memory.contents(to, length)?;
        // SAFETY: the caller has `length` bytes at `from`, and `to` is as long.
        unsafe { to.as_mut_ptr().copy_from_nonoverlapping(from.cast(), length) };
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuMemcpyDtoHAsync_v2(
    to: *mut c_void,
    from: u64,
    length: usize,
    stream: Handle,
) -> Code {
    call("cuMemcpyDtoHAsync_v2", |driver| {
        driver.stream(stream)?;
        let from = driver.memory.contents(from, length)?;
        // SAFETY: the caller has room for `length` bytes at `to`, and `from` is as long.
        unsafe { from.as_ptr().copy_to_nonoverlapping(to.cast(), length) };
        Ok(())
    })
}

/// The device, if it has pools.
fn with_pools(driver: &Driver, ordinal: i32) -> Result<usize> {
    if driver.card(ordinal)?.pools { driver.device(ordinal) } else { Err(code::NOT_SUPPORTED) }
}

/// The pool, if it may be looked at now.
fn visit_pool(driver: &mut Driver, pool: Handle) -> Result<&mut Pool> {
    let device = driver.memory.pool(pool)?.device;
    driver.healthy(device)?;
    driver.refuse_during_capture()?;
    driver.memory.pool(pool)
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetDefaultMemPool(pool: Out<Handle>, device: i32) -> Code {
    call("cuDeviceGetDefaultMemPool", |driver| {
        put(pool, Memory::default_pool(with_pools(driver, device)?))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetMemPool(pool: Out<Handle>, device: i32) -> Code {
    call("cuDeviceGetMemPool", |driver| {
        let current = driver.memory.current_pools[with_pools(driver, device)?];
        visit_pool(driver, current)?;
        put(pool, current)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceSetMemPool(device: i32, pool: Handle) -> Code {
    call("cuDeviceSetMemPool", |driver| {
        let device = with_pools(driver, device)?;
        if visit_pool(driver, pool)?.device != device {
            return Err(code::INVALID_VALUE);
        }
        driver.memory.current_pools[device] = pool;
        driver.count("pool-changes");
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemPoolCreate(pool: Out<Handle>, properties: Option<&PoolProperties>) -> Code {
    call("cuMemPoolCreate", |driver| {
        let device = with_pools(driver, properties.ok_or(code::INVALID_VALUE)?.device)?;
        put(pool, driver.memory.create_pool(device))
    })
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
        let miscounts = driver.settings.has(Quirk::UsedIsReserved);
        let used = if miscounts { reserved } else { stale_used.unwrap_or(used) };
        let answer = match attribute {
            RELEASE_THRESHOLD => release_threshold,
            RESERVED => reserved.current,
            RESERVED_HIGH => reserved.high,
            USED => used.current,
            USED_HIGH if driver.settings.has(Quirk::MarkForgets) => used.current,
            USED_HIGH => used.high,
            _ => return Err(code::INVALID_VALUE),
        };
        put(value, answer)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemPoolSetAttribute(pool: Handle, attribute: u32, value: Option<&u64>) -> Code {
    call("cuMemPoolSetAttribute", |driver| {
        let to_zero = driver.settings.has(Quirk::ResetToZero);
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
