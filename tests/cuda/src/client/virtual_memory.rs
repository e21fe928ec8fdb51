//! Virtual memory calls, one for one. Every size is a multiple of 2 MiB.

#![expect(unsafe_code, reason = "calls the driver by name")]
#![expect(clippy::missing_errors_doc, reason = "each fails with its driver call's code")]

use crate::call;
use crate::library::{Answer, output};

/// Where physical memory lies.
#[derive(Clone, Copy, Debug)]
pub enum Location {
    /// On the device with this ordinal.
    Device(u32),
    /// In the host's memory.
    Host,
    /// In one locality domain of a device.
    Domain {
        /// The device's ordinal.
        device: u8,
        /// The domain's number on it.
        domain: u8,
    },
    /// On the device with this ordinal, by a type of location that no header has yet.
    OfANewType(u32),
}

/// A `CUmemAllocationProp`.
#[repr(C, align(8))]
struct Properties([u32; 8]);

const PINNED: u32 = 1;

/// The handle of physical memory.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Physical(pub u64);

/// `cuMemAddressReserve`.
pub fn reserve(bytes: u64) -> Answer<u64> {
    // SAFETY: these are the function's parameters, and the simulated driver checks their values.
    output(|out| unsafe { call!(cuMemAddressReserve(out, bytes, 0_u64, 0_u64, 0_u64)) })
}

/// `cuMemAddressFree`.
pub fn unreserve(address: u64, bytes: u64) -> Answer {
    // SAFETY: these are the function's parameters, and the simulated driver checks their values.
    unsafe { call!(cuMemAddressFree(address, bytes)) }
}

/// `cuMemCreate`.
pub fn create(bytes: u64, location: Location) -> Answer<Physical> {
    let (kind, id) = match location {
        Location::Device(ordinal) => (1, ordinal),
        Location::Host => (2, 0),
        Location::Domain { device, domain } => (6, u32::from_ne_bytes([device, domain, 0, 0])),
        Location::OfANewType(ordinal) => (99, ordinal),
    };
    let properties = Properties([PINNED, 0, kind, id, 0, 0, 0, 0]);
    // SAFETY: these are the function's parameters, and the simulated driver checks their values.
    output(|out| unsafe { call!(cuMemCreate(out, bytes, &raw const properties, 0_u64)) })
}

/// `cuMemRelease`.
pub fn release(memory: Physical) -> Answer {
    // SAFETY: these are the function's parameters, and the simulated driver checks their values.
    unsafe { call!(cuMemRelease(memory)) }
}

/// `cuMemRetainAllocationHandle`.
pub fn retain(address: u64) -> Answer<Physical> {
    // SAFETY: these are the function's parameters, and the simulated driver checks their values.
    output(|out| unsafe { call!(cuMemRetainAllocationHandle(out, address)) })
}

/// `cuMemExportToShareableHandle`, as a file descriptor.
pub fn export(memory: Physical) -> Answer<i32> {
    // SAFETY: these are the function's parameters, and the simulated driver checks their values.
    output(|out| unsafe { call!(cuMemExportToShareableHandle(out, memory, 1_u32, 0_u64)) })
}

/// `cuMemImportFromShareableHandle`. A descriptor that was not exported here is another process's.
pub fn import(descriptor: i32) -> Answer<Physical> {
    // SAFETY: these are the function's parameters, and the simulated driver checks their values.
    output(|out| unsafe { call!(cuMemImportFromShareableHandle(out, descriptor as usize, 1_u32)) })
}

/// `cuMemMap`.
pub fn map(address: u64, bytes: u64, memory: Physical) -> Answer {
    // SAFETY: these are the function's parameters, and the simulated driver checks their values.
    unsafe { call!(cuMemMap(address, bytes, 0_u64, memory, 0_u64)) }
}

/// `cuMemUnmap`.
pub fn unmap(address: u64, bytes: u64) -> Answer {
    // SAFETY: these are the function's parameters, and the simulated driver checks their values.
    unsafe { call!(cuMemUnmap(address, bytes)) }
}
