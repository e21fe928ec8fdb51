//! Pool allocations under `books=0`, for timing a subscriber. Threads share nothing here.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering};

use super::pointer::{Out, put};
use crate::books::blocks::ALIGNMENT;
use crate::code::{Code, to_code};
use crate::handle::Handle;

/// Each thread has a region of addresses, and starts it again when it runs out.
const FIRST_REGION: u64 = 1 << 47;
const REGION_BYTES: u64 = 1 << 41;
const REGIONS: u64 = 64;

#[derive(Clone, Copy)]
struct Region {
    start: u64,
    /// The address that was given last.
    latest: u64,
    next: u64,
}

thread_local!(static REGION: Cell<Option<Region>> = const { Cell::new(None) });

fn new_region() -> Region {
    static TAKEN: AtomicU64 = AtomicU64::new(0);
    let start = FIRST_REGION + TAKEN.fetch_add(1, Ordering::Relaxed) % REGIONS * REGION_BYTES;
    Region { start, latest: start, next: start }
}

pub fn allocate(address: Out<u64>, bytes: u64, _stream: Handle) -> Code {
    let Region { start, next, .. } = REGION.get().unwrap_or_else(new_region);
    let span = bytes.clamp(1, REGION_BYTES).next_multiple_of(ALIGNMENT);
    let latest = if next + span <= start + REGION_BYTES { next } else { start };
    REGION.set(Some(Region { start, latest, next: latest + span }));
    to_code(put(address, latest))
}

/// Only the thread's latest address is used again.
pub fn free(address: u64, _stream: Handle) -> Code {
    if let Some(region) = REGION.get().filter(|region| region.latest == address) {
        REGION.set(Some(Region { next: address, ..region }));
    }
    0
}
