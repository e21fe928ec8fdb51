//! The live blocks of all devices, which share one range of addresses.

use std::cell::Cell;
use std::mem::ManuallyDrop;

use memtrace_core::context::blocks::Blocks;

use super::block::{ContextSlot, DeviceBlock, Tag};
use super::heard::Heard;

static TABLE: Blocks = Blocks::new();

thread_local! {
    /// The block of the free that this thread is in. It has no destructor, so that it is there for
    /// the frees that other thread-locals' destructors make.
    static LEAVING: Cell<ManuallyDrop<Option<DeviceBlock>>> = const { Cell::new(ManuallyDrop::new(None)) };
}

#[inline]
pub(super) fn insert(address: u64, block: DeviceBlock) {
    match TABLE.insert(address, block.0) {
        Ok(None) => {}
        // The address could only be given out again because that block had gone.
        Ok(Some(stale)) => DeviceBlock(stale).end(),
        Err(block) => DeviceBlock(block).abandon(),
    }
}

/// At the entry of a free.
#[inline]
pub(super) fn begin_free(address: u64) {
    LEAVING.set(ManuallyDrop::new(TABLE.remove(address).map(|block| DeviceBlock(block).leave())));
}

/// At its exit.
#[inline]
pub(super) fn finish_free(address: u64, succeeded: bool) {
    match ManuallyDrop::into_inner(LEAVING.take()) {
        Some(block) if succeeded => block.be_gone(),
        Some(block) => insert(address, block.come_back()),
        None if succeeded && address != 0 => Heard::doubt_all_remainders(),
        None => {}
    }
}

/// Ends the blocks that go with a context, for which no free is heard.
pub(super) fn end_with(context: ContextSlot) {
    TABLE.remove_all(|block| Tag::of(block).context == context, |block| DeviceBlock(block).end());
}

/// The sum of the live blocks that the listener has heard a device's pools give out. It looks at
/// every block.
pub fn pool_bytes(ordinal: usize) -> u64 {
    TABLE.sum(|block| Tag::of(block).is_pooled_on(ordinal))
}
