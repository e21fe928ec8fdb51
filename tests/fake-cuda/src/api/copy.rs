//! Copies and fills. They happen at once, whatever is queued.

use std::ffi::c_void;

use super::entry::call;
use crate::code::Code;
use crate::handle::Handle;

#[unsafe(no_mangle)]
extern "C" fn cuMemsetD8Async(address: u64, value: u8, length: usize, stream: Handle) -> Code {
    call("cuMemsetD8Async", |driver| {
        driver.stream(stream)?;
        driver.blocks.fill(address, length, value)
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
        let to = driver.blocks.contents(to, length)?;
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
        let from = driver.blocks.contents(from, length)?;
        // SAFETY: the caller has room for `length` bytes at `to`, and `from` is as long.
        unsafe { from.as_ptr().copy_to_nonoverlapping(to.cast(), length) };
        Ok(())
    })
}
