//! Tells memtrace's work on a thread from the program's.
//!
//! That keeps memtrace out of the figures, and stops a scope in a subscriber, a probe or an
//! allocator from recursing.

use std::cell::Cell;
use std::marker::PhantomData;

use super::local::local;

/// Whose code a thread is running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Activity {
    Program,
    /// See [`Switched::to_subscriber`].
    Subscriber,
    /// See [`Unmetered`].
    Memtrace,
    /// See [`Bookkeeping`].
    Bookkeeping,
}

thread_local! {
    // Constant and without a destructor, so that it is there for a thread's first and last block.
    static ACTIVITY: Cell<Activity> = const { Cell::new(Activity::Program) };
}

thread_local!(static IS_FORWARDING: Cell<bool> = const { Cell::new(false) });

/// Runs `call`, whose calls of `malloc` are passed on uncounted: its caller does the counting.
#[inline(always)]
#[expect(clippy::inline_always, reason = "it is part of every allocation")]
#[expect(unsafe_code, reason = "a volatile write")]
pub(crate) fn forwarding<T>(call: impl FnOnce() -> T) -> T {
    // Volatile, because the optimiser takes it that `malloc` reads none of the program's memory.
    // SAFETY: the pointer is that of this thread's own cell, to which no reference is held.
    let set = |value| local(&IS_FORWARDING, |cell| unsafe { cell.as_ptr().write_volatile(value) });
    let before = is_forwarding();
    set(true);
    let result = call();
    set(before);
    result
}

#[inline]
pub(crate) fn is_forwarding() -> bool {
    local(&IS_FORWARDING, Cell::get)
}

#[inline]
pub(crate) fn activity() -> Activity {
    local(&ACTIVITY, Cell::get)
}

/// Whether the blocks that the thread allocates now are memtrace's own.
#[inline]
pub fn is_in_memtrace() -> bool {
    matches!(activity(), Activity::Memtrace | Activity::Bookkeeping)
}

/// Proof that the thread is running memtrace. Meanwhile its blocks are memtrace's own, and scopes do
/// not open.
#[derive(Debug)]
pub struct Unmetered(PhantomData<*const ()>);

impl Unmetered {
    /// `None` if the thread is in memtrace already.
    #[inline]
    pub fn begin() -> Option<Self> {
        (activity() == Activity::Program).then(|| {
            local(&ACTIVITY, |cell| cell.set(Activity::Memtrace));
            Self(PhantomData)
        })
    }
}

/// Keeps the thread in one activity, and then puts it back in the one before.
#[derive(Debug)]
pub struct Switched(Activity, PhantomData<*const ()>);

impl Switched {
    /// For a subscriber that memtrace calls. Its blocks are the program's, but outside all scopes.
    #[inline]
    pub fn to_subscriber() -> Self {
        Self::to(Activity::Subscriber)
    }

    /// For a layer of memtrace's, whoever calls it.
    #[inline]
    pub fn to_memtrace() -> Self {
        Self::to(Activity::Memtrace)
    }

    #[inline]
    fn to(activity: Activity) -> Self {
        Self(local(&ACTIVITY, |cell| cell.replace(activity)), PhantomData)
    }
}

impl Drop for Switched {
    #[inline]
    fn drop(&mut self) {
        local(&ACTIVITY, |cell| cell.set(self.0));
    }
}

impl Drop for Unmetered {
    #[inline]
    fn drop(&mut self) {
        local(&ACTIVITY, |cell| cell.set(Activity::Program));
    }
}

/// Like [`Unmetered`], and the allocator takes no lock meanwhile. Whoever takes a lock that the
/// allocator also takes holds one of these.
#[derive(Debug)]
pub struct Bookkeeping(Switched);

impl Bookkeeping {
    /// Until it is dropped.
    #[inline]
    pub fn begin() -> Self {
        Self(Switched::to(Activity::Bookkeeping))
    }

    /// Whether the block in hand is the program's, and so counts toward its scopes.
    #[inline]
    pub(crate) fn is_for_the_program(&self) -> bool {
        self.0.0 == Activity::Program
    }
}

/// A value whose blocks are memtrace's own, and are freed as such whoever drops it.
#[derive(Debug, Default)]
pub struct Own<T: Default>(pub T);

impl<T: Default> Drop for Own<T> {
    fn drop(&mut self) {
        let _memtrace = Switched::to_memtrace();
        self.0 = T::default();
    }
}

/// Runs memtrace's own `work` for a caller, who is charged only for the result. Scopes do not open
/// meanwhile, so one in the program's allocator cannot come back for a lock that `work` holds.
pub fn on_behalf<T: Clone>(work: impl FnOnce() -> T) -> T {
    let unmetered = Unmetered::begin();
    let result = work();
    drop(unmetered);
    hand_over(result)
}

/// Copies what memtrace allocated for the program, so that the program's scopes count the
/// allocation as well as the free that is to come.
pub fn hand_over<T: Clone>(value: T) -> T {
    let copy = value.clone();
    let _unmetered = Unmetered::begin();
    drop(value);
    copy
}
