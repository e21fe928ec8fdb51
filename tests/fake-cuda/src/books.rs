//! The driver's books, a file for each kind of thing that it keeps track of.

pub mod blocks;
pub mod contexts;
pub mod events;
pub mod graphs;
pub mod pinned;
pub mod pools;
pub mod streams;
pub mod virtual_memory;
