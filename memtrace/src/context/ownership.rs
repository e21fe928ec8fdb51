//! A block's birth and death, on any resource.

use std::sync::atomic::{AtomicBool, Ordering};

use super::call_stack;
use super::current::with_existing_stack;
use super::ledger::{Change, Ledger, Witness};
use super::owner::Owner;
use super::path::{Holder, OUTSIDE};
use super::stack::{Posting, Stack};
use super::tally::Tally;
use crate::base::guard::Bookkeeping;

static OWN_VRAM_IS_KNOWN: AtomicBool = AtomicBool::new(false);

/// Whether every device block is being charged and credited, so that calls have figures for them.
#[inline]
pub(crate) fn own_vram_is_known() -> bool {
    OWN_VRAM_IS_KNOWN.load(Ordering::Relaxed)
}

pub(crate) fn set_own_vram_known(is_known: bool) {
    OWN_VRAM_IS_KNOWN.store(is_known, Ordering::Relaxed);
}

/// Charges a new block to the calls that this thread is in, and says who those are.
#[inline]
pub(crate) fn charge(ledger: &Ledger, bytes: u64) -> Owner {
    let bookkeeping = Bookkeeping::begin();
    let mut owner = None;
    if bookkeeping.is_for_the_program() {
        with_existing_stack(&bookkeeping, |stack| {
            stack.count(ledger.tallies(Tally::allocation(bytes)));
            owner = stack.owner();
        });
    }
    let mut owner = owner.unwrap_or_default();
    if call_stack::are_on() {
        let traced = call_stack::traced(&bookkeeping, owner.holder(), bytes);
        owner = traced.and_then(|holder| owner.extended(holder, None)).unwrap_or(owner);
    }
    enter_block(&bookkeeping, ledger, owner.holder_in_ledger(), bytes as i64);
    owner
}

/// Credits a freed block, once each, to the calls that were open around its allocation and to those
/// that this thread is in.
#[inline]
pub(crate) fn credit(ledger: &Ledger, owner: Owner, bytes: u64) {
    move_level(ledger, &owner, -(bytes as i64));
    credit_calls(ledger, owner, bytes);
}

/// The ledger's half of [`credit`], which can be undone if the free then fails.
#[inline]
pub(crate) fn move_level(ledger: &Ledger, owner: &Owner, bytes: i64) {
    enter_block(&Bookkeeping::begin(), ledger, owner.holder_in_ledger(), bytes);
}

/// The calls' half of [`credit`].
#[inline]
pub(crate) fn credit_calls(ledger: &Ledger, owner: Owner, bytes: u64) {
    let (bookkeeping, free) = (Bookkeeping::begin(), ledger.tallies(Tally::free(bytes)));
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
    // Here, so that freeing our own records counts toward no scope.
    drop(owner);
}

/// Passes a block whose owner cannot be remembered to the memory outside scopes.
#[cold]
pub(crate) fn disown(ledger: &Ledger, owner: Owner, bytes: u64) {
    let bookkeeping = Bookkeeping::begin();
    enter_block(&bookkeeping, ledger, owner.holder_in_ledger(), -(bytes as i64));
    enter_block(&bookkeeping, ledger, &OUTSIDE, bytes as i64);
    drop(owner);
}

#[inline]
fn enter_block(bookkeeping: &Bookkeeping, ledger: &Ledger, holder: &'static Holder, bytes: i64) {
    holder.of_path().add_block(ledger.ordinal(), bytes);
    enter(bookkeeping, ledger, holder, Change::exact(bytes));
}

/// Enters a change in the ledger. If that makes a new peak, this thread's call has reached it.
#[inline]
pub(crate) fn enter(
    bookkeeping: &Bookkeeping,
    ledger: &Ledger,
    holder: &'static Holder,
    change: Change,
) {
    ledger.enter(bookkeeping, holder, change, || witness(bookkeeping));
}

/// Where this thread is.
pub(crate) fn witness(bookkeeping: &Bookkeeping) -> Witness {
    let innermost = with_existing_stack(bookkeeping, |stack| {
        let call = stack.top()?;
        Some(Witness { holder: call.path.holder(), fields: call.fields.clone() })
    });
    innermost.flatten().unwrap_or_default()
}

/// Who owns a small block that this thread is allocating. `None` outside scopes, unless the block
/// gets a call stack.
pub(crate) fn owner_here(bookkeeping: &Bookkeeping) -> Option<Owner> {
    let owner = with_existing_stack(bookkeeping, Stack::owner).flatten();
    if !call_stack::are_on() {
        return owner;
    }
    let around = owner.clone().unwrap_or_default();
    let traced = call_stack::traced(bookkeeping, around.holder(), 0);
    traced.and_then(|holder| around.extended(holder, None)).or(owner)
}

/// Tells the calls that were open around a sampled block, and that this thread is not in, that
/// `bytes` of their small blocks have been freed.
pub(crate) fn credit_sample(bookkeeping: &Bookkeeping, owner: &Owner, bytes: u64) {
    let post = |stack: &mut Stack| Stack::post_sampled_free(Some(stack), owner, bytes);
    if with_existing_stack(bookkeeping, post).is_none() {
        Stack::post_sampled_free(None, owner, bytes);
    }
}
