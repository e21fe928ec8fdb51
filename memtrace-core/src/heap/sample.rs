//! Gives small blocks owners, by a sample of them.
//!
//! Every byte that a thread allocates is picked with the same chance, so the gaps between picks are
//! exponential and no pattern of sizes can hide from them. A picked block stands for the bytes that
//! blocks like it are expected to have, until it is freed on any thread.

use std::cell::Cell;

use crate::base::local::local;
use crate::base::thread;

/// The mean gap. 4 MiB are then 128 picks, with a standard error of 9%, and 100 MiB have one of
/// 1.8%. The table of picks takes under a hundredth of the bytes that it stands for.
const INTERVAL_BYTES: f64 = 32.0 * 1024.0;

thread_local! {
    static UNTIL_PICK: Cell<i64> = const { Cell::new(0) };
    /// `None` until the thread's first block, which only draws the first gap.
    static RANDOM: Cell<Option<u64>> = const { Cell::new(None) };
}

/// Counts a small block of the program's, and says whether to call [`pick`] for it.
#[inline]
#[must_use]
pub(super) fn is_due(bytes: usize) -> bool {
    let left = local(&UNTIL_PICK, Cell::get) - bytes as i64;
    local(&UNTIL_PICK, |cell| cell.set(left));
    left < 0
}

/// Draws the next pick, and gives the gaps that it took to get past the latest block. A thread's add
/// up to all that it has allocated, so a call whose blocks are all freed elsewhere comes to nothing,
/// however many there were. `None` if the block is not picked after all.
pub(super) fn pick() -> Option<u64> {
    if RANDOM.get().is_none() && !is_due_after(next_gap()) {
        return None;
    }
    let mut covered_bytes = 0;
    loop {
        let gap = next_gap();
        covered_bytes += gap as u64;
        if !is_due_after(gap) {
            return Some(covered_bytes);
        }
    }
}

/// Moves the next pick on by `gap`, and says whether it still falls in the latest block.
fn is_due_after(gap: i64) -> bool {
    UNTIL_PICK.set(UNTIL_PICK.get() + gap);
    UNTIL_PICK.get() < 0
}

/// A block's size divided by its chance of being picked.
pub(super) fn weight(bytes: usize) -> u64 {
    let bytes = bytes as f64;
    (bytes / -(-bytes / INTERVAL_BYTES).exp_m1()).round() as u64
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
