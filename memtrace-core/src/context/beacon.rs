//! Lets a thread outside scopes see which scope another thread is in.
//!
//! A framework often does its work on a thread of its own while the caller waits. Where the caller
//! is the only thread inside scopes, its path says what that work is for.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicUsize};

use crossbeam_utils::CachePadded;
use crossbeam_utils::atomic::AtomicCell;

use super::path::Holder;
use crate::base::fork;

/// While more threads than this have been in scopes and are alive, nothing is known.
const SLOTS: usize = 256;

#[derive(Debug)]
struct Slot {
    path: AtomicCell<Option<&'static Holder>>,
    /// 0 while it is free, and otherwise one more than the fork generation of its thread.
    taken_in: AtomicU32,
}

static ALL: [CachePadded<Slot>; SLOTS] =
    [const { CachePadded::new(Slot { path: AtomicCell::new(None), taken_in: AtomicU32::new(0) }) };
        SLOTS];
/// No slot from here on has been taken.
static USED: AtomicUsize = AtomicUsize::new(0);
static THREADS_WITHOUT_ONE: AtomicUsize = AtomicUsize::new(0);

/// Shows one thread's innermost path. It is `None` if there was no slot left.
#[derive(Debug)]
pub(super) struct Beacon(Option<&'static Slot>);

impl Beacon {
    pub(super) fn new() -> Self {
        let generation = fork::generation() + 1;
        let takes = |slot: &CachePadded<Slot>| {
            slot.taken_in.compare_exchange(0, generation, Relaxed, Relaxed).is_ok()
        };
        let index = ALL.iter().position(takes);
        match index {
            Some(index) => USED.fetch_max(index + 1, Relaxed),
            None => THREADS_WITHOUT_ONE.fetch_add(1, Relaxed),
        };
        Self(index.map(|index| &*ALL[index]))
    }

    #[inline(always)]
    pub(super) fn show(&self, path: Option<&'static Holder>) {
        self.0.inspect(|slot| slot.path.store(path));
    }
}

impl Drop for Beacon {
    fn drop(&mut self) {
        self.show(None);
        match self.0 {
            Some(slot) => slot.taken_in.store(0, Relaxed),
            None => _ = THREADS_WITHOUT_ONE.fetch_sub(1, Relaxed),
        }
    }
}

/// The innermost path of the one thread that is inside scopes, if there is just one.
#[inline]
pub(super) fn only_path() -> Option<&'static Holder> {
    let is_alive =
        |slot: &&CachePadded<Slot>| slot.taken_in.load(Relaxed) == fork::generation() + 1;
    let mut paths =
        ALL[..USED.load(Relaxed)].iter().filter(is_alive).filter_map(|slot| slot.path.load());
    paths.next().filter(|_| paths.next().is_none() && THREADS_WITHOUT_ONE.load(Relaxed) == 0)
}
