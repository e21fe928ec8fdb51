//! What every path holds of one resource, now and at the process's peak.
//!
//! The level and the peak are exact, yet threads rarely meet. The books lend each thread's shard a
//! part of the room below the high-water mark. A change within that allowance cannot make a new
//! mark, so it stays in the shard. Any other goes to the books, which first call in every shard if
//! the mark may have moved.

mod books;

use std::sync::{MutexGuard, OnceLock};

use crossbeam_utils::CachePadded;

use self::books::Books;
pub(crate) use self::books::{Change, Holding, Statement, Witness};
use super::path::Holder;
use super::tally::{Tallies, Tally};
use crate::base::guard::Bookkeeping;
use crate::base::sync::{Lock, cached};
use crate::base::{fork, thread};
use crate::model::resource::Resource;

const SHARDS: usize = 32;
/// How many holders' changes a shard keeps before it hands them in.
const SHARD_HOLDERS: usize = 8;
/// More than any machine has.
const MAX_DEVICES: usize = 64;

/// The heap of all threads.
pub(crate) static HEAP: Ledger = Ledger::new(None);
static DEVICES: [OnceLock<Box<Ledger>>; MAX_DEVICES] = [const { OnceLock::new() }; MAX_DEVICES];

#[derive(Debug)]
pub(crate) struct Ledger {
    /// The CUDA device that it is of, or `None` for the heap.
    ordinal: Option<usize>,
    shards: [CachePadded<Lock<Shard>>; SHARDS],
    /// Taken before a shard's lock, never after.
    office: CachePadded<Lock<Office>>,
}

#[derive(Debug, Default)]
struct Office {
    books: Books,
    /// What each shard was lent, while it is open.
    loans: [Option<i64>; SHARDS],
    /// A bit for each open shard.
    open: u32,
    lent: i64,
    fork_generation: u32,
}

#[derive(Debug, Default)]
struct Shard {
    /// How much more it may allocate. `None` while it is closed.
    allowance: Option<i64>,
    /// An allowance is room below a mark that a forked child does not share.
    fork_generation: u32,
    changes: [Option<(&'static Holder, Change)>; SHARD_HOLDERS],
}

impl Shard {
    /// Keeps the change, unless the books have to hear of it now.
    #[inline]
    fn absorbs(&mut self, holder: &'static Holder, change: Change) -> bool {
        let has_room =
            |&left: &i64| left >= change.exact && self.fork_generation == fork::generation();
        let Some(allowance) = self.allowance.filter(has_room) else {
            return false;
        };
        let fits = |slot: &&mut Option<(&Holder, Change)>| {
            slot.is_none_or(|(known, _)| std::ptr::eq(known, holder))
        };
        let Some(slot) = self.changes.iter_mut().find(fits) else { return false };
        slot.get_or_insert((holder, Change::default())).1 += change;
        self.allowance = Some(allowance - change.exact);
        true
    }
}

impl Ledger {
    const fn new(ordinal: Option<usize>) -> Self {
        const CLOSED: Shard =
            Shard { allowance: None, fork_generation: 0, changes: [None; SHARD_HOLDERS] };
        let office = Office {
            books: Books::new(),
            loans: [None; SHARDS],
            open: 0,
            lent: 0,
            fork_generation: 0,
        };
        Self {
            ordinal,
            shards: [const { CachePadded::new(Lock::new(CLOSED)) }; SHARDS],
            office: CachePadded::new(Lock::new(office)),
        }
    }

    /// The ledger of a CUDA device.
    #[inline]
    pub(crate) fn of_device(ordinal: usize) -> Option<&'static Self> {
        Some(&**cached(DEVICES.get(ordinal)?, || Box::new(Self::new(Some(ordinal)))))
    }

    /// Each device that has a ledger, with its ordinal.
    pub(crate) fn devices() -> impl Iterator<Item = (usize, &'static Self)> {
        DEVICES.iter().enumerate().filter_map(|(ordinal, ledger)| Some((ordinal, &**ledger.get()?)))
    }

    pub(crate) fn ordinal(&self) -> Option<usize> {
        self.ordinal
    }

    pub(crate) fn resource(&self) -> Resource {
        self.ordinal.map_or(Resource::Heap, |_| Resource::Vram)
    }

    pub(crate) fn device_name(&self) -> Option<String> {
        self.ordinal.map(|ordinal| format!("cuda:{ordinal}"))
    }

    /// `tally` as one of this resource.
    #[inline]
    pub(super) fn tallies(&self, tally: Tally) -> Tallies {
        if self.ordinal.is_none() { Tallies::of_heap(tally) } else { Tallies::of_vram(tally) }
    }

    /// Enters a change. `witness` is asked only if it makes a new peak.
    #[inline]
    pub(super) fn enter(
        &self,
        _: &Bookkeeping,
        holder: &'static Holder,
        change: Change,
        witness: impl FnOnce() -> Witness,
    ) {
        let index = thread::slot() % SHARDS;
        let is_absorbed = self.shards[index].lock().absorbs(holder, change);
        if !is_absorbed {
            self.enter_in_the_books(index, holder, change, witness);
        }
    }

    #[inline(never)]
    fn enter_in_the_books(
        &self,
        index: usize,
        holder: &'static Holder,
        change: Change,
        witness: impl FnOnce() -> Witness,
    ) {
        let mut office = self.office();
        self.call_in(&mut office, index);
        if change.exact > office.books.room() - office.lent {
            self.call_in_all(&mut office);
        }
        office.books.add(holder, change);
        if office.open == 0 {
            office.books.note_level(witness);
        }
        // While the level rises, the next change would only close the shard again.
        let room = office.books.room() - office.lent;
        if room > 0 {
            // Half is left for other shards, unless this one needs more to take back what it has
            // just freed: a loop that returns to the mark would otherwise never stay in its shard.
            let loan = (room / 2).max(-change.exact).min(room);
            let mut shard = self.shards[index].lock();
            (shard.allowance, shard.fork_generation) = (Some(loan), office.fork_generation);
            office.loans[index] = Some(loan);
            office.open |= 1 << index;
            office.lent += loan;
        }
    }

    /// Locks the books. In a forked child, the peak starts again from the level at the fork.
    fn office(&self) -> MutexGuard<'_, Office> {
        let mut office = self.office.lock();
        if office.fork_generation != fork::generation() {
            office.fork_generation = fork::generation();
            self.call_in_all(&mut office);
            office.books.restart_peak();
        }
        office
    }

    /// Closes a shard, and enters what it had kept.
    fn call_in(&self, office: &mut Office, index: usize) {
        let Some(loan) = office.loans[index].take() else { return };
        office.open &= !(1 << index);
        office.lent -= loan;
        let Shard { allowance, changes, .. } = std::mem::take(&mut *self.shards[index].lock());
        if allowance.is_none() {
            // A fork caught another thread inside the shard, and what that held is lost.
            office.books.distrust();
        }
        changes.into_iter().flatten().for_each(|(holder, change)| office.books.add(holder, change));
    }

    /// A closed shard's thread waits for the books, so once the last is closed they are the truth.
    fn call_in_all(&self, office: &mut Office) {
        while office.open != 0 {
            self.call_in(office, office.open.trailing_zeros() as usize);
        }
    }

    fn with_books<T>(&self, read: impl FnOnce(&mut Books) -> T) -> T {
        let _bookkeeping = Bookkeeping::begin();
        let mut office = self.office();
        self.call_in_all(&mut office);
        read(&mut office.books)
    }

    /// The bytes that all holders have together.
    pub(crate) fn level(&self) -> u64 {
        self.with_books(|books| books.level())
    }

    /// The highest that the level has been. Shards never pass it, so they can stay open.
    pub(crate) fn peak(&self) -> u64 {
        let _bookkeeping = Bookkeeping::begin();
        self.office().books.peak()
    }

    /// Sets what a holder has whose blocks are not heard one by one.
    pub(crate) fn set_unowned(&self, holder: &'static Holder, bytes: u64) {
        self.with_books(|books| {
            books.add(holder, Change::exact(bytes as i64 - books.held_by(holder).exact));
            books.note_level(Witness::default);
        });
    }

    /// Who holds what now. `None` if memory has run out, or a fork has spoiled the books.
    pub(crate) fn statement(&self) -> Option<Statement> {
        self.with_books(|books| books.statement())
    }

    /// Who held what at the peak, if that is above `bytes`.
    pub(crate) fn peak_above(&self, bytes: u64) -> Option<(Statement, Witness)> {
        self.with_books(|books| books.peak_above(bytes))
    }

    /// Starts watching for the highest level from now on.
    pub(crate) fn watch(&'static self) -> LedgerWatch {
        let (epoch, entry) = self.with_books(|books| (books.hold_epoch(), books.level()));
        LedgerWatch { ledger: self, epoch, entry }
    }
}

/// Sees a ledger's highest level since it was made.
#[derive(Debug)]
pub(crate) struct LedgerWatch {
    ledger: &'static Ledger,
    epoch: u64,
    entry: u64,
}

impl LedgerWatch {
    /// The level when the watch began.
    pub(crate) fn level_at_start(&self) -> u64 {
        self.entry
    }

    pub(crate) fn highest(&self) -> u64 {
        self.ledger.with_books(|books| books.highest_since(self.epoch))
    }
}

impl Drop for LedgerWatch {
    fn drop(&mut self) {
        let _bookkeeping = Bookkeeping::begin();
        self.ledger.office.lock().books.release_epoch(self.epoch);
    }
}
