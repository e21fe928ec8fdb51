//! Tells memtrace's work on a thread from the program's.
//!
//! That keeps memtrace out of the figures, and stops a scope in a subscriber, a probe or an
//! allocator from recursing.

use std::cell::Cell;
use std::marker::PhantomData;

use super::thread::local;

/// Whose code a thread is running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Activity {
    Program,
    /// See [`Unmetered`].
    Memtrace,
    /// See [`Bookkeeping`].
    Bookkeeping,
}

thread_local! {
    // Constant and without a destructor, so that it is there for a thread's first and last block.
    static ACTIVITY: Cell<Activity> = const { Cell::new(Activity::Program) };
}

#[inline]
pub(crate) fn activity() -> Activity {
    local(&ACTIVITY, Cell::get)
}

/// Proof that the thread is running memtrace, or a subscriber on its behalf. Meanwhile blocks count
/// toward the process and toward no scope, and scopes do not open.
#[derive(Debug)]
pub(crate) struct Unmetered(PhantomData<*const ()>);

impl Unmetered {
    /// `None` if the thread is in memtrace already.
    #[inline]
    pub(crate) fn begin() -> Option<Self> {
        (activity() == Activity::Program).then(|| {
            local(&ACTIVITY, |cell| cell.set(Activity::Memtrace));
            Self(PhantomData)
        })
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
pub(crate) struct Bookkeeping {
    interrupted: Activity,
    stays_on_its_thread: PhantomData<*const ()>,
}

impl Bookkeeping {
    #[inline]
    pub(crate) fn begin() -> Self {
        let interrupted = local(&ACTIVITY, |cell| cell.replace(Activity::Bookkeeping));
        Self { interrupted, stays_on_its_thread: PhantomData }
    }

    /// Whether the block in hand is the program's, and so counts toward its scopes.
    #[inline]
    pub(crate) fn is_for_the_program(&self) -> bool {
        self.interrupted == Activity::Program
    }
}

impl Drop for Bookkeeping {
    #[inline]
    fn drop(&mut self) {
        local(&ACTIVITY, |cell| cell.set(self.interrupted));
    }
}

/// Runs memtrace's own `work` for a caller, who is charged only for the result. Scopes do not open
/// meanwhile, so one in the program's allocator cannot come back for a lock that `work` holds.
pub(crate) fn on_behalf<T: Clone>(work: impl FnOnce() -> T) -> T {
    let unmetered = Unmetered::begin();
    let result = work();
    drop(unmetered);
    hand_over(result)
}

/// Copies what memtrace allocated for the program, so that the program's scopes count the
/// allocation as well as the free that is to come.
pub(crate) fn hand_over<T: Clone>(value: T) -> T {
    let copy = value.clone();
    let _unmetered = Unmetered::begin();
    drop(value);
    copy
}
