//! Which scope is current on this thread.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::sync::atomic::{AtomicU64, Ordering};

use super::path::Path;
use super::site::Site;
use crate::meter::heap::{self, Chain, Unmetered};

/// An open scope, as the scopes inside it see it.
#[derive(Clone, Debug)]
pub(super) struct Place {
    pub(super) id: u64,
    pub(super) path: Path,
    pub(super) site: &'static Site,
    /// Inside a call that `every` passes over, nothing synchronizes or reports.
    pub(super) muted: bool,
}

impl Place {
    /// The place of a new call of `site`, and whether that is a recursion of `parent`.
    #[inline]
    #[expect(clippy::ptr_arg, reason = "whether the name is borrowed matters")]
    pub(super) fn inside(
        parent: Option<&Self>,
        site: &'static Site,
        name: &Cow<'static, str>,
        muted: bool,
    ) -> (Self, bool) {
        // Two functions that are both called `forward` are no recursion, so the site must match.
        let recursion = parent.filter(|parent| {
            parent.path.is_too_deep() || (std::ptr::eq(parent.site, site) && parent.is_named(name))
        });
        let path = match recursion {
            Some(parent) => parent.path.clone(),
            None => Path::of(parent.map(|parent| &parent.path), name),
        };
        let muted = muted || parent.is_some_and(|parent| parent.muted);
        (Self { id: next_id(), path, site, muted }, recursion.is_some())
    }

    fn is_named(&self, name: &str) -> bool {
        let path = self.path.text();
        path.strip_suffix(name).is_some_and(|outer| outer.is_empty() || outer.ends_with('/'))
    }
}

thread_local! {
    static STACK: RefCell<Vec<(u64, Place)>> = const { RefCell::new(Vec::new()) };
}

/// `None` late in a thread's exit, when a scope still reports but has no parent.
#[inline]
fn with_stack<T>(_: &Unmetered, work: impl FnOnce(&mut Vec<(u64, Place)>) -> T) -> Option<T> {
    STACK.try_with(|stack| work(&mut stack.borrow_mut())).ok()
}

#[inline]
pub(super) fn current(unmetered: &Unmetered) -> Option<Place> {
    with_stack(unmetered, |stack| stack.last().map(|(_, place)| place.clone()))?
}

#[inline]
pub(super) fn push(unmetered: &Unmetered, key: u64, place: Place) {
    with_stack(unmetered, |stack| stack.push((key, place)));
}

/// Pops what was pushed with `key`, and anything still above it. Those guards were forgotten or
/// will be dropped out of order. They go on measuring, but new scopes are no longer inside them, or
/// one forgotten guard would be in every later path.
#[inline]
pub(super) fn pop(unmetered: &Unmetered, key: u64) {
    with_stack(unmetered, |stack| {
        if let Some(index) = stack.iter().rposition(|(pushed, _)| *pushed == key) {
            stack.truncate(index);
        }
    });
}

/// Keeps a scope from elsewhere current on this thread: a handle's, or a future's during a poll.
#[derive(Debug)]
pub(super) struct Joined {
    key: u64,
    stays_on_its_thread: std::marker::PhantomData<*const ()>,
}

impl Joined {
    pub(super) fn new(unmetered: &Unmetered, place: &Place, scopes: &Chain) -> Self {
        let key = next_id();
        push(unmetered, key, place.clone());
        heap::join(unmetered, key, scopes, place.path.live());
        Self { key, stays_on_its_thread: std::marker::PhantomData }
    }
}

impl Drop for Joined {
    fn drop(&mut self) {
        if let Some(unmetered) = Unmetered::begin() {
            heap::leave(&unmetered, self.key);
            pop(&unmetered, self.key);
        }
    }
}

/// A number that no other call has. Threads take them in blocks, so as not to share a counter.
#[inline]
fn next_id() -> u64 {
    const BLOCK: u64 = 4096;
    static BLOCKS_TAKEN: AtomicU64 = AtomicU64::new(0);
    thread_local!(static LAST: Cell<u64> = const { Cell::new(0) });

    let mut last = LAST.get();
    if last.is_multiple_of(BLOCK) {
        last = BLOCKS_TAKEN.fetch_add(1, Ordering::Relaxed) * BLOCK;
    }
    LAST.set(last + 1);
    last + 1
}
