//! `track_malloc!` with no allocator of memtrace's.

#![cfg(all(target_os = "linux", target_env = "gnu"))]

mod cases;

memtrace::track_malloc!();

/// Whether Rust's blocks are counted apart from those of C.
const HAS_ALLOCATOR: bool = false;
