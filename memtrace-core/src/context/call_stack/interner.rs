//! One holder for each path and call stack, in a table that only grows and needs no lock.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicPtr, AtomicUsize};
use std::{ptr, slice};

use memtrace_format::history::LARGE_BYTES;

use crate::context::path::Holder;

/// They are never freed. At their deepest, this many take 20 MiB.
const MAX_STACKS: usize = 16_384;
/// A program's start has a great many stacks of small blocks, which must not leave none for a model.
const MAX_STACKS_OF_SMALL_BLOCKS: usize = MAX_STACKS / 2;
/// At least half stay empty, so every search soon ends.
const SLOTS: usize = 2 * MAX_STACKS;

static TABLE: [AtomicPtr<Holder>; SLOTS] = [const { AtomicPtr::new(ptr::null_mut()) }; SLOTS];
static COUNT: AtomicUsize = AtomicUsize::new(0);

/// The holder of a block that `calls` allocate in `path`. `None` if there is no room for a new one.
pub(super) fn holder_of(
    path: &'static Holder,
    calls: &[usize],
    bytes: u64,
) -> Option<&'static Holder> {
    let hash = calls.iter().fold(path.index() as u64, |hash, &address| {
        (hash.rotate_left(26) ^ address as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    });
    let first = (hash >> (u64::BITS - SLOTS.ilog2())) as usize;
    let mut fresh = None;
    for slot in TABLE[first..].iter().chain(&TABLE[..first]) {
        let mut known = slot.load(Acquire);
        if known.is_null() {
            fresh = Some(fresh.or_else(|| make(path, calls, bytes))?);
            let made = ptr::from_ref::<Holder>(fresh?).cast_mut();
            known = slot.compare_exchange(known, made, AcqRel, Acquire).err().unwrap_or(made);
        }
        // SAFETY: a slot that is not null holds what `make` gave, which is never freed.
        let known = unsafe { &*known };
        if ptr::eq(known.of_path(), path) && known.calls() == Some(calls) {
            return Some(known);
        }
    }
    None
}

/// Its memory comes from the system, so that it is nobody's heap.
#[cold]
fn make(path: &'static Holder, calls: &[usize], bytes: u64) -> Option<&'static Holder> {
    let most = if bytes < LARGE_BYTES { MAX_STACKS_OF_SMALL_BLOCKS } else { MAX_STACKS };
    COUNT.try_update(Relaxed, Relaxed, |count| (count < most).then_some(count + 1)).ok()?;
    let (layout, offset) = Layout::new::<Holder>().extend(Layout::for_value(calls)).ok()?;
    // SAFETY: the layout is not empty. The block has room and alignment for a holder, and at
    // `offset` for the calls. Both are written before they are read, and never again.
    unsafe {
        let block = ptr::NonNull::new(System.alloc(layout))?;
        let copy = block.add(offset).cast::<usize>().as_ptr();
        copy.copy_from_nonoverlapping(calls.as_ptr(), calls.len());
        let holder = block.cast::<Holder>();
        holder.write(path.with_calls(slice::from_raw_parts(copy, calls.len())));
        Some(holder.as_ref())
    }
}
