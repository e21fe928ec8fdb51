//! Takes the news of a failed allocation from the allocator and the listener to whoever records it.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use super::ledger::Ledger;
use crate::base::guard::Unmetered;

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
