//! Who is running, and who owns each block. It knows no GPU and no subscriber.
//!
//! - [`base`] is what the rest stands on: system calls, the clock, locks that survive `fork`.
//! - [`context`] has each thread's calls, and a ledger for each space.
//! - [`heap`] is the global allocator, which feeds the heap's ledger.
//!
//! Programs use it through the `memtrace` crate. Only what that re-exports is public API.

#![expect(clippy::missing_errors_doc, reason = "each error is the system's own")]

pub mod base;
pub mod context;
pub mod heap;
