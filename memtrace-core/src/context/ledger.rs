//! What every path holds in one space: now, at the process's peak, and by age.
//!
//! The level and the peak are exact, yet threads rarely meet. The books lend each thread's shard a
//! part of the room below the high-water mark. A change within that allowance cannot make a new
//! mark, so it stays in the shard. Any other goes to the books, which first empty every shard if the
//! mark may have moved.

mod ages;
mod books;
mod entry;

use std::sync::{MutexGuard, OnceLock};

use crossbeam_utils::CachePadded;
use memtrace_format::history::{History, Size};
use memtrace_format::series::Moment;
use memtrace_format::space::{Resource, SpaceId};

use self::books::Books;
pub use self::books::{Holding, Statement, Witness};
pub use self::entry::Change;
pub(crate) use self::entry::Entry;
use super::path::{self, Holder, OUTSIDE};
use super::tally::{Tallies, Tally};
use crate::base::guard::{Bookkeeping, Unmetered};
use crate::base::sync::{Lock, cached};
use crate::base::{clock, fork, thread};

const SHARDS: usize = 32;
/// How many entries a shard keeps before it hands them in.
const SHARD_ENTRIES: usize = 8;

/// More devices than any machine has, and as many spaces of the program's own.
const MAX_LEDGERS: usize = 128;

/// The heap of all threads.
pub static HEAP: Ledger = Ledger::new(SpaceId::HEAP);
/// Filled from the start. They are never freed, since any thread may be using one.
static OTHERS: [OnceLock<Box<Ledger>>; MAX_LEDGERS] = [const { OnceLock::new() }; MAX_LEDGERS];

/// The accounts of one space.
#[derive(Debug)]
pub struct Ledger {
    space: SpaceId,
    shards: [CachePadded<Lock<Shard>>; SHARDS],
    /// Taken before a shard's lock, never after.
    central: CachePadded<Lock<Central>>,
}

#[derive(Debug, Default)]
struct Central {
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
    /// In the order that they were made.
    entries: [Option<Entry>; SHARD_ENTRIES],
}

impl Shard {
    /// Keeps the entry, unless the books have to hear of it now.
    #[inline]
    fn absorbs(&mut self, entry: &Entry) -> bool {
        let has_room =
            |&left: &i64| left >= entry.change.exact && self.fork_generation == fork::generation();
        let Some(allowance) = self.allowance.filter(has_room) else { return false };
        let fits = |slot: &&mut Option<Entry>| slot.as_ref().is_none_or(|it| it.is_like(entry));
        match self.entries.iter_mut().find(fits) {
            Some(Some(known)) => known.add(entry),
            Some(empty) => *empty = Some(entry.timed()),
            None => return false,
        }
        self.allowance = Some(allowance - entry.change.exact);
        true
    }
}

impl Ledger {
    #[expect(clippy::large_stack_arrays, reason = "it is made once for each space")]
    const fn new(space: SpaceId) -> Self {
        const CLOSED: Shard =
            Shard { allowance: None, fork_generation: 0, entries: [None; SHARD_ENTRIES] };
        let central = Central {
            books: Books::new(),
            loans: [None; SHARDS],
            open: 0,
            lent: 0,
            fork_generation: 0,
        };
        Self {
            space,
            shards: [const { CachePadded::new(Lock::new(CLOSED)) }; SHARDS],
            central: CachePadded::new(Lock::new(central)),
        }
    }

    /// The ledger of a space other than the heap. `None` if there are too many.
    pub fn of(space: &SpaceId) -> Option<&'static Self> {
        let _unmetered = Unmetered::begin();
        let mut ledgers =
            OTHERS.iter().map(|slot| &**cached(slot, || Box::new(Self::new(space.clone()))));
        ledgers.find(|ledger| ledger.space == *space)
    }

    /// Every ledger, the heap's last.
    pub fn all() -> impl Iterator<Item = &'static Self> {
        OTHERS.iter().map_while(|slot| Some(&**slot.get()?)).chain([&HEAP])
    }

    /// The space that it is of.
    #[inline]
    pub fn space(&self) -> &SpaceId {
        &self.space
    }

    /// `tally` as a part of a call's own figures, which are of the heap and of all devices together.
    #[inline]
    pub(super) fn tallies(&self, tally: Tally) -> Tallies {
        match self.space.resource {
            Resource::Heap => Tallies::of_heap(tally),
            Resource::Vram => Tallies::of_vram(tally),
            _ => Tallies::ZERO,
        }
    }

    /// Enters a change. `witness` is asked only if it makes a new peak.
    #[inline]
    pub(super) fn enter(&self, _: &Bookkeeping, entry: Entry, witness: impl FnOnce() -> Witness) {
        let index = thread::slot() % SHARDS;
        let is_absorbed = self.shards[index].lock().absorbs(&entry);
        if !is_absorbed {
            self.enter_in_the_books(index, &entry.timed(), witness);
        }
    }

    /// Enters bytes that are not known block by block, and so have no age.
    #[inline]
    pub(crate) fn enter_ageless(
        &self,
        bookkeeping: &Bookkeeping,
        holder: &'static Holder,
        bytes: i64,
        witness: impl FnOnce() -> Witness,
    ) {
        let (change, now) = (Change::exact(bytes), Moment::default());
        self.enter(
            bookkeeping,
            Entry { holder, change, blocks: 0, size: None, birth: 0, now },
            witness,
        );
    }

    #[inline(never)]
    fn enter_in_the_books(&self, index: usize, entry: &Entry, witness: impl FnOnce() -> Witness) {
        let (mut central, bytes) = (self.central(), entry.change.exact);
        self.close_shard(&mut central, index);
        if bytes > central.books.room() - central.lent {
            self.close_all_shards(&mut central);
        }
        central.books.add(entry);
        if central.open == 0 {
            central.books.note_level(witness);
        }
        // While the level rises, the next change would only close the shard again.
        let room = central.books.room() - central.lent;
        if room > 0 {
            // Half is left for other shards, unless this one needs more to take back what it has
            // just freed: a loop that returns to the mark would otherwise never stay in its shard.
            let loan = (room / 2).max(-bytes).min(room);
            let mut shard = self.shards[index].lock();
            (shard.allowance, shard.fork_generation) = (Some(loan), central.fork_generation);
            central.loans[index] = Some(loan);
            central.open |= 1 << index;
            central.lent += loan;
        }
    }

    /// Locks the books. In a forked child, the peak and the histories start again from the fork.
    fn central(&self) -> MutexGuard<'_, Central> {
        let mut central = self.central.lock();
        if central.fork_generation != fork::generation() {
            central.fork_generation = fork::generation();
            self.close_all_shards(&mut central);
            central.books.restart_peak();
            central.books.restart_histories();
        }
        central
    }

    /// Enters what a shard had kept, and takes back its allowance.
    fn close_shard(&self, central: &mut Central, index: usize) {
        let Some(loan) = central.loans[index].take() else { return };
        central.open &= !(1 << index);
        central.lent -= loan;
        let mut shard = self.shards[index].lock();
        if shard.allowance.take().is_none() {
            // A fork caught another thread inside the shard, and what that held is lost.
            central.books.distrust();
        }
        shard
            .entries
            .iter_mut()
            .map_while(Option::take)
            .for_each(|entry| central.books.add(&entry));
    }

    /// Afterwards the books are complete. They stay so while they are locked, because a thread whose
    /// shard is closed has to wait for that lock.
    fn close_all_shards(&self, central: &mut Central) {
        while central.open != 0 {
            self.close_shard(central, central.open.trailing_zeros() as usize);
        }
    }

    fn with_books<T>(&self, read: impl FnOnce(&mut Books) -> T) -> T {
        let _bookkeeping = Bookkeeping::begin();
        let mut central = self.central();
        self.close_all_shards(&mut central);
        read(&mut central.books)
    }

    /// The bytes that all holders have together.
    pub fn level(&self) -> u64 {
        self.with_books(|books| books.level())
    }

    /// The highest that the level has been. Shards never pass it, so they can stay open.
    pub fn peak(&self) -> u64 {
        let _bookkeeping = Bookkeeping::begin();
        self.central().books.peak()
    }

    /// Sets what a holder has whose blocks are not heard one by one.
    pub fn set_unowned(&self, holder: &'static Holder, bytes: u64) {
        self.with_books(|books| {
            let change = Change::exact(bytes as i64 - books.held_by(holder).exact);
            let now =
                Moment { at_ns: clock::now_ns_in_allocator(), ..holder.clock().read_at_birth() };
            books.add(&Entry {
                holder,
                change,
                blocks: 1,
                size: Some(Size::Large),
                birth: now.tick,
                now,
            });
            books.note_level(Witness::default);
        });
    }

    /// Who holds what now. `None` if memory has run out, or a fork has spoiled the books.
    pub fn statement(&self) -> Option<Statement> {
        self.with_books(|books| books.statement())
    }

    /// Who held what at the peak, if that is above `bytes`.
    pub fn peak_above(&self, bytes: u64) -> Option<(Statement, Witness)> {
        self.with_books(|books| books.peak_above(bytes))
    }

    /// Each owner's history, if it has ever kept a block. The books are locked for one at a time, so
    /// that no thread waits for all of them to be copied.
    pub fn histories(&self) -> impl Iterator<Item = History> {
        let mut next = 0;
        std::iter::from_fn(move || {
            self.with_books(|books| books.next_history(&mut next, &self.space))
        })
    }

    /// Starts watching for the highest level from now on.
    pub fn watch(&'static self) -> LedgerWatch {
        let (epoch, entry) = self.with_books(|books| (books.hold_epoch(), books.level()));
        LedgerWatch { ledger: self, epoch, entry }
    }
}

/// Forgets what earlier runs in this process have shown of any owner. Their blocks stay owned.
pub fn begin_run() {
    OUTSIDE.clock().begin_run();
    path::for_each(|holder| holder.clock().begin_run());
    for ledger in Ledger::all() {
        ledger.with_books(Books::restart_histories);
    }
}

/// Sees a ledger's highest level since it was made.
#[derive(Debug)]
pub struct LedgerWatch {
    ledger: &'static Ledger,
    epoch: u64,
    entry: u64,
}

impl LedgerWatch {
    /// The level when the watch began.
    pub fn level_at_start(&self) -> u64 {
        self.entry
    }

    /// The highest level since the watch began.
    pub fn highest(&self) -> u64 {
        self.ledger.with_books(|books| books.highest_since(self.epoch))
    }
}

impl Drop for LedgerWatch {
    fn drop(&mut self) {
        let _bookkeeping = Bookkeeping::begin();
        self.ledger.central.lock().books.release_epoch(self.epoch);
    }
}
