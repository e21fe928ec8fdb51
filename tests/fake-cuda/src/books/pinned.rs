//! Pinned host memory. It is real memory, which the program may read and write. Like the driver's,
//! it is a shared mapping that is resident from the start, so the kernel counts it in `RssShmem`.

use std::collections::BTreeMap;
use std::ffi::{c_int, c_long};

use crate::code::{self, Result};
use crate::handle::Handle;

const READ_AND_WRITE: c_int = 0x1 | 0x2;
const SHARED_ANONYMOUS_AND_POPULATED: c_int = 0x1 | 0x20 | 0x8000;
const MAP_FAILED: usize = usize::MAX;

unsafe extern "C" {
    fn mmap(
        at: usize,
        bytes: usize,
        access: c_int,
        flags: c_int,
        file: c_int,
        from: c_long,
    ) -> usize;
    fn munmap(at: usize, bytes: usize) -> c_int;
}

struct Buffer {
    context: Handle,
    address: usize,
    bytes: usize,
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: the mapping is this buffer's, and the program has given it up.
        unsafe { munmap(self.address, self.bytes) };
    }
}

/// By address.
#[derive(Default)]
pub struct Pinned(BTreeMap<usize, Buffer>);

impl Pinned {
    pub fn allocate(&mut self, context: Handle, bytes: usize) -> Result<usize> {
        let bytes = bytes.max(1);
        // SAFETY: a new mapping, at an address of the kernel's choice, disturbs nothing.
        let address =
            unsafe { mmap(0, bytes, READ_AND_WRITE, SHARED_ANONYMOUS_AND_POPULATED, -1, 0) };
        if address == MAP_FAILED {
            return Err(code::OUT_OF_MEMORY);
        }
        self.0.insert(address, Buffer { context, address, bytes });
        Ok(address)
    }

    pub fn free(&mut self, address: usize) -> Result {
        code::require(address == 0 || self.0.remove(&address).is_some())
    }

    pub fn free_all_in(&mut self, context: Handle) {
        self.0.retain(|_, buffer| buffer.context != context);
    }
}
