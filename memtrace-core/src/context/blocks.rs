//! Live blocks: their birth, their death, and the table that finds one by its address.
//!
//! Every space uses these. A header in the block itself would push a power-of-two block into the
//! next size class, and device memory has no room for one at all.

use crossbeam_utils::CachePadded;
use memtrace_format::history::{LARGE_BYTES, Size};
use memtrace_format::series::Moment;

use super::current::{with_existing_stack, witness};
use super::hash::{ByNumber, by_number, mixed};
use super::ledger::{Change, Entry, Ledger};
use super::owner::Owner;
use super::path::{Holder, OUTSIDE};
use super::stack::{Posting, Stack};
use super::tally::Tally;
use super::{call_stack, threads};
use crate::base::guard::Bookkeeping;
use crate::base::sync::Lock;

/// Enough that two threads seldom meet in one, and that none is large when it doubles.
const SHARDS: usize = 256;
const BYTES_BITS: u32 = 46;

/// A live block. It is packed, so that a million fit in 64 MiB with their addresses and a table's
/// slack.
#[repr(Rust, packed(4))]
pub struct Block {
    owner: Owner,
    /// Its size, below its tag.
    word: u64,
    /// The tick of its owner's clock at which it was allocated.
    birth: f32,
}

impl std::fmt::Debug for Block {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Block").field("bytes", &self.bytes()).finish_non_exhaustive()
    }
}

impl Block {
    /// No block is larger: 64 TiB.
    pub const MAX_BYTES: u64 = (1 << BYTES_BITS) - 1;
    /// How many bits a tag has.
    pub const TAG_BITS: u32 = u64::BITS - BYTES_BITS;

    /// Charges a new block to the calls that this thread is in. The `tag` is the caller's to use.
    #[inline]
    pub fn allocated(ledger: &Ledger, bytes: u64, tag: u32) -> Self {
        let bookkeeping = Bookkeeping::begin();
        let owner = owner_here(&bookkeeping, bytes, |stack| {
            stack.count(ledger.tallies(Tally::allocation(bytes)));
        });
        Self::born(&bookkeeping, ledger, owner, (bytes, tag), Change::exact(bytes as i64))
    }

    /// A small block of the heap that a sample has picked, and that stands for `weight` bytes.
    pub(crate) fn picked(ledger: &Ledger, weight: u64, tag: u32) -> Self {
        let bookkeeping = Bookkeeping::begin();
        let owner = owner_here(&bookkeeping, 0, |_| ());
        Self::born(&bookkeeping, ledger, owner, (weight, tag), Change::estimated(weight as i64))
    }

    /// One that is in no ledger.
    pub fn unowned(bytes: u64, tag: u32) -> Self {
        Self { owner: Owner::default(), word: bytes | u64::from(tag) << BYTES_BITS, birth: 0.0 }
    }

    #[inline]
    fn born(
        bookkeeping: &Bookkeeping,
        ledger: &Ledger,
        owner: Owner,
        (bytes, tag): (u64, u32),
        change: Change,
    ) -> Self {
        let now = owner.holder().clock().read_at_birth();
        enter(bookkeeping, ledger, owner.holder_in_ledger(), change, now.tick, now);
        Self { owner, birth: now.tick as f32, word: Self::unowned(bytes, tag).word }
    }

    /// Its size.
    #[inline]
    pub fn bytes(&self) -> u64 {
        self.word & Self::MAX_BYTES
    }

    /// What it was given when it was allocated.
    #[inline]
    pub fn tag(&self) -> u32 {
        (self.word >> BYTES_BITS) as u32
    }

    /// Lends `work` the owner, which a packed field cannot.
    #[inline]
    fn with_owner<T>(self, work: impl FnOnce(&Owner) -> T) -> (Self, T) {
        let Self { owner, word, birth } = self;
        let result = work(&owner);
        (Self { owner, word, birth }, result)
    }

    /// The block, and the holder of its path.
    #[inline]
    pub(crate) fn with_holder(self) -> (Self, &'static Holder) {
        self.with_owner(Owner::holder)
    }

    /// Ends it: in the ledger, and once each in the calls that were open around its allocation and
    /// in those that this thread is in.
    #[inline]
    pub fn freed(self, ledger: &Ledger) {
        self.leave(ledger).credit_calls(ledger);
    }

    /// The ledger's half of [`freed`](Self::freed), for a free that may yet fail.
    #[inline]
    #[must_use]
    pub fn leave(self, ledger: &Ledger) -> Self {
        let change = Change::exact(-(self.bytes() as i64));
        self.change(ledger, change)
    }

    /// Undoes [`leave`](Self::leave).
    #[must_use]
    pub fn come_back(self, ledger: &Ledger) -> Self {
        let change = Change::exact(self.bytes() as i64);
        self.change(ledger, change)
    }

    #[inline]
    fn change(self, ledger: &Ledger, change: Change) -> Self {
        let (bookkeeping, birth) = (Bookkeeping::begin(), self.birth as u64);
        let enter = |owner: &Owner| {
            let now = owner.holder().clock().read();
            enter(&bookkeeping, ledger, owner.holder_in_ledger(), change, birth, now);
        };
        self.with_owner(enter).0
    }

    /// The calls' half of [`freed`](Self::freed).
    #[inline]
    pub fn credit_calls(self, ledger: &Ledger) {
        let (bookkeeping, free) = (Bookkeeping::begin(), ledger.tallies(Tally::free(self.bytes())));
        // After the guard, so that it is freed as memtrace's own memory.
        let owner = self.owner;
        let counted_here = bookkeeping.is_for_the_program()
            && with_existing_stack(&bookkeeping, |stack| {
                stack.count(free);
                stack.post_to_the_rest(&owner, free);
            })
            .is_some();
        if !counted_here {
            let mut posting = Posting::of(free);
            owner.for_each_account(None, |account| posting.to(account));
        }
    }

    /// Ends a [picked](Self::picked) block. The calls that were open around it, and that this thread
    /// is not in, are told that `bytes` of their small blocks have been freed.
    pub(crate) fn pick_freed(self, ledger: &Ledger, bytes: u64) {
        let (bookkeeping, change) =
            (Bookkeeping::begin(), Change::estimated(-(self.bytes() as i64)));
        let owner = self.change(ledger, change).owner;
        let post = |stack: &mut Stack| Stack::post_sampled_free(Some(stack), &owner, bytes);
        if with_existing_stack(&bookkeeping, post).is_none() {
            Stack::post_sampled_free(None, &owner, bytes);
        }
    }

    /// Passes a block that there is no room to remember to the memory outside scopes.
    #[cold]
    pub(crate) fn disown(self, ledger: &Ledger) {
        let (bookkeeping, bytes) = (Bookkeeping::begin(), self.bytes() as i64);
        drop(self.leave(ledger));
        ledger.enter_ageless(&bookkeeping, &OUTSIDE, bytes, || witness(&bookkeeping));
    }
}

/// Who owns a block that this thread is allocating. `count` is given the stack, if there is one.
#[inline]
fn owner_here(bookkeeping: &Bookkeeping, bytes: u64, count: impl FnOnce(&mut Stack)) -> Owner {
    let in_scope = |stack: &mut Stack| {
        count(stack);
        stack.owner()
    };
    let owner =
        bookkeeping.is_for_the_program().then(|| with_existing_stack(bookkeeping, in_scope)?);
    let owner = owner.flatten().unwrap_or_else(|| {
        threads::holder_here(bookkeeping).map_or_else(Owner::default, Owner::without_calls)
    });
    if !call_stack::are_on() {
        return owner;
    }
    let traced = call_stack::traced(bookkeeping, owner.holder(), bytes);
    traced.and_then(|holder| owner.under(holder)).unwrap_or(owner)
}

#[inline]
fn enter(
    bookkeeping: &Bookkeeping,
    ledger: &Ledger,
    holder: &'static Holder,
    change: Change,
    birth: u64,
    now: Moment,
) {
    let size = if change.exact.unsigned_abs() >= LARGE_BYTES { Size::Large } else { Size::Small };
    let blocks = (change.exact + change.estimated).signum();
    let entry = Entry { holder, change, blocks, size: Some(size), birth, now };
    ledger.enter(bookkeeping, entry, || witness(bookkeeping));
}

/// Packed like the [`Block`] beside it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(Rust, packed(4))]
struct Address(u64);

/// Live blocks by their addresses.
#[derive(Debug)]
pub struct Blocks([CachePadded<Lock<ByNumber<Block, Address>>>; SHARDS]);

impl Default for Blocks {
    fn default() -> Self {
        Self::new()
    }
}

impl Blocks {
    /// An empty table.
    #[expect(clippy::large_stack_arrays, reason = "it is made once for each space")]
    pub const fn new() -> Self {
        Self([const { CachePadded::new(Lock::new(by_number())) }; SHARDS])
    }

    #[inline]
    fn shard(&self, address: u64) -> &Lock<ByNumber<Block, Address>> {
        &self.0[shard_index(address)]
    }

    /// Remembers a block, and gives the one that had its address.
    ///
    /// # Errors
    ///
    /// Gives the block back if memory has run out.
    #[inline]
    pub fn insert(&self, address: u64, block: Block) -> Result<Option<Block>, Block> {
        let _bookkeeping = Bookkeeping::begin();
        let mut blocks = self.shard(address).lock();
        match blocks.try_reserve(1) {
            Ok(()) => Ok(blocks.insert(Address(address), block)),
            Err(_) => Err(block),
        }
    }

    /// Takes a block out. Call it before the block is freed, when its address may be reused.
    #[inline]
    pub fn remove(&self, address: u64) -> Option<Block> {
        self.shard(address).lock().remove(&Address(address))
    }

    /// Takes out the blocks that `is_over` picks, and hands each to `end`.
    pub fn remove_all(&self, is_over: impl Fn(&Block) -> bool, mut end: impl FnMut(Block)) {
        for shard in &self.0 {
            shard.lock().extract_if(|_, block| is_over(block)).for_each(|(_, block)| end(block));
        }
    }

    /// The size of the blocks that `counts` picks. It looks at every block.
    pub fn sum(&self, counts: impl Fn(&Block) -> bool) -> u64 {
        let sum = |blocks: &ByNumber<Block, Address>| -> u64 {
            blocks.values().filter(|block| counts(block)).map(Block::bytes).sum()
        };
        self.0.iter().map(|shard| sum(&shard.lock())).sum()
    }
}

/// From bits that a map uses neither for the bucket nor for its tag.
#[inline]
fn shard_index(address: u64) -> usize {
    (mixed(address) >> 40) as usize % SHARDS
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_million_evenly_spaced_blocks_fit_in_64_mib() {
        for spacing in [256, 512, 4096, 2 << 20] {
            let mut counts = [0_usize; SHARDS];
            (0..1_000_000)
                .for_each(|index| counts[shard_index(0x7f00_0000_0000 + index * spacing)] += 1);
            let map = |&count| ByNumber::<u8>::with_capacity_and_hasher(count, <_>::default());
            let capacity: usize = counts.iter().map(|count| map(count).capacity()).sum();
            // A map fills seven buckets in eight, and each has a byte of its own.
            let bytes = capacity / 7 * 8 * (size_of::<(Address, Block)>() + 1);
            assert!(bytes < 64 << 20, "{bytes} bytes at a spacing of {spacing}");
        }
    }
}
