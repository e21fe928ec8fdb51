//! Takes the news of a failed allocation from the allocator and the listener to whoever records it.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use super::ledger::Ledger;
use crate::base::guard::Unmetered;
use crate::base::sync::Lock;

/// Runs on the thread that the news is about, perhaps inside the allocator or a driver call.
#[derive(Clone, Copy, Debug)]
pub struct Observer {
    /// A request for this many bytes failed.
    pub refused: fn(&Unmetered, &'static Ledger, u64),
    /// The thread has gone on to open a call, or to get a block on this ledger.
    pub went_on: fn(&Unmetered, Option<&'static Ledger>),
}

static OBSERVER: OnceLock<Observer> = OnceLock::new();
static IS_IN_DOUBT: AtomicBool = AtomicBool::new(false);

/// The first observer stays.
pub fn observe(observer: Observer) {
    let _ = OBSERVER.set(observer);
}

/// Says whether the observer is waiting to hear that a thread went on.
pub fn set_in_doubt(is_in_doubt: bool) {
    IS_IN_DOUBT.store(is_in_doubt, Ordering::Relaxed);
}

/// Reports that an allocation failed, unless it was memtrace's own.
#[cold]
pub fn report(ledger: &'static Ledger, bytes: u64) {
    if let (Some(observer), Some(unmetered)) = (OBSERVER.get(), Unmetered::begin()) {
        (observer.refused)(&unmetered, ledger, bytes);
    }
}

/// Notes that a device allocation succeeded.
#[inline]
pub fn note_success(ledger: &'static Ledger) {
    if IS_IN_DOUBT.load(Ordering::Relaxed)
        && let Some(unmetered) = Unmetered::begin()
    {
        went_on(&unmetered, Some(ledger));
    }
}

/// Notes that a call is opening.
#[inline]
pub fn note_new_call(unmetered: &Unmetered) {
    if IS_IN_DOUBT.load(Ordering::Relaxed) {
        went_on(unmetered, None);
    }
}

#[cold]
fn went_on(unmetered: &Unmetered, ledger: Option<&'static Ledger>) {
    OBSERVER.get().inspect(|observer| (observer.went_on)(unmetered, ledger));
}

/// The open calls in which an allocation was refused. One whose parent has ended first leaves that
/// here for good, so the oldest give way.
static REFUSED_CALLS: Lock<Vec<u64>> = Lock::new(Vec::new());
const MAX_REFUSED_CALLS: usize = 1024;
/// A bit for each of those, which spares most calls the lock.
static REFUSED_BITS: AtomicU64 = AtomicU64::new(0);

fn with_refused_calls<T>(work: impl FnOnce(&mut Vec<u64>) -> T) -> T {
    let mut calls = REFUSED_CALLS.lock();
    let result = work(&mut calls);
    REFUSED_BITS.store(calls.iter().fold(0, |bits, id| bits | 1 << (id % 64)), Ordering::Relaxed);
    result
}

/// Notes that an allocation was refused in the open call with this id.
pub fn mark_call(id: u64) {
    with_refused_calls(|calls| {
        if calls.len() == MAX_REFUSED_CALLS {
            calls.remove(0);
        }
        if !calls.contains(&id) && calls.try_reserve(1).is_ok() {
            calls.push(id);
        }
    });
}

/// Whether a call that is closing was [marked](mark_call). If so, its parent now is.
#[inline]
pub fn take_mark(id: u64, parent: Option<u64>) -> bool {
    #[cold]
    fn take(id: u64, parent: Option<u64>) -> bool {
        let taken = with_refused_calls(|calls| calls.extract_if(.., |it| *it == id).count() > 0);
        parent.filter(|_| taken).into_iter().for_each(mark_call);
        taken
    }
    REFUSED_BITS.load(Ordering::Relaxed) >> (id % 64) & 1 == 1 && take(id, parent)
}
