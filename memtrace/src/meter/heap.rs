//! The host heap.
//!
//! [`allocator`] sees every block. A small one touches only the thread's counters, which reach the
//! process's [`total`] in batches, unless it is [`sampled`]. A [`large`] one is charged to an owner,
//! which it remembers.

mod allocator;
mod large;
mod marks;
mod reserve;
mod sampled;
mod total;

pub use self::allocator::Allocator;
pub(crate) use self::total::{ProcessWindow, flush, is_installed, process_bytes};
