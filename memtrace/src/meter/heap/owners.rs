//! The owner of each large block, found by the block's address.
//!
//! A header would push a power-of-two block into the next size class, and a hash map would need a
//! lock that a forked child could inherit held. This is a radix tree instead, like a page table. No
//! two live large blocks begin within [`LARGE_BYTES`] of each other, so each has a slot to itself.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicPtr, Ordering};

use super::LARGE_BYTES;
use super::ledger::Owner;

const BITS_A_LEVEL: u32 = 13;
/// Enough for the 49 bits that a 64-bit address has above a large block's size.
const LEVELS: u32 = (u64::BITS - LARGE_BYTES.ilog2()).div_ceil(BITS_A_LEVEL);

/// At the last level a slot is null or an `Arc<Owner>`; above it, null or another table. A table
/// is never freed: one of the last level serves 256 MiB of addresses, and only its touched pages
/// are resident.
struct Table([AtomicPtr<()>; 1 << BITS_A_LEVEL]);

static ROOT: Table = Table([const { AtomicPtr::new(ptr::null_mut()) }; 1 << BITS_A_LEVEL]);

/// Notes the owner of a block that has just been allocated. Gives it back if there is no room.
pub(super) fn remember(block: *mut u8, owner: Arc<Owner>) -> Result<(), Arc<Owner>> {
    let Some(slot) = slot(block, grow) else { return Err(owner) };
    slot.store(Arc::into_raw(owner).cast_mut().cast(), Ordering::Release);
    Ok(())
}

/// Takes a block's owner. Call it before the block is freed, when its address may be reused.
pub(super) fn take(block: *mut u8) -> Option<Arc<Owner>> {
    let owner = slot(block, |_| None)?.swap(ptr::null_mut(), Ordering::Acquire);
    // SAFETY: a last-level slot that is not null holds what `Arc::into_raw` gave `remember`, and
    // the swap has made this call the only one to see it.
    (!owner.is_null()).then(|| unsafe { Arc::from_raw(owner.cast::<Owner>()) })
}

#[inline]
fn slot(
    block: *mut u8,
    missing: impl Fn(&AtomicPtr<()>) -> Option<*mut ()>,
) -> Option<&'static AtomicPtr<()>> {
    let key = (block.addr() / LARGE_BYTES) as u64;
    let index = |level: u32| (key >> (level * BITS_A_LEVEL)) as usize % (1 << BITS_A_LEVEL);
    let mut table = &ROOT;
    for level in (1..LEVELS).rev() {
        let slot = &table.0[index(level)];
        let next = Some(slot.load(Ordering::Acquire)).filter(|next| !next.is_null());
        let next = next.or_else(|| missing(slot))?;
        // SAFETY: above the last level only `grow` fills a slot, with a table that is zeroed,
        // which is valid, and is never freed once it is in a slot.
        table = unsafe { &*next.cast::<Table>() };
    }
    Some(&table.0[index(0)])
}

/// Puts a table in an empty slot. It comes from the system, so that it is nobody's heap.
#[cold]
fn grow(slot: &AtomicPtr<()>) -> Option<*mut ()> {
    let layout = Layout::new::<Table>();
    // SAFETY: a table's size is not zero.
    let fresh = ptr::NonNull::new(unsafe { System.alloc_zeroed(layout) })?.as_ptr();
    match slot.compare_exchange(ptr::null_mut(), fresh.cast(), Ordering::AcqRel, Ordering::Acquire)
    {
        Ok(_) => Some(fresh.cast()),
        Err(another_threads) => {
            // SAFETY: `fresh` came from `System` with this layout, and nothing else has seen it.
            unsafe { System.dealloc(fresh, layout) };
            Some(another_threads)
        }
    }
}
