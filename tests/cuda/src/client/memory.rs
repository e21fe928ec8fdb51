//! Memory calls, one for one, on bytes and addresses. Nothing is freed on drop.

#![expect(unsafe_code, reason = "calls the driver by name")]
#![expect(clippy::missing_errors_doc, reason = "each fails with its driver call's code")]

use super::stream::Stream;
use crate::call;
use crate::library::{Answer, output};

/// A `CUmemPoolProps`.
#[repr(C, align(8))]
struct Properties([u32; 22]);

/// A pool's handle.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pool(pub usize);

/// `cuMemAlloc`.
pub fn alloc(bytes: u64) -> Answer<u64> {
    // SAFETY: these are the function's parameters, and the simulated driver checks their values.
    output(|out| unsafe { call!(cuMemAlloc_v2(out, bytes)) })
}

/// `cuMemAllocPitch`. Each row is padded to a multiple of 512 bytes.
pub fn alloc_pitched(row_bytes: u64, rows: u64) -> Answer<u64> {
    let mut pitch = 0_u64;
    // SAFETY: these are the function's parameters, and the simulated driver checks their values.
    output(|out| unsafe { call!(cuMemAllocPitch_v2(out, &raw mut pitch, row_bytes, rows, 4_u32)) })
}

/// `cuMemAllocManaged`.
pub fn alloc_managed(bytes: u64) -> Answer<u64> {
    // SAFETY: these are the function's parameters, and the simulated driver checks their values.
    output(|out| unsafe { call!(cuMemAllocManaged(out, bytes, 1_u32)) })
}

/// `cuMemFree`.
pub fn free(address: u64) -> Answer {
    // SAFETY: these are the function's parameters, and the simulated driver checks their values.
    unsafe { call!(cuMemFree_v2(address)) }
}

/// `cuMemAllocAsync`.
pub fn alloc_async(bytes: u64, stream: Stream) -> Answer<u64> {
    // SAFETY: these are the function's parameters, and the simulated driver checks their values.
    output(|out| unsafe { call!(cuMemAllocAsync(out, bytes, stream)) })
}

/// `cuMemAllocFromPoolAsync`.
pub fn alloc_from(pool: Pool, bytes: u64, stream: Stream) -> Answer<u64> {
    // SAFETY: these are the function's parameters, and the simulated driver checks their values.
    output(|out| unsafe { call!(cuMemAllocFromPoolAsync(out, bytes, pool, stream)) })
}

/// `cuMemFreeAsync`.
pub fn free_async(address: u64, stream: Stream) -> Answer {
    // SAFETY: these are the function's parameters, and the simulated driver checks their values.
    unsafe { call!(cuMemFreeAsync(address, stream)) }
}

/// `cuMemPoolCreate`.
pub fn create_pool(device: u32) -> Answer<Pool> {
    // Pinned, not shared, on a device.
    let mut properties = Properties([0; 22]);
    properties.0[..4].copy_from_slice(&[1, 0, 1, device]);
    // SAFETY: these are the function's parameters, and the simulated driver checks their values.
    output(|out| unsafe { call!(cuMemPoolCreate(out, &raw const properties)) })
}

/// `cuMemPoolDestroy`.
pub fn destroy_pool(pool: Pool) -> Answer {
    // SAFETY: these are the function's parameters, and the simulated driver checks their values.
    unsafe { call!(cuMemPoolDestroy(pool)) }
}

/// `cuMemHostAlloc`.
pub fn alloc_pinned(bytes: u64) -> Answer<u64> {
    // SAFETY: these are the function's parameters, and the simulated driver checks their values.
    output(|out| unsafe { call!(cuMemHostAlloc(out, bytes, 0_u32)) })
}

/// `cuMemFreeHost`.
pub fn free_pinned(address: u64) -> Answer {
    // SAFETY: these are the function's parameters, and the simulated driver checks their values.
    unsafe { call!(cuMemFreeHost(address)) }
}

/// What is taken from the current context's card, by anyone.
pub fn used_on_card() -> Answer<u64> {
    let mut total = 0_u64;
    // SAFETY: these are the function's parameters, and the simulated driver checks their values.
    let free: u64 = output(|out| unsafe { call!(cuMemGetInfo_v2(out, &raw mut total)) })?;
    Ok(total - free)
}
