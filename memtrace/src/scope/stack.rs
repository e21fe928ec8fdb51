//! Which scope is current on this thread.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::sync::atomic::{AtomicU64, Ordering};

use super::path::{Counted, Path};
use super::site::Site;
use crate::meter::heap::{self, Chain, Unmetered};
use crate::model::report::Report;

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
    #[inline(never)]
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

pub(super) fn current(unmetered: &Unmetered) -> Option<Place> {
    with_stack(unmetered, |stack| stack.last().map(|(_, place)| place.clone()))?
}

#[inline]
pub(super) fn is_muted(unmetered: &Unmetered) -> bool {
    with_stack(unmetered, |stack| stack.last().is_some_and(|(_, place)| place.muted)) == Some(true)
}

/// Makes a new call of `site` current, until [`pop`] with its id, and writes its place in the tree
/// into its report. Gives where its blocks are counted while they live.
#[inline]
pub(super) fn open(
    unmetered: &Unmetered,
    site: &'static Site,
    passed_over: bool,
    report: &mut Report,
) -> Counted {
    with_stack(unmetered, |stack| open_on(stack, site, passed_over, report))
        .unwrap_or_else(|| open_without_a_stack(site, report))
}

#[cold]
fn open_without_a_stack(site: &'static Site, report: &mut Report) -> Counted {
    open_on(&mut Vec::new(), site, false, report)
}

#[inline(always)]
fn open_on(
    stack: &mut Vec<(u64, Place)>,
    site: &'static Site,
    passed_over: bool,
    report: &mut Report,
) -> Counted {
    let outer = stack.last().map(|(_, place)| place);
    let (path, recursive) = path_inside(outer, site, &report.scope);
    let (id, muted) = (next_id(), passed_over || outer.is_some_and(|outer| outer.muted));
    (report.id, report.parent, report.recursive) = (id, outer.map(|outer| outer.id), recursive);
    path.write_to(report);

    let counted = path.counted();
    // Unlike `push`, this makes room first and so builds the place where it will stay.
    stack.extend(std::iter::once_with(|| (id, Place { id, path, site, muted })));
    counted
}

/// The path that a call of `site` would have if it opened now.
#[expect(clippy::ptr_arg, reason = "whether the name is borrowed matters")]
pub(super) fn path_here(
    unmetered: &Unmetered,
    site: &'static Site,
    name: &Cow<'static, str>,
) -> Path {
    path_inside(current(unmetered).as_ref(), site, name).0
}

/// A call's path, and whether the call is a recursion.
#[inline(always)]
#[expect(clippy::ptr_arg, reason = "whether the name is borrowed matters")]
fn path_inside(
    outer: Option<&Place>,
    site: &'static Site,
    name: &Cow<'static, str>,
) -> (Path, bool) {
    // Two functions that are both called `forward` are no recursion, so the site must match.
    let is_recursion = |outer: &&Place| {
        outer.path.is_too_deep() || (std::ptr::eq(outer.site, site) && outer.is_named(name))
    };
    match outer.filter(is_recursion) {
        Some(outer) => (outer.path.clone(), true),
        None => (Path::of(outer.map(|outer| &outer.path), name), false),
    }
}

/// Pops the scope that a guard opened.
#[inline]
pub(super) fn pop(unmetered: &Unmetered, key: u64) {
    let was_on_top = with_stack(unmetered, |stack| stack.pop_if(|(top, _)| *top == key).is_some());
    if was_on_top == Some(false) {
        remove(unmetered, key);
    }
}

/// Pops what was pushed with `key`, and anything still above it. Those guards were forgotten or
/// will be dropped out of order. They go on measuring, but new scopes are no longer inside them, or
/// one forgotten guard would be in every later path.
#[inline(never)]
pub(super) fn remove(unmetered: &Unmetered, key: u64) {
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
        with_stack(unmetered, |stack| stack.push((key, place.clone())));
        heap::join(unmetered, key, scopes, place.path.counted().under);
        Self { key, stays_on_its_thread: std::marker::PhantomData }
    }
}

impl Drop for Joined {
    fn drop(&mut self) {
        if let Some(unmetered) = Unmetered::begin() {
            heap::leave(&unmetered, self.key);
            remove(&unmetered, self.key);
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
