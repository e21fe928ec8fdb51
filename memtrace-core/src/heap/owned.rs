//! The heap's blocks that have an owner: all large ones, and the small ones that a sample picks.

use super::{marks, sample, total};
use crate::base::guard::{self, Activity, Bookkeeping};
use crate::base::own_memory;
use crate::context::blocks::{Block, Blocks};
use crate::context::ledger::HEAP;
use crate::context::path::OUTSIDE;
use crate::context::witness;

static BLOCKS: Blocks = Blocks::new();

/// A pick's tag has the bytes that it covers in these units, up to 4 MiB.
const COVERED_UNIT: u64 = 16;

/// Counts a large block that has just been allocated.
#[cold]
#[inline(never)]
pub(super) fn large_allocated(address: *mut u8, bytes: usize) {
    if guard::is_in_memtrace() {
        return own_memory::add(bytes as i64);
    }
    total::add(&Bookkeeping::begin(), bytes as i64);
    let (block, holder) = Block::allocated(&HEAP, bytes as u64, 0).with_holder();
    match BLOCKS.insert(address.addr() as u64, block) {
        Ok(_) => holder.add_large_bytes(bytes as i64),
        Err(block) => block.disown(&HEAP),
    }
}

/// Counts the free of a large block, given what was [taken](take) for it.
#[cold]
#[inline(never)]
pub(super) fn large_freed(block: Option<Block>, bytes: usize) {
    let bytes = bytes as i64;
    match block.map(Block::with_holder) {
        Some((block, holder)) => {
            total::add(&Bookkeeping::begin(), -bytes);
            holder.add_large_bytes(-bytes);
            block.freed(&HEAP);
        }
        None if guard::is_in_memtrace() => own_memory::add(-bytes),
        None => {
            let bookkeeping = Bookkeeping::begin();
            total::add(&bookkeeping, -bytes);
            HEAP.enter_ageless(&bookkeeping, &OUTSIDE, -bytes, || witness(&bookkeeping));
        }
    }
}

/// Gives a small block an owner, if the sample picks it.
#[cold]
#[inline(never)]
pub(super) fn pick(address: *mut u8, bytes: usize) {
    let Some(covered_bytes) = sample::pick() else { return };
    let tag = (covered_bytes + COVERED_UNIT / 2) / COVERED_UNIT;
    let block =
        Block::picked(&HEAP, sample::weight(bytes), tag.min((1 << Block::TAG_BITS) - 1) as u32);
    match BLOCKS.insert(address.addr() as u64, block) {
        Ok(_) => marks::set(address),
        Err(block) => block.pick_freed(&HEAP, 0),
    }
}

/// Ends a small block's pick, if it has one. Call it before the block is freed.
pub(super) fn unpick(address: *mut u8) {
    if let Some(block) = take(address) {
        marks::clear(address);
        let covered_bytes = u64::from(block.tag()) * COVERED_UNIT;
        block.pick_freed(&HEAP, covered_bytes);
    }
}

/// Takes a block out of the table, before its address can be reused.
pub(super) fn take(address: *mut u8) -> Option<Block> {
    // The books free only blocks of their own, and may hold the very lock.
    (guard::activity() != Activity::Bookkeeping).then(|| BLOCKS.remove(address.addr() as u64))?
}

/// Undoes [`take`], for a block that could not be resized. The table still has room for it.
pub(super) fn put_back(address: *mut u8, block: Block) {
    if let Err(block) = BLOCKS.insert(address.addr() as u64, block) {
        block.disown(&HEAP);
    }
}
