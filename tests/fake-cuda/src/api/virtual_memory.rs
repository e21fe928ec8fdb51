//! Virtual memory. No call here needs a context.

use super::entry::call;
use super::pointer::{In, Out, put};
use crate::books::virtual_memory::GRANULARITY;
use crate::code::{self, Code, Result, require};
use crate::driver::Driver;

const PINNED: u32 = 1;
const ON_DEVICE: u32 = 1;
const ON_HOST: u32 = 2;
const ON_HOST_NODE: u32 = 3;
const ON_LOCALITY_DOMAIN: u32 = 6;
/// No header has it. It stands for a later driver's, and is on the device with the location's id.
const ON_SOMETHING_NEW: u32 = 99;

/// The start of a `CUmemAllocationProp`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Properties {
    allocation_type: u32,
    _handle_types: u32,
    location_type: u32,
    location_id: i32,
}

#[unsafe(no_mangle)]
extern "C" fn cuMemGetAllocationGranularity(bytes: Out<u64>, _properties: usize, _: u32) -> Code {
    call("cuMemGetAllocationGranularity", |_| put(bytes, GRANULARITY))
}

#[unsafe(no_mangle)]
extern "C" fn cuMemAddressReserve(
    address: Out<u64>,
    bytes: u64,
    alignment: u64,
    _hint: u64,
    _flags: u64,
) -> Code {
    call("cuMemAddressReserve", |driver| {
        address.check()?;
        put(address, driver.virtual_memory.reserve(bytes, alignment)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemAddressFree(address: u64, bytes: u64) -> Code {
    call("cuMemAddressFree", |driver| driver.virtual_memory.unreserve(address, bytes))
}

#[unsafe(no_mangle)]
extern "C" fn cuMemSetAccess(address: u64, bytes: u64, _access: usize, _count: usize) -> Code {
    call("cuMemSetAccess", |driver| driver.virtual_memory.require_whole_mappings(address, bytes))
}

pub fn create(
    driver: &mut Driver,
    handle: Out<u64>,
    bytes: u64,
    properties: In<Properties>,
) -> Result {
    handle.check()?;
    let properties =
        properties.read().filter(|it| it.allocation_type == PINNED).ok_or(code::INVALID_VALUE)?;
    let device = match properties.location_type {
        ON_DEVICE | ON_SOMETHING_NEW => Some(driver.device(properties.location_id)?),
        ON_LOCALITY_DOMAIN => {
            let [device, _domain, ..] = properties.location_id.to_ne_bytes();
            Some(driver.device(device.into())?)
        }
        ON_HOST | ON_HOST_NODE => None,
        _ => return Err(code::INVALID_VALUE),
    };
    if let Some(device) = device {
        driver.healthy(device)?;
        driver.require_room(device, bytes)?;
    }
    put(handle, driver.virtual_memory.create(device, bytes)?)
}

pub fn release(driver: &mut Driver, handle: u64) -> Result {
    driver.virtual_memory.release(handle)
}

pub fn retain(driver: &mut Driver, handle: Out<u64>, address: u64) -> Result {
    handle.check()?;
    put(handle, driver.virtual_memory.retain(address)?)
}

pub fn export(driver: &mut Driver, descriptor: Out<i32>, handle: u64) -> Result {
    descriptor.check()?;
    put(descriptor, driver.virtual_memory.export(handle)? as i32)
}

pub fn import(driver: &mut Driver, handle: Out<u64>, descriptor: usize) -> Result {
    handle.check()?;
    put(handle, driver.virtual_memory.import(descriptor)?)
}

pub fn map(driver: &mut Driver, address: u64, bytes: u64, offset: u64, handle: u64) -> Result {
    require(offset == 0)?;
    driver.virtual_memory.map(address, bytes, handle)
}

pub fn unmap(driver: &mut Driver, address: u64, bytes: u64) -> Result {
    driver.virtual_memory.unmap(address, bytes)
}
