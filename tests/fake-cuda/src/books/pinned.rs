//! Pinned host memory. It is real memory, which the program may read and write.

use std::collections::BTreeMap;

use crate::code::{self, Result};
use crate::handle::Handle;

struct Buffer {
    context: Handle,
    /// Never written here, so its pages cost nothing until the program touches them.
    _memory: Vec<u128>,
}

/// By address.
#[derive(Default)]
pub struct Pinned(BTreeMap<usize, Buffer>);

impl Pinned {
    pub fn allocate(&mut self, context: Handle, bytes: usize) -> Result<usize> {
        let mut memory = Vec::<u128>::new();
        let length = bytes.max(1).div_ceil(size_of::<u128>());
        memory.try_reserve_exact(length).or(Err(code::OUT_OF_MEMORY))?;
        let address = memory.as_mut_ptr().expose_provenance();
        self.0.insert(address, Buffer { context, _memory: memory });
        Ok(address)
    }

    pub fn free(&mut self, address: usize) -> Result {
        code::require(address == 0 || self.0.remove(&address).is_some())
    }

    pub fn free_all_in(&mut self, context: Handle) {
        self.0.retain(|_, buffer| buffer.context != context);
    }
}
