//! Decides whether a block gets a call stack, and takes it.

use std::cell::Cell;
use std::sync::OnceLock;

use super::allowance::Allowance;
use super::calls::{Calls, MAX_CALLS};
use super::shortcut::Shortcut;
use super::{interner, unwinder};
use crate::base::guard::Bookkeeping;
use crate::base::warning::warn_once;
use crate::base::{clock, env, fork};
use crate::context::path::Holder;

/// The fork generation that turned stacks on.
static STARTED_IN: OnceLock<u32> = OnceLock::new();
static ALLOWANCE: Allowance = Allowance::new();

thread_local!(static IS_SUSPENDED: Cell<bool> = const { Cell::new(false) });

/// Runs `call`, which allocates while it holds a lock that taking a stack needs. Its blocks get none.
pub fn suspended<T>(call: impl FnOnce() -> T) -> T {
    let before = IS_SUSPENDED.replace(true);
    let result = call();
    IS_SUSPENDED.set(before);
    result
}

/// Turns stacks on if the environment asks for them. The allocator cannot read that itself: it may
/// have been called with the environment locked.
pub fn start() {
    if !env::wants_stacks() || env::is_off() {
        return;
    }
    if unwinder::EXISTS {
        // The clock's first reading opens a file.
        clock::now_ns();
        let _ = STARTED_IN.set(fork::generation());
    } else {
        warn_once!("ignoring MEMTRACE_STACKS=on: call stacks need 64-bit Linux");
    }
}

/// Whether this process or its parent has turned stacks on.
#[inline]
pub fn are_on() -> bool {
    STARTED_IN.get().is_some()
}

/// The holder for a block that this thread is allocating in `path`, if the block gets a stack. Call
/// it only while stacks [are on](are_on).
#[cold]
#[inline(never)]
pub fn traced(
    bookkeeping: &Bookkeeping,
    path: &'static Holder,
    bytes: u64,
) -> Option<&'static Holder> {
    let start_ns = clock::now_ns_in_allocator();
    if !bookkeeping.is_for_the_program() || IS_SUSPENDED.get() || !ALLOWANCE.admits(bytes, start_ns)
    {
        return None;
    }
    let mut calls = Calls::new();
    take(&mut calls);
    let calls = Some(calls.as_slice()).filter(|calls| !calls.is_empty());
    let holder = calls.and_then(|calls| interner::holder_of(path, calls, bytes));
    ALLOWANCE.spend(start_ns, clock::now_ns_in_allocator().saturating_sub(start_ns));
    holder
}

/// Fills `calls` with this function's callers, and says whether the shortcut found them.
#[inline(never)]
fn take(calls: &mut Calls) -> bool {
    let shortcut = Shortcut::here();
    if shortcut.is_some_and(|shortcut| shortcut.walk(calls)) {
        return true;
    }
    calls.clear();
    // The unwinder may take the loader's lock, which a child may have inherited held.
    if STARTED_IN.get().is_none_or(|&generation| generation == fork::generation()) {
        fork::postponed(|| unwind(calls, shortcut));
    }
    false
}

fn unwind(calls: &mut Calls, shortcut: Option<Shortcut>) {
    let (mut callee, mut is_cut_short) = (None, false);
    unwinder::walk(|frame| {
        if callee.is_none() && shortcut.is_some_and(|it| !it.is_called_by(frame)) {
            return true;
        }
        shortcut.inspect(|it| it.learn(callee, frame));
        callee = Some(frame);
        // One frame past the last that fits, to learn that one's size.
        is_cut_short = calls.as_slice().len() == MAX_CALLS;
        calls.push(frame.address);
        !is_cut_short
    });
    if let (Some(outermost), Some(_), false) = (callee, shortcut, is_cut_short) {
        Shortcut::learn_end(outermost);
    }
}

#[cfg(all(test, target_os = "linux", target_arch = "x86_64"))]
mod tests {
    use std::hint::black_box;

    use proptest::prelude::*;

    use super::*;

    /// Has its frame aligned at run time, so that its size depends on its callers'.
    #[repr(align(256))]
    struct Aligned(#[expect(dead_code, reason = "it only takes room")] u8);

    /// Calls `innermost` through frames of the given kinds.
    #[inline(never)]
    fn descend(kinds: &[u8], innermost: &mut dyn FnMut()) {
        #[inline(never)]
        fn holding<T>(make: fn() -> T, kinds: &[u8], innermost: &mut dyn FnMut()) {
            let local = make();
            descend(kinds, innermost);
            black_box(&local);
        }
        match kinds {
            [] => innermost(),
            [0, rest @ ..] => holding(|| 0_u8, rest, innermost),
            [1, rest @ ..] => holding(|| [0_u8; 100], rest, innermost),
            [2, rest @ ..] => holding(|| [0_u8; 5000], rest, innermost),
            [_, rest @ ..] => holding(|| Aligned(0), rest, innermost),
        }
        black_box(());
    }

    /// Checks a stack against the unwinder's alone, and says whether the shortcut found it.
    #[inline(never)]
    fn check() -> bool {
        let (mut calls, mut expected) = (Calls::new(), Vec::new());
        let is_by_shortcut = take(&mut calls);
        unwinder::walk(|frame| {
            expected.push(frame.address);
            true
        });
        // The two leave this function at different addresses.
        let outer = &calls.as_slice()[1..];
        let start = expected.iter().position(|&address| address == outer[0]).unwrap();
        assert_eq!(outer, &expected[start..expected.len().min(start + MAX_CALLS - 1)]);
        is_by_shortcut
    }

    proptest! {
        #![proptest_config(test_support::seeded(256))]

        #[test]
        fn the_shortcut_finds_what_the_unwinder_does(
            kinds in prop::collection::vec(0..4_u8, 0..70),
        ) {
            let mut is_by_shortcut = false;
            for _ in 0..black_box(2) {
                descend(&kinds, &mut || is_by_shortcut = check());
            }
            prop_assert!(is_by_shortcut || kinds.contains(&3));
        }
    }

    #[test]
    fn a_stack_is_interned_once_for_each_path() {
        use crate::context::path::{GRAPHS, OUTSIDE};

        let index = |path, calls| interner::holder_of(path, calls, 0).unwrap().index();
        assert_eq!(index(&OUTSIDE, &[1, 2]), index(&OUTSIDE, &[1, 2]));
        assert_ne!(index(&OUTSIDE, &[1, 2]), index(&OUTSIDE, &[2, 1]));
        assert_ne!(index(&OUTSIDE, &[1, 2]), index(&GRAPHS, &[1, 2]));
    }
}
