//! The calling thread's stack, as scopes and blocks use it.

use std::cell::{Cell, RefCell};
use std::marker::PhantomData;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use triomphe::Arc;

use super::account::Account;
use super::frame::{Parent, SiteId, path_inside};
use super::ledger::Witness;
use super::owner::Owner;
use super::path::{self, Name, Path, Source};
use super::stack::{Removed, Stack};
use super::tally::{Tallies, Tally};
use crate::base::guard::{Bookkeeping, Unmetered};
use crate::base::local::local;
use crate::base::thread;
use memtrace_format::fields::Fields;

/// Spares a program that never uses `every` a look at the stack.
static ANY_WAS_MUTED: AtomicBool = AtomicBool::new(false);

struct ThreadStack(RefCell<Stack>);

impl Drop for ThreadStack {
    fn drop(&mut self) {
        HAS_STACK.set(false);
        let _unmetered = Unmetered::begin();
        self.0.get_mut().clear();
    }
}

thread_local! {
    static STACK: ThreadStack = const { ThreadStack(RefCell::new(Stack::new())) };
    /// The first use of `STACK` registers its destructor, for which the C library allocates, or
    /// else aborts. So the allocator asks here, and never makes that first use.
    static HAS_STACK: Cell<bool> = const { Cell::new(false) };
}

/// `None` late in a thread's exit, when a scope still reports but has no parent and no own figures.
#[inline(always)]
fn with_stack<T>(_: &Unmetered, work: impl FnOnce(&mut Stack) -> T) -> Option<T> {
    let work = |stack: &ThreadStack| {
        let mut stack = stack.0.borrow_mut();
        if stack.id().is_none() {
            stack.assign_id();
            HAS_STACK.set(true);
        }
        work(&mut stack)
    };
    STACK.try_with(work).ok()
}

/// `None` on a thread that has never been in a scope, and while a scope is using the stack.
#[inline]
pub(super) fn with_existing_stack<T>(
    _: &Bookkeeping,
    work: impl FnOnce(&mut Stack) -> T,
) -> Option<T> {
    if !HAS_STACK.get() {
        return None;
    }
    STACK.try_with(|stack| Some(work(&mut *stack.0.try_borrow_mut().ok()?))).ok()?
}

/// Passes the thread's small blocks on to the calls that it is in, on any thread.
pub fn catch_up(bookkeeping: &Bookkeeping) {
    with_existing_stack(bookkeeping, Stack::catch_up);
}

/// Where this thread is.
pub fn witness(bookkeeping: &Bookkeeping) -> Witness {
    let innermost = with_existing_stack(bookkeeping, |stack| {
        let call = stack.top()?;
        Some(Witness { holder: call.path.holder(), fields: call.fields.clone() })
    });
    innermost.flatten().unwrap_or_default()
}

/// The id of the innermost call that this thread is in.
pub fn call_here(bookkeeping: &Bookkeeping) -> Option<u64> {
    with_existing_stack(bookkeeping, |stack| Some(stack.top()?.id))?
}

/// Whether the thread is inside a call that `every` passes over.
#[inline]
pub fn is_muted(unmetered: &Unmetered) -> bool {
    #[inline(never)]
    fn ask_the_stack(unmetered: &Unmetered) -> Option<bool> {
        with_stack(unmetered, |stack| stack.current().is_some_and(|parent| parent.is_muted))
    }
    ANY_WAS_MUTED.load(Ordering::Relaxed) && ask_the_stack(unmetered) == Some(true)
}

/// The path that a call would have if it opened now.
pub fn path_here(unmetered: &Unmetered, new: NewCall<'_>) -> Path {
    let parent = with_stack(unmetered, |stack| stack.current().cloned()).flatten();
    path_inside(parent.as_ref(), new.site, new.name, new.source).0
}

/// A call's place in the tree.
#[derive(Debug, Default)]
pub struct Lineage {
    /// The call's own.
    pub id: u64,
    /// The id of the call that it began in.
    pub parent: Option<u64>,
    /// Its path.
    pub path: Path,
    /// Whether its parent has the same path.
    pub is_recursive: bool,
}

/// A call that is about to open.
#[derive(Clone, Copy, Debug)]
pub struct NewCall<'a> {
    /// Which scope it is of.
    pub site: SiteId,
    /// That scope's name.
    pub name: Name<'a>,
    /// Where that scope is written.
    pub source: Source,
    /// Its own fields.
    pub fields: &'a Fields,
    /// Whether `every` passes it over, and so mutes the calls inside it.
    pub mutes: bool,
    /// Whether it is, or may be, a future's.
    pub may_be_polled: bool,
}

/// Makes a new call current, until [`close`] with its id. `None` late in a thread's exit.
#[inline(always)]
pub fn open(unmetered: &Unmetered, new: NewCall<'_>) -> Option<Lineage> {
    with_stack(unmetered, |stack| {
        let outer = stack.current();
        let lineage = lineage_inside(outer, new);
        let inherited = outer.and_then(|outer| outer.fields.as_ref());
        let fields = if new.fields.is_empty() {
            inherited.cloned()
        } else {
            Some(Arc::new(new.fields.inside(inherited.map(|fields| &**fields))))
        };
        if new.mutes && !ANY_WAS_MUTED.load(Ordering::Relaxed) {
            ANY_WAS_MUTED.store(true, Ordering::Relaxed);
        }
        let is_muted = new.mutes || outer.is_some_and(|outer| outer.is_muted);
        let (id, path) = (lineage.id, lineage.path.clone());
        if !lineage.is_recursive {
            path.holder().count_call(id);
        }
        let NewCall { site, may_be_polled, .. } = new;
        stack.push(id, Parent { id, path, site, is_muted, may_be_polled, fields });
        lineage
    })
}

/// [`open`] for a call with a fixed name and no fields, whose path this thread has met before. False
/// if it is not as simple as that. `lineage` must not be of a recursion or an uninterned path.
#[inline(always)]
pub fn open_plain(
    unmetered: &Unmetered,
    site: SiteId,
    name: Name<'static>,
    lineage: &mut Lineage,
) -> bool {
    let opened = with_stack(unmetered, |stack| {
        let outer = stack.current();
        let outer_holder = match outer {
            Some(outer) if outer.site == site || outer.is_muted => return None,
            Some(outer) => Some(outer.path.own_holder()?),
            None => None,
        };
        let holder = path::look_up_cached(outer_holder, name).ok()?;
        (lineage.id, lineage.parent) = (next_id(), outer.map(|outer| outer.id));
        lineage.path.set_holder(holder);
        stack.push_plain(lineage.id, holder, site).inspect(|()| holder.count_call(lineage.id))
    });
    opened.flatten().is_some()
}

/// [`close`] for the top call, if it has met nothing but the heap's small blocks.
#[inline(always)]
pub fn close_plain(unmetered: &Unmetered, id: u64) -> Option<Figures> {
    with_stack(unmetered, |stack| stack.pop_plain(id))?.map(Figures::of_heap)
}

impl Lineage {
    /// For a call that could not [`open`].
    pub fn without_a_stack(new: NewCall<'_>) -> Self {
        lineage_inside(None, new)
    }
}

#[inline(always)]
fn lineage_inside(outer: Option<&Parent>, new: NewCall<'_>) -> Lineage {
    let (path, is_recursive) = path_inside(outer, new.site, new.name, new.source);
    Lineage { id: next_id(), parent: outer.map(|outer| outer.id), path, is_recursive }
}

/// What a finished call came to.
#[derive(Clone, Copy, Debug)]
pub struct Figures {
    /// What it allocated and freed.
    pub tallies: Tallies,
    /// Whether other threads' frees of its small blocks, known by a sample, are part of them.
    pub is_estimated: bool,
}

impl Figures {
    #[inline]
    fn of_heap(tally: Tally) -> Self {
        Self { tallies: Tallies::of_heap(tally), is_estimated: false }
    }

    fn closing(tallies: Tallies, account: &Account) -> Self {
        Self { tallies: tallies.then(account.close()), is_estimated: account.is_estimated() }
    }
}

/// Ends a call of this thread's, wherever it stands on the stack, and gives its figures.
#[inline(always)]
pub fn close(unmetered: &Unmetered, id: u64) -> Option<Figures> {
    #[inline(never)]
    fn close_shared(stack: &mut Stack, id: u64) -> Option<Figures> {
        let Removed { tallies, account } = stack.remove(stack.index_of(id)?);
        Some(
            account.map_or(Figures { tallies, is_estimated: false }, |it| {
                Figures::closing(tallies, &it)
            }),
        )
    }

    with_stack(unmetered, |stack| {
        stack.pop_plain(id).map(Figures::of_heap).or_else(|| close_shared(stack, id))
    })?
}

/// The calls that a thread was in at one moment, for another thread to join.
#[derive(Clone, Debug)]
pub struct Enclosing {
    innermost: Parent,
    calls: Owner,
}

impl Enclosing {
    /// `None` outside scopes.
    pub fn here(unmetered: &Unmetered) -> Option<Self> {
        with_stack(unmetered, |stack| {
            // What this thread holds comes before whatever a worker adds to it.
            stack.catch_up();
            let innermost = stack.current()?.clone();
            Some(Self { innermost, calls: stack.owner().unwrap_or_default() })
        })?
    }

    /// Counts this thread toward the calls, and makes the innermost current.
    pub fn join(&self, unmetered: &Unmetered) -> Joined {
        let key = next_id();
        with_stack(unmetered, |stack| stack.join(key, self.innermost.clone(), &self.calls, None));
        Joined { key, stays_on_its_thread: PhantomData }
    }
}

/// Keeps a thread in calls from elsewhere.
#[derive(Debug)]
pub struct Joined {
    key: u64,
    stays_on_its_thread: PhantomData<*const ()>,
}

impl Drop for Joined {
    fn drop(&mut self) {
        if let Some(unmetered) = Unmetered::begin() {
            with_stack(&unmetered, |stack| {
                drop(stack.index_of(self.key).map(|at| stack.remove(at)));
            });
        }
    }
}

/// A future's call, which is on a stack only while it is polled or dropped.
#[derive(Debug)]
pub struct Suspended {
    enclosing: Enclosing,
    account: Option<Arc<Account>>,
    /// Its figures up to when it last left a stack.
    tallies: Tallies,
}

impl Suspended {
    /// Takes an open call off this thread's stack for the first time.
    pub fn new(unmetered: &Unmetered, id: u64) -> Option<Self> {
        with_stack(unmetered, |stack| {
            let index = stack.index_of(id)?;
            let calls = stack.owner_at(index).unwrap_or_default();
            let enclosing = Enclosing { innermost: stack.call_at(index).clone(), calls };
            let Removed { tallies, account } = stack.remove(index);

            Some(Self { enclosing, account, tallies })
        })?
    }

    /// Puts the call on this thread's stack, until [`suspend`](Self::suspend).
    pub fn resume(&self, unmetered: &Unmetered) {
        let Enclosing { innermost, calls } = &self.enclosing;
        with_stack(unmetered, |stack| {
            stack.join(innermost.id, innermost.clone(), calls, self.account.as_ref());
        });
    }

    /// Takes the call off this thread's stack again.
    pub fn suspend(&mut self, unmetered: &Unmetered) {
        let id = self.enclosing.innermost.id;
        let removed = with_stack(unmetered, |stack| Some(stack.remove(stack.index_of(id)?)));
        // A frame that was not the call's home has posted its part instead.
        if let Some(Removed { tallies, account: Some(_) }) = removed.flatten() {
            self.tallies.append(tallies);
        }
    }

    /// Ends the call, and gives its figures.
    pub fn close(mut self, unmetered: &Unmetered) -> Option<Figures> {
        self.suspend(unmetered);
        Some(Figures::closing(self.tallies, &*self.account.take()?))
    }
}

impl Drop for Suspended {
    fn drop(&mut self) {
        self.account.as_ref().map(|account| account.close());
    }
}

thread_local!(static LAST_ID: Cell<u64> = const { Cell::new(0) });

/// A point among one thread's calls.
#[derive(Clone, Copy, Debug)]
pub struct Bookmark {
    thread: u64,
    last_id: u64,
}

impl Bookmark {
    /// This point.
    pub fn now() -> Self {
        Self { thread: thread::number(), last_id: LAST_ID.get() }
    }

    /// Whether this thread is directly inside a call that is no future's, and that was not open
    /// around this point.
    pub fn is_outside_the_current_call(self, unmetered: &Unmetered) -> bool {
        let is_later = |call: &Parent| {
            !call.may_be_polled && (self.thread != thread::number() || call.id > self.last_id)
        };
        with_stack(unmetered, |stack| stack.current().is_some_and(is_later)) == Some(true)
    }
}

/// A number that no other call has, and above any that the thread has had. Threads take them in blocks, so as not to share a counter.
#[inline]
fn next_id() -> u64 {
    const BLOCK: u64 = 4096;
    static BLOCKS_TAKEN: AtomicU64 = AtomicU64::new(0);

    let mut last = local(&LAST_ID, Cell::get);
    if last.is_multiple_of(BLOCK) {
        last = BLOCKS_TAKEN.fetch_add(1, Ordering::Relaxed) * BLOCK;
    }
    local(&LAST_ID, |cell| cell.set(last + 1));
    last + 1
}
