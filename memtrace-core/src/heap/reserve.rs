//! Memory set aside for memtrace's own use once the allocator has none to give.
//!
//! It lets a scope close, and a failed allocation be recorded, in a program that has used the last
//! byte. The program's own allocations are never served from it. Until then it is not resident.

#![allow(unsafe_code)]

use std::alloc::Layout;
use std::cell::UnsafeCell;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::marks;

/// Each class of slots has a region of this size.
const REGION_BYTES: usize = 256 << 10;
const SLOT_BYTES: [usize; 5] = [128, 1 << 10, 8 << 10, 64 << 10, REGION_BYTES];
const MAX_SLOTS: usize = REGION_BYTES / SLOT_BYTES[0];

#[repr(align(128))]
struct Regions(UnsafeCell<[u8; SLOT_BYTES.len() * REGION_BYTES]>);

// SAFETY: a slot's bytes are touched only by whoever has set its flag in `TAKEN`.
unsafe impl Sync for Regions {}

static REGIONS: Regions = Regions(UnsafeCell::new([0; SLOT_BYTES.len() * REGION_BYTES]));
static TAKEN: [[AtomicBool; MAX_SLOTS]; SLOT_BYTES.len()] =
    [const { [const { AtomicBool::new(false) }; MAX_SLOTS] }; SLOT_BYTES.len()];

/// A zeroed block, or null.
pub(super) fn take(layout: Layout) -> *mut u8 {
    let fits = |&class: &usize| {
        layout.size() <= SLOT_BYTES[class] && layout.align() <= align_of::<Regions>()
    };
    let offset = (0..SLOT_BYTES.len()).filter(fits).find_map(|class| {
        let slots = &TAKEN[class][..REGION_BYTES / SLOT_BYTES[class]];
        let slot = slots.iter().position(|it| !it.load(Relaxed) && !it.swap(true, Acquire))?;
        Some(class * REGION_BYTES + slot * SLOT_BYTES[class])
    });
    let Some(offset) = offset else { return std::ptr::null_mut() };
    let block = REGIONS.0.get().cast::<u8>().wrapping_add(offset);
    // SAFETY: the slot lies within the regions, has room for the layout, and is now ours alone.
    unsafe { block.write_bytes(0, layout.size()) };
    marks::set(block);
    block
}

pub(super) fn contains(block: *mut u8) -> bool {
    offset_of(block) < size_of::<Regions>()
}

/// Frees a block that the reserve [`contains`].
pub(super) fn give_back(block: *mut u8) {
    let (class, within) = (offset_of(block) / REGION_BYTES, offset_of(block) % REGION_BYTES);
    marks::clear(block);
    TAKEN[class][within / SLOT_BYTES[class]].store(false, Release);
}

/// How many bytes can be read of a block that the reserve [`contains`].
#[cfg(all(target_os = "linux", target_env = "gnu", not(target_feature = "crt-static")))]
pub(super) fn slot_bytes(block: *mut u8) -> usize {
    SLOT_BYTES[offset_of(block) / REGION_BYTES]
}

fn offset_of(block: *mut u8) -> usize {
    block.addr().wrapping_sub(REGIONS.0.get().addr())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slots_never_overlap_run_out_cleanly_and_come_back_zeroed() {
        let layout = Layout::from_size_align(5000, 64).unwrap();
        let mut blocks: Vec<_> =
            std::iter::repeat_with(|| take(layout)).take_while(|block| !block.is_null()).collect();
        assert_eq!(blocks.len(), 32 + 4 + 1);
        blocks.sort_unstable();
        assert!(blocks.windows(2).all(|pair| pair[1].addr() - pair[0].addr() >= layout.size()));
        assert!(blocks.iter().all(|&block| contains(block) && block.addr() % 64 == 0));

        // SAFETY: the block is ours, and 5,000 bytes long.
        unsafe { blocks[0].add(4999).write(7) };
        give_back(blocks[0]);
        assert_eq!(take(layout), blocks[0]);
        // SAFETY: as above.
        assert_eq!(unsafe { blocks[0].add(4999).read() }, 0);
    }
}
