//! Where each thread is, and who owns the memory that it allocates, whatever the resource.
//!
//! - A thread has one [`stack`] of frames, which gives a new call its [`path`] and adds up each
//!   open call's [`tally`].
//! - A block remembers its [`owner`]: the path that allocated it, and the [`account`]s through
//!   which another thread's free reaches the calls that were open then.
//! - Each resource has a [`ledger`] of what every path holds, now and at the peak.
//!
//! The allocator and the CUDA listener call [`charge`] and [`credit`]. Neither aborts when memory
//! has run out: a block loses its owner instead.

#![expect(clippy::inline_always, reason = "calls in here show in a `fast` scope's profile")]

mod account;
pub(crate) mod call_stack;
pub(crate) mod census;
pub(crate) mod counters;
mod current;
pub(crate) mod epochs;
mod frame;
pub(crate) mod ledger;
mod owner;
mod ownership;
pub(crate) mod path;
pub(crate) mod refusal;
mod stack;
mod stock;
mod tally;

pub(crate) use self::current::{
    Enclosing, Figures, Joined, Lineage, Moment, NewCall, Suspended, catch_up, close, close_plain,
    is_muted, open, open_futures, open_plain, path_here,
};
pub(crate) use self::frame::SiteId;
pub(crate) use self::ledger::Ledger;
pub(crate) use self::owner::Owner;
pub(crate) use self::ownership::{
    charge, credit, credit_calls, credit_sample, disown, enter, move_level, own_vram_is_known,
    owner_here, set_own_vram_known, witness,
};
pub(crate) use self::tally::Tallies;
