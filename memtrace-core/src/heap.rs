//! The host heap.
//!
//! The [`Allocator`] sees Rust's blocks, and [`native`] those of C and C++. A small one touches only
//! the thread's counters, which reach the process's total in batches, unless a sample picks it. A
//! large one is charged to an owner.

mod allocator;
mod count;
pub mod foreign;
mod marks;
pub mod native;
mod owned;
mod reserve;
mod sample;
mod total;

pub use self::allocator::Allocator;
pub use self::total::{ProcessWindow, flush, is_installed, process_bytes};
pub use self::total::{native_bytes, rust_bytes, tracks_malloc};
