//! The scopes that the calling thread's blocks count toward.
//!
//! Every frame on the ledger encloses what the thread does. To keep a scope's cost independent of
//! its depth, a tally is not passed down the frames until a large block or a full batch needs that:
//! opening a frame sets the pending tally aside in it, and closing it puts that back.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use super::account::{Account, Chain, Tally};
use super::{Unmetered, is_installed};

/// The bytes in large blocks that one path, or a path inside it, allocated and nobody has freed.
#[derive(Debug)]
pub(crate) struct Live {
    bytes: AtomicI64,
    outer: Option<&'static Live>,
}

impl Live {
    pub(crate) fn new(outer: Option<&'static Self>) -> Self {
        Self { bytes: AtomicI64::new(0), outer }
    }

    #[inline]
    pub(crate) fn bytes(&self) -> u64 {
        self.bytes.load(Ordering::Relaxed).max(0) as u64
    }
}

/// Whom a large block is charged to.
#[derive(Debug)]
pub(super) struct Owner {
    scopes: Chain,
    live: Option<&'static Live>,
}

impl Owner {
    fn add_live(&self, bytes: i64) {
        for live in std::iter::successors(self.live, |live| live.outer) {
            live.bytes.fetch_add(bytes, Ordering::Relaxed);
        }
    }
}

struct Frame {
    key: u64,
    member: Member,
    /// What happened before this frame opened, and the frames below it have not been told.
    before: Tally,
    live: Option<&'static Live>,
    /// This frame and all below it, once something has needed them as a set.
    owner: Option<Arc<Owner>>,
}

enum Member {
    /// A scope of this thread that no other can reach.
    Private(Tally),
    /// A scope of this thread that others can.
    Shared(Arc<Account>),
    /// The scopes of a handle or of a future. Some may be on this ledger already.
    Joined(Chain),
}

struct Ledger(Vec<Frame>);

thread_local! {
    static LEDGER: RefCell<Ledger> = const { RefCell::new(Ledger(Vec::new())) };
}

/// `None` without an allocator, and late in a thread's exit.
#[inline]
fn with_ledger<T>(_: &Unmetered, work: impl FnOnce(&mut Ledger) -> Option<T>) -> Option<T> {
    if !is_installed() {
        return None;
    }
    LEDGER.try_with(|ledger| work(&mut *ledger.try_borrow_mut().ok()?)).ok()?
}

impl Ledger {
    /// Brings the frames from `lowest` up to date, and returns what those below have still to hear.
    #[inline]
    fn settle_from(&mut self, lowest: usize, mut since: Tally) -> Tally {
        for index in (lowest..self.0.len()).rev() {
            if since != Tally::ZERO {
                self.tell(index, since);
            }
            since = std::mem::take(&mut self.0[index].before).then(since);
        }
        since
    }

    #[inline]
    fn tell(&mut self, index: usize, tally: Tally) {
        match &mut self.0[index].member {
            Member::Private(own) => *own = own.then(tally),
            Member::Shared(account) => account.add(tally),
            Member::Joined(scopes) => {
                let scopes = scopes.clone();
                scopes.without(&self.scopes_of(index)).for_each(|account| account.add(tally));
            }
        }
    }

    /// The scopes of the lowest `count` frames.
    fn scopes_of(&mut self, count: usize) -> Chain {
        self.owner_of(count).map(|owner| owner.scopes.clone()).unwrap_or_default()
    }

    /// The lowest `count` frames as an owner, which makes them reachable from other threads.
    fn owner_of(&mut self, count: usize) -> Option<&Arc<Owner>> {
        let frames = &mut self.0[..count];
        let known = frames.iter().rposition(|frame| frame.owner.is_some()).map_or(0, |at| at + 1);
        let none = Chain::default();
        for index in known..count {
            let (below, [frame, ..]) = frames.split_at_mut(index) else { break };
            let below = below.last().and_then(|frame| frame.owner.as_ref());
            let below = below.map_or(&none, |owner| &owner.scopes);
            let scopes = match &frame.member {
                Member::Private(so_far) => {
                    let account = Account::new(*so_far);
                    let scopes = below.with(&account);
                    frame.member = Member::Shared(account);
                    scopes
                }
                Member::Shared(account) => below.with(account),
                Member::Joined(scopes) => scopes.union(below),
            };
            frame.owner = Some(Arc::new(Owner { scopes, live: frame.live }));
        }
        frames.last()?.owner.as_ref()
    }

    #[inline(never)]
    fn remove(&mut self, unmetered: &Unmetered, key: u64) -> Option<Tally> {
        let index = self.0.iter().rposition(|frame| frame.key == key)?;
        let untold = self.settle_from(index, unmetered.replace_pending(Tally::ZERO));
        let frame = self.0.remove(index);
        match self.0.get_mut(index) {
            Some(next) => next.before = untold,
            None => _ = unmetered.replace_pending(untold),
        }
        self.0[index..].iter_mut().for_each(|above| above.owner = None);
        match frame.member {
            Member::Private(tally) => Some(tally),
            Member::Shared(account) => Some(account.close()),
            Member::Joined(_) => None,
        }
    }

    fn settle_all(&mut self, unmetered: &Unmetered, latest: Tally) {
        self.settle_from(0, unmetered.replace_pending(Tally::ZERO).then(latest));
    }
}

#[inline]
fn push(
    unmetered: &Unmetered,
    key: u64,
    live: Option<&'static Live>,
    member: impl FnOnce() -> Member,
) {
    with_ledger(unmetered, |ledger| {
        // Unlike `push`, this makes room first and so builds the frame in place.
        ledger.0.extend(std::iter::once_with(|| {
            let before = unmetered.replace_pending(Tally::ZERO);
            Frame { key, member: member(), before, live, owner: None }
        }));
        Some(())
    });
}

/// Starts counting for a scope that stays on this thread, until [`close`] with the same key.
#[inline]
pub(crate) fn open(unmetered: &Unmetered, key: u64, live: Option<&'static Live>) {
    push(unmetered, key, live, || Member::Private(Tally::ZERO));
}

/// Starts counting toward `scopes` as well, until [`leave`] with the same key.
pub(crate) fn join(unmetered: &Unmetered, key: u64, scopes: &Chain, live: Option<&'static Live>) {
    push(unmetered, key, live, || Member::Joined(scopes.clone()));
}

/// Stops counting toward the scopes that were [`join`]ed.
pub(crate) fn leave(unmetered: &Unmetered, key: u64) {
    with_ledger(unmetered, |ledger| ledger.remove(unmetered, key));
}

/// Takes a scope off the ledger, wherever it stands, and gives its tally.
#[inline]
pub(crate) fn close(unmetered: &Unmetered, key: u64) -> Option<Tally> {
    with_ledger(unmetered, |ledger| {
        // The usual case: the innermost scope, and nothing else has heard of it.
        if let Some(&Frame { key: top, member: Member::Private(own), before, .. }) = ledger.0.last()
            && top == key
        {
            let since = unmetered.replace_pending(Tally::ZERO);
            unmetered.replace_pending(before.then(since));
            ledger.0.truncate(ledger.0.len() - 1);
            return Some(own.then(since));
        }
        ledger.remove(unmetered, key)
    })
}

/// The open scopes that this thread counts toward, for another thread to [`join`].
pub(crate) fn enclosing(unmetered: &Unmetered) -> Chain {
    let scopes = with_ledger(unmetered, |ledger| {
        // What this thread holds must be on the accounts before a worker's peak is added to it.
        ledger.settle_all(unmetered, Tally::ZERO);
        Some(ledger.scopes_of(ledger.0.len()).pruned())
    });
    scopes.unwrap_or_default()
}

/// The heap of a scope that belongs to no thread: whichever polls it joins its `scopes`.
#[derive(Debug)]
pub(crate) struct Roaming {
    account: Arc<Account>,
    /// Itself and the scopes that it began in.
    pub(crate) scopes: Chain,
}

impl Roaming {
    pub(crate) fn open(unmetered: &Unmetered) -> Option<Self> {
        is_installed().then(|| {
            let around = enclosing(unmetered);
            let account = Account::new(Tally::ZERO);
            Self { scopes: around.with(&account), account }
        })
    }

    pub(crate) fn close(self) -> Tally {
        self.account.close()
    }
}

pub(super) fn settle(unmetered: &Unmetered) {
    with_ledger(unmetered, |ledger| {
        ledger.settle_all(unmetered, Tally::ZERO);
        Some(())
    });
}

/// Charges a large block to every scope on the ledger, and says who those are.
pub(super) fn charge(unmetered: &Unmetered, bytes: i64) -> Option<Arc<Owner>> {
    with_ledger(unmetered, |ledger| {
        ledger.settle_all(unmetered, Tally::allocation(bytes));
        let owner = ledger.owner_of(ledger.0.len())?;
        owner.add_live(bytes);
        Some(Arc::clone(owner))
    })
}

/// Credits a large block, once each, to the scopes that enclosed its allocation and, unless the
/// free is memtrace's or a subscriber's, to those on the ledger.
pub(super) fn credit(unmetered: Option<&Unmetered>, owner: Option<&Owner>, bytes: i64) {
    let free = Tally::free(bytes);
    let credit_owner = |credited: &Chain| {
        if let Some(owner) = owner {
            owner.scopes.without(credited).for_each(|account| account.add(free));
            owner.add_live(-bytes);
        }
    };
    let done = unmetered.and_then(|unmetered| {
        with_ledger(unmetered, |ledger| {
            ledger.settle_all(unmetered, free);
            credit_owner(&owner.and_then(|_| ledger.owner_of(ledger.0.len()))?.scopes);
            Some(())
        })
    });
    if done.is_none() {
        credit_owner(&Chain::default());
    }
}
