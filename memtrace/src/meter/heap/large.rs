//! Large blocks, each of which remembers its owner by its address.
//!
//! A header would push a power-of-two block into the next size class, and a hash map would need a
//! lock that a forked child could inherit held. This is a radix tree instead, like a page table. No
//! two live large blocks begin within [`LARGE_BYTES`] of each other, so each has a slot to itself.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};

use super::total;
use crate::base::guard::{self, Activity, Bookkeeping};
use crate::context::ledger::HEAP;
use crate::context::{self, Owner, counters};

/// Blocks of this size and above remember their owner.
pub(super) const LARGE_BYTES: usize = crate::model::held::LARGE_BYTES as usize;

const BITS_A_LEVEL: u32 = 13;
/// Enough for the 49 bits that a 64-bit address has above a large block's size.
const LEVELS: u32 = (u64::BITS - LARGE_BYTES.ilog2()).div_ceil(BITS_A_LEVEL);

/// At the last level a slot is an [`Owner`]; above it, null or another table. A table
/// is never freed: one of the last level serves 256 MiB of addresses, and only its touched pages
/// are resident.
struct Table([AtomicPtr<()>; 1 << BITS_A_LEVEL]);

static ROOT: Table = Table([const { AtomicPtr::new(ptr::null_mut()) }; 1 << BITS_A_LEVEL]);

/// Counts a block that has just been allocated.
#[cold]
#[inline(never)]
pub(super) fn allocated(block: *mut u8, bytes: usize) {
    if is_counted_later(bytes as i64) {
        return;
    }
    total::add(&Bookkeeping::begin(), bytes as i64);
    let owner = context::charge(&HEAP, bytes as u64);
    let holder = owner.holder();
    match remember(block, owner) {
        Ok(()) => holder.add_large_bytes(bytes as i64),
        Err(owner) => context::disown(&HEAP, owner, bytes as u64),
    }
}

/// Counts the free of a block, given the owner that was [taken](take_owner) from it.
#[cold]
#[inline(never)]
pub(super) fn freed(owner: Owner, bytes: usize) {
    if is_counted_later(-(bytes as i64)) {
        return;
    }
    total::add(&Bookkeeping::begin(), -(bytes as i64));
    owner.holder().add_large_bytes(-(bytes as i64));
    context::credit(&HEAP, owner, bytes as u64);
}

/// The ledger's own tables wait among the small blocks, since it may be locked. They have no owner.
fn is_counted_later(bytes: i64) -> bool {
    let is_later = guard::activity() == Activity::Bookkeeping;
    if is_later {
        let _ = counters::moved_by_memtrace(bytes);
    }
    is_later
}

/// Notes a block's owner. Gives it back if there is no room.
pub(super) fn remember(block: *mut u8, owner: Owner) -> Result<(), Owner> {
    let Some(slot) = slot(block, grow) else { return Err(owner) };
    slot.store(owner.into_raw().cast(), Ordering::Release);
    Ok(())
}

/// Takes a block's owner. Call it before the block is freed, when its address may be reused.
pub(super) fn take_owner(block: *mut u8) -> Owner {
    let Some(slot) = slot(block, |_| None) else { return Owner::default() };
    // SAFETY: a last-level slot is null or holds what `remember` put there, and the swap has made
    // this call the only one to see it.
    unsafe { Owner::from_raw(slot.swap(ptr::null_mut(), Ordering::Acquire).cast()) }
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
