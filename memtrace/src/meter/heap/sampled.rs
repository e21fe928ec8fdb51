//! Gives small blocks owners, by a sample of them.
//!
//! Every byte that a thread allocates is picked with the same chance, so the gaps between picks are
//! exponential and no pattern of sizes can hide from them. A picked block stands for the bytes that
//! blocks like it are expected to have, until it is freed on any thread.

use std::cell::Cell;
use std::collections::HashMap;
use std::hash::{BuildHasherDefault, DefaultHasher};

use crossbeam_utils::CachePadded;

use super::marks;
use crate::base::guard::{self, Activity, Bookkeeping};
use crate::base::sync::Lock;
use crate::base::thread::{self, local};
use crate::context::ledger::{Change, HEAP};
use crate::context::path::{Holder, OUTSIDE};
use crate::context::{self, Owner};

/// The mean gap. 4 MiB are then 128 picks, with a standard error of 9%, and 100 MiB have one of
/// 1.8%. The table of picks takes under a hundredth of the bytes that it stands for.
const INTERVAL_BYTES: f64 = 32.0 * 1024.0;
const SHARDS: usize = 64;

struct Pick {
    owner: Owner,
    /// The gaps that followed it. A thread's add up to all that it has allocated, so a call whose
    /// blocks are all freed elsewhere comes to nothing, however many there were.
    covered_bytes: u64,
}

type Picks = HashMap<usize, Pick, BuildHasherDefault<DefaultHasher>>;

static PICKS: [CachePadded<Lock<Picks>>; SHARDS] =
    [const { CachePadded::new(Lock::new(HashMap::with_hasher(BuildHasherDefault::new()))) };
        SHARDS];

thread_local! {
    static UNTIL_PICK: Cell<i64> = const { Cell::new(0) };
    /// `None` until the thread's first block, which only draws the first gap.
    static RANDOM: Cell<Option<u64>> = const { Cell::new(None) };
}

/// Counts a small block of the program's, and says whether to call [`pick`] with it.
#[inline]
#[must_use]
pub(super) fn is_due(bytes: usize) -> bool {
    let left = local(&UNTIL_PICK, Cell::get) - bytes as i64;
    local(&UNTIL_PICK, |cell| cell.set(left));
    left < 0
}

#[cold]
#[inline(never)]
pub(super) fn pick(block: *mut u8, bytes: usize) {
    if RANDOM.get().is_none() && !is_due_after(next_gap()) {
        return;
    }
    let mut covered_bytes = 0;
    loop {
        let gap = next_gap();
        covered_bytes += gap as u64;
        if !is_due_after(gap) {
            break;
        }
    }

    let bookkeeping = Bookkeeping::begin();
    // What is outside scopes is what remains of the total, and needs no sample.
    let Some(owner) = context::owner_here(&bookkeeping) else { return };
    let holder = owner.holder_in_ledger();
    {
        let mut picks = shard_of(block).lock();
        if picks.try_reserve(1).is_err() {
            return;
        }
        picks.insert(block.addr(), Pick { owner, covered_bytes });
    }
    marks::set(block);
    enter(&bookkeeping, holder, weight(bytes));
}

/// Moves the next pick on by `gap`, and says whether it still falls in the latest block.
fn is_due_after(gap: i64) -> bool {
    UNTIL_PICK.set(UNTIL_PICK.get() + gap);
    UNTIL_PICK.get() < 0
}

/// Strikes a block off, if it was picked. Call it before the block is freed.
pub(super) fn forget(block: *mut u8, bytes: usize) {
    // The books free only blocks of their own, and may hold the very lock.
    if guard::activity() == Activity::Bookkeeping {
        return;
    }
    let bookkeeping = Bookkeeping::begin();
    let pick = shard_of(block).lock().remove(&block.addr());
    if let Some(Pick { owner, covered_bytes }) = pick {
        marks::clear(block);
        enter(&bookkeeping, owner.holder_in_ledger(), -weight(bytes));
        context::credit_sample(&bookkeeping, &owner, covered_bytes);
    }
}

fn enter(bookkeeping: &Bookkeeping, holder: &'static Holder, bytes: i64) {
    holder.of_path().heap.add_small_bytes(bytes);
    OUTSIDE.heap.add_small_bytes(-bytes);
    context::enter(bookkeeping, &HEAP, holder, Change::estimated(bytes));
}

/// By the page, so that threads with heaps of their own mostly keep to different shards.
fn shard_of(block: *mut u8) -> &'static Lock<Picks> {
    let page = (block.addr() >> 12) as u64;
    &PICKS[(page.wrapping_mul(GOLDEN_RATIO) >> (u64::BITS - SHARDS.ilog2())) as usize]
}

/// A block's size divided by its chance of being picked.
fn weight(bytes: usize) -> i64 {
    let bytes = bytes as f64;
    (bytes / -(-bytes / INTERVAL_BYTES).exp_m1()).round() as i64
}

const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;

/// From `SplitMix64`, seeded by the thread's slot, so that a run's estimates repeat as far as the run
/// itself does.
fn next_gap() -> i64 {
    let seed = || (thread::slot() as u64) << 32;
    let mut bits = RANDOM.get().unwrap_or_else(seed).wrapping_add(GOLDEN_RATIO);
    RANDOM.set(Some(bits));
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    let uniform = (((bits ^ (bits >> 31)) >> 11) + 1) as f64 / (1_u64 << 53) as f64;
    (-uniform.ln() * INTERVAL_BYTES) as i64
}
