//! Blocks that a framework's hook tells of, as part of the heap. Where `malloc` is tracked they have
//! been heard already.

use super::{owned, total};

/// Says that the calling thread has been given a block that Rust's allocator does not know.
pub fn allocated(address: *mut u8, bytes: usize) {
    if total::is_installed() && !total::tracks_malloc() {
        owned::large_allocated(address, bytes);
    }
}

/// Says that it is about to be freed. An unknown address is ignored.
pub fn freed(address: *mut u8) {
    if !total::tracks_malloc()
        && let Some(block) = owned::take(address)
    {
        let bytes = block.bytes() as usize;
        owned::large_freed(Some(block), bytes);
    }
}
