//! The live blocks, by address.

use std::cell::Cell;
use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};
use std::mem::ManuallyDrop;

use crossbeam_utils::CachePadded;

use super::block::{Block, ContextSlot};
use super::heard::Heard;
use crate::base::guard::Unmetered;
use crate::base::sync::Lock;

/// Enough that two threads seldom meet in one, and that none is large when it doubles.
const SHARDS: usize = 256;

/// A map whose keys the driver chose, so that it needs no defence against chosen collisions.
pub(super) type ByNumber<T> = HashMap<u64, T, BuildHasherDefault<NumberHasher>>;

pub(super) const fn by_number<T>() -> ByNumber<T> {
    HashMap::with_hasher(BuildHasherDefault::new())
}

static TABLE: [CachePadded<Lock<ByNumber<Block>>>; SHARDS] =
    [const { CachePadded::new(Lock::new(by_number())) }; SHARDS];

thread_local! {
    /// The block of the free that this thread is in. It has no destructor, so that it is there for
    /// the frees that other thread-locals' destructors make.
    static LEAVING: Cell<ManuallyDrop<Option<Block>>> = const { Cell::new(ManuallyDrop::new(None)) };
}

#[derive(Default)]
pub(super) struct NumberHasher(u64);

impl Hasher for NumberHasher {
    fn write(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            self.write_u64(byte.into());
        }
    }

    #[inline]
    fn write_u64(&mut self, number: u64) {
        self.0 = mixed(self.0 ^ number);
    }

    #[inline]
    fn finish(&self) -> u64 {
        self.0
    }
}

/// Spreads every bit over the word. Addresses are aligned, and often evenly spaced.
#[inline]
pub(super) fn mixed(number: u64) -> u64 {
    let product = u128::from(number) * 0x9E37_79B9_7F4A_7C15;
    (product as u64 ^ (product >> 64) as u64).wrapping_mul(0xD6E8_FEB8_6659_FD93).rotate_left(26)
}

#[inline]
fn shard(address: u64) -> &'static Lock<ByNumber<Block>> {
    // Bits that a map uses neither for the bucket nor for its tag.
    &TABLE[(mixed(address) >> 40) as usize % SHARDS]
}

#[inline]
pub(super) fn insert(address: u64, block: Block) {
    let inserted = {
        let _unmetered = Unmetered::begin();
        let mut blocks = shard(address).lock();
        match blocks.try_reserve(1) {
            Ok(()) => Ok(blocks.insert(address, block)),
            Err(_) => Err(block),
        }
    };
    match inserted {
        Ok(None) => {}
        // The address could only be given out again because that block had gone.
        Ok(Some(stale)) => stale.end(),
        Err(block) => block.abandon(),
    }
}

/// At the entry of a free.
#[inline]
pub(super) fn begin_free(address: u64) {
    let block = shard(address).lock().remove(&address);
    block.as_ref().map(Block::leave);
    LEAVING.set(ManuallyDrop::new(block));
}

/// At its exit.
#[inline]
pub(super) fn finish_free(address: u64, succeeded: bool) {
    match ManuallyDrop::into_inner(LEAVING.take()) {
        Some(block) if succeeded => block.be_gone(),
        Some(block) => {
            block.come_back();
            insert(address, block);
        }
        None if succeeded && address != 0 => Heard::doubt_all_remainders(),
        None => {}
    }
}

/// Strikes off the blocks that go with a context, for which no free is heard.
pub(super) fn end_with(context: ContextSlot) {
    for shard in &TABLE {
        let mut blocks = shard.lock();
        blocks.extract_if(|_, block| block.context() == context).for_each(|(_, block)| block.end());
    }
}

/// The sum of the live blocks that the listener has heard a device's pools give out. It looks at
/// every block.
pub fn pool_bytes(ordinal: usize) -> u64 {
    let counts = |block: &&Block| block.is_pooled() && block.ordinal() == ordinal;
    let sum = |blocks: &ByNumber<Block>| blocks.values().filter(counts).map(Block::bytes).sum();
    TABLE.iter().map(|shard| -> u64 { sum(&shard.lock()) }).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_million_evenly_spaced_blocks_fit_in_64_mib() {
        for spacing in [256, 512, 4096, 2 << 20] {
            let mut counts = [0_usize; SHARDS];
            for index in 0..1_000_000 {
                let shard = shard(0x7f00_0000_0000 + index * spacing);
                let offset = std::ptr::from_ref(shard).addr() - TABLE.as_ptr().addr();
                counts[offset / size_of_val(&TABLE[0])] += 1;
            }
            let buckets = |&count| ByNumber::<u8>::with_capacity_and_hasher(count, <_>::default());
            let capacity: usize = counts.iter().map(|count| buckets(count).capacity()).sum();
            // A map fills seven buckets in eight, and each has a byte of its own.
            let bytes = capacity / 7 * 8 * (size_of::<(u64, Block)>() + 1);
            assert!(bytes < 56 << 20, "{bytes} bytes at a spacing of {spacing}");
        }
    }
}
