//! Call stacks for blocks, under `MEMTRACE_STACKS=on`.
//!
//! A block that the `allowance` has time for gets a holder of its own, which the `interner`
//! makes once for each path and stack. The stack comes from the system's `unwinder`, or from a
//! `shortcut` through frames that the unwinder has been through before.
//!
//! All of it runs inside the allocator. It takes no lock of memtrace's and is called with none held,
//! so a thread that allocates while it holds the loader's lock never waits for one that unwinds.

mod allowance;
mod calls;
mod capture;
mod interner;
mod shortcut;
mod unwinder;

pub use self::calls::MAX_CALLS;
pub use self::capture::{are_on, start, suspended, traced};
pub use self::unwinder::is_in_handle_alloc_error;
