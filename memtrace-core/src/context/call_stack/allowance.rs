//! Keeps the time spent on call stacks to a share of the time that passes.
//!
//! Each stack runs up a debt, which time pays off. A larger block may go further into debt, so when
//! time is short it is spent on the largest.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// A fortieth of the time, which leaves room for the ledger's share of the work within 3%.
const PASSED_NS_A_SPENT_NS: u64 = 40;
/// What any block may spend ahead. Most of a program's stacks are new, and slow, at its start.
const CREDIT_NS: u64 = 10_000_000;
/// What a block may spend ahead besides, for each doubling of its size.
const CREDIT_NS_A_DOUBLING: u64 = 1_000_000;
/// No stack takes this long, so the rest was time in which the thread did not run.
const MAX_SPENT_NS: u64 = 200_000;

/// One for all threads.
pub(super) struct Allowance {
    paid_off_at_ns: AtomicU64,
}

impl Allowance {
    pub(super) const fn new() -> Self {
        Self { paid_off_at_ns: AtomicU64::new(0) }
    }

    pub(super) fn admits(&self, bytes: u64, now_ns: u64) -> bool {
        let debt_ns = self.paid_off_at_ns.load(Relaxed).saturating_sub(now_ns);
        let doublings = u64::from((bytes >> 15).max(1).ilog2());
        debt_ns <= (CREDIT_NS + doublings * CREDIT_NS_A_DOUBLING) * PASSED_NS_A_SPENT_NS
    }

    pub(super) fn spend(&self, start_ns: u64, spent_ns: u64) {
        let debt_ns = spent_ns.min(MAX_SPENT_NS) * PASSED_NS_A_SPENT_NS;
        self.paid_off_at_ns.update(Relaxed, Relaxed, |at_ns| at_ns.max(start_ns) + debt_ns);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_blocks_gets_its_share_of_time_and_starves_no_larger_block() {
        const STACK_NS: u64 = 5000;
        const RUN_NS: u64 = 10_000_000_000;
        let (allowance, mut spent_ns) = (Allowance::new(), 0);
        for (index, now_ns) in (0..RUN_NS).step_by(10_000).enumerate() {
            let is_large = index % 100 == 0;
            let is_admitted = allowance.admits(if is_large { 1 << 20 } else { 1 << 16 }, now_ns);
            assert!(is_admitted || !is_large);
            if is_admitted {
                allowance.spend(now_ns, STACK_NS);
                spent_ns += STACK_NS;
            }
        }
        assert!((RUN_NS / 50..RUN_NS * 3 / 100).contains(&spent_ns), "{spent_ns}");
    }
}
