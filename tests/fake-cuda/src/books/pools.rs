//! Memory pools.

use crate::code::{self, Result};
use crate::handle::Handle;
use crate::settings::MAX_DEVICES;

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
    pub fn set(&mut self, bytes: u64) {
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
    /// A destroyed pool keeps only what its blocks still need.
    destroyed: bool,
    /// What the quirk `used-lags` shows in place of `used`.
    pub stale_used: Option<Gauge>,
}

impl Pool {
    /// Counts `bytes` more as used, if the chunks that they need fit in `free_on_card`.
    pub fn take(&mut self, bytes: u64, free_on_card: u64) -> Result {
        let used = self.used.current.saturating_add(bytes);
        let needed = used.checked_next_multiple_of(CHUNK_BYTES).ok_or(code::OUT_OF_MEMORY)?;
        let reserved = needed.max(self.reserved.current);
        if reserved - self.reserved.current > free_on_card {
            return Err(code::OUT_OF_MEMORY);
        }
        self.used.set(used);
        self.reserved.set(reserved);
        Ok(())
    }

    fn give_back(&mut self, bytes: u64) {
        self.used.set(self.used.current.saturating_sub(bytes));
        if self.destroyed {
            self.trim(0);
        }
    }

    /// Hands the card what is neither in use nor within `keep` bytes.
    pub fn trim(&mut self, keep: u64) {
        let needed = self.used.current.max(keep.min(self.reserved.current));
        self.reserved.set(needed.next_multiple_of(CHUNK_BYTES));
    }
}

pub struct Pools {
    all: Vec<Pool>,
    /// By device.
    pub current: [Handle; MAX_DEVICES],
}

impl Pools {
    pub fn new() -> Self {
        Self {
            all: (0..MAX_DEVICES).map(|device| Pool { device, ..Pool::default() }).collect(),
            current: std::array::from_fn(Self::default_of),
        }
    }

    pub fn default_of(device: usize) -> Handle {
        FIRST_POOL + device
    }

    pub fn create(&mut self, device: usize) -> Handle {
        self.all.push(Pool { device, ..Pool::default() });
        FIRST_POOL + self.all.len() - 1
    }

    pub fn get(&mut self, handle: Handle) -> Result<&mut Pool> {
        let pool = self.all.get_mut(handle.wrapping_sub(FIRST_POOL));
        pool.filter(|pool| !pool.destroyed).ok_or(code::INVALID_VALUE)
    }

    /// Counts the free of one of a pool's blocks, which may have outlived the pool.
    pub fn give_back(&mut self, handle: Handle, bytes: u64) {
        self.all[handle - FIRST_POOL].give_back(bytes);
    }

    /// Destroys a pool other than a default one, which takes its place if it was current.
    pub fn destroy(&mut self, handle: Handle) -> Result {
        let pool = self.get(handle)?;
        let device = pool.device;
        code::require(handle != Self::default_of(device))?;
        pool.destroyed = true;
        pool.trim(0);
        if self.current[device] == handle {
            self.current[device] = Self::default_of(device);
        }
        Ok(())
    }

    pub fn current_of(&mut self, device: usize) -> &mut Pool {
        &mut self.all[self.current[device] - FIRST_POOL]
    }

    pub fn all_on(&mut self, device: usize) -> impl Iterator<Item = &mut Pool> {
        self.all.iter_mut().filter(move |pool| pool.device == device)
    }

    pub fn reserved_on(&self, device: usize) -> u64 {
        self.all.iter().filter(|pool| pool.device == device).map(|it| it.reserved.current).sum()
    }
}
