//! Where each thread is, and who owns the memory that it allocates, in whichever space.
//!
//! - A thread has one stack of frames, which gives a new call its [`path`] and adds up each open
//!   call's tally.
//! - A block remembers its owner: the path that allocated it, and the accounts through which another
//!   thread's free reaches the calls that were open then. [`blocks`] keeps them by address.
//! - Outside scopes, a block belongs to its thread.
//! - Each space has a [`ledger`] of what every path holds: now, at the peak, and by age.
//!
//! Nothing here aborts when memory has run out: a block loses its owner instead.
#![expect(clippy::inline_always, reason = "calls in here show in a `fast` scope's profile")]

mod account;
mod beacon;
pub mod blocks;
pub mod call_stack;
pub(crate) mod counters;
mod current;
pub mod epochs;
mod frame;
pub mod hash;
pub mod ledger;
mod owner;
pub mod path;
pub mod refusal;
mod stack;
mod tally;
mod threads;

pub use self::current::{
    Bookmark, Enclosing, Figures, Joined, Lineage, NewCall, Suspended, call_here, catch_up, close,
    close_plain, is_muted, open, open_plain, path_here, witness,
};
pub use self::frame::SiteId;
pub use self::ledger::Ledger;
pub use self::tally::Tallies;
