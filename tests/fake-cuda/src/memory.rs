//! Pools, allocations and what they take from a card.

use std::collections::BTreeMap;

use crate::code::{self, Result};
use crate::driver::{Driver, Handle};
use crate::settings::{MAX_DEVICES, Quirk};

/// What a context takes from its card.
const CONTEXT_BYTES: u64 = 300 << 20;
/// A pool reserves whole chunks of this size.
const CHUNK_BYTES: u64 = 32 << 20;
/// A pool's handle is this plus its index. Device N's default pool has index N.
const FIRST_POOL: Handle = 0xb000;

/// A counter and its high mark.
#[derive(Clone, Copy, Default)]
pub struct Gauge {
    pub current: u64,
    pub high: u64,
}

impl Gauge {
    fn set(&mut self, bytes: u64) {
        self.current = bytes;
        self.high = self.high.max(bytes);
    }

    pub fn reset(&mut self) {
        self.high = self.current;
    }
}

#[derive(Default)]
pub struct Pool {
    pub device: usize,
    pub used: Gauge,
    pub reserved: Gauge,
    pub release_threshold: u64,
    /// What [`Quirk::UsedLags`] shows in place of `used`.
    pub stale_used: Option<Gauge>,
}

impl Pool {
    /// Hands back what is neither in use nor within `keep` bytes.
    pub fn trim(&mut self, keep: u64) {
        let needed = self.used.current.max(keep.min(self.reserved.current));
        self.reserved.set(needed.next_multiple_of(CHUNK_BYTES));
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Owner {
    Pool(Handle),
    /// A plain allocation, which goes when its context does.
    Context(Handle),
    /// An allocation made in a capture, which takes nothing until the graph is launched.
    Graph,
}

struct Block {
    owner: Owner,
    device: usize,
    bytes: u64,
    /// The block's start, as far as anything but zeros was written: a test can hold gigabytes.
    written: Vec<u8>,
}

pub struct Memory {
    pools: Vec<Pool>,
    pub current_pools: [Handle; MAX_DEVICES],
    blocks: BTreeMap<u64, Block>,
    next_address: u64,
}

impl Memory {
    pub fn new() -> Self {
        Self {
            pools: (0..MAX_DEVICES).map(|device| Pool { device, ..Pool::default() }).collect(),
            current_pools: std::array::from_fn(Self::default_pool),
            blocks: BTreeMap::new(),
            next_address: 1 << 40,
        }
    }

    pub fn default_pool(device: usize) -> Handle {
        FIRST_POOL + device
    }

    pub fn create_pool(&mut self, device: usize) -> Handle {
        self.pools.push(Pool { device, ..Pool::default() });
        FIRST_POOL + self.pools.len() - 1
    }

    pub fn pool(&mut self, handle: Handle) -> Result<&mut Pool> {
        self.pools.get_mut(handle.wrapping_sub(FIRST_POOL)).ok_or(code::INVALID_VALUE)
    }

    pub fn current_pool(&mut self, device: usize) -> &mut Pool {
        &mut self.pools[self.current_pools[device] - FIRST_POOL]
    }

    pub fn free(&mut self, address: u64) -> Result {
        let block = self.blocks.remove(&address).ok_or(code::INVALID_VALUE)?;
        if let Owner::Pool(pool) = block.owner {
            let used = &mut self.pool(pool)?.used;
            used.set(used.current.saturating_sub(block.bytes));
        }
        Ok(())
    }

    pub fn free_all_in(&mut self, context: Handle) {
        self.blocks.retain(|_, block| block.owner != Owner::Context(context));
    }

    /// The bytes at `address`.
    pub fn contents(&mut self, address: u64, length: usize) -> Result<&mut [u8]> {
        let (written, start) = self.locate(address, length)?;
        written.resize(written.len().max(start + length), 0);
        Ok(&mut written[start..start + length])
    }

    pub fn fill(&mut self, address: u64, length: usize, value: u8) -> Result {
        if value == 0 {
            let (written, start) = self.locate(address, length)?;
            written.iter_mut().skip(start).take(length).for_each(|byte| *byte = 0);
        } else {
            self.contents(address, length)?.fill(value);
        }
        Ok(())
    }

    /// What was written to the block that holds this range, and the range's offset in it.
    fn locate(&mut self, address: u64, length: usize) -> Result<(&mut Vec<u8>, usize)> {
        match self.blocks.range_mut(..=address).next_back() {
            Some((base, block)) if address - base + length as u64 <= block.bytes => {
                Ok((&mut block.written, (address - base) as usize))
            }
            _ => Err(code::INVALID_VALUE),
        }
    }
}

impl Driver {
    /// What nobody holds: not the other tenant, a context, a pool or a plain allocation.
    pub fn free_on_card(&self, device: usize) -> u64 {
        let card = self.settings.cards[device];
        let alive = self.contexts.iter().filter(|it| it.device == device && it.references > 0);
        let pools = self.memory.pools.iter().filter(|pool| pool.device == device);
        let plain = self.memory.blocks.values().filter(|block| {
            block.device == device
                && matches!(block.owner, Owner::Context(_))
                && !self.settings.has(Quirk::CardMissesAllocations)
        });
        let held = alive.count() as u64 * CONTEXT_BYTES
            + pools.map(|pool| pool.reserved.current).sum::<u64>()
            + plain.map(|block| block.bytes).sum::<u64>();
        card.total.saturating_sub(card.tenant).saturating_sub(held)
    }

    /// Counts the bytes at once, however much work the stream has queued.
    pub fn allocate(&mut self, owner: Owner, device: usize, bytes: u64) -> Result<u64> {
        let free = self.free_on_card(device);
        if bytes > self.settings.cards[device].total {
            return Err(code::OUT_OF_MEMORY);
        }
        match owner {
            Owner::Pool(pool) => {
                let pool = self.memory.pool(pool)?;
                let used = pool.used.current + bytes;
                let reserved = used.next_multiple_of(CHUNK_BYTES).max(pool.reserved.current);
                if reserved - pool.reserved.current > free {
                    return Err(code::OUT_OF_MEMORY);
                }
                pool.used.set(used);
                pool.reserved.set(reserved);
            }
            Owner::Context(_) if bytes > free => return Err(code::OUT_OF_MEMORY),
            Owner::Context(_) | Owner::Graph => {}
        }
        let address = self.memory.next_address;
        self.memory.next_address += (bytes + 1).next_multiple_of(512);
        self.memory.blocks.insert(address, Block { owner, device, bytes, written: Vec::new() });
        Ok(address)
    }

    /// What any sync does to a device's pools.
    pub fn settle_pools(&mut self, device: usize) {
        for pool in self.memory.pools.iter_mut().filter(|pool| pool.device == device) {
            pool.stale_used = None;
            if !self.settings.has(Quirk::SyncKeepsReserve) {
                pool.trim(pool.release_threshold);
            }
        }
    }
}
