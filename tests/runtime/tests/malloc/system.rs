//! `track_malloc!` beside the allocator over `System`, whose blocks come from `malloc` too.

#![cfg(all(target_os = "linux", target_env = "gnu"))]

mod cases;

memtrace::track_malloc!();

#[global_allocator]
static ALLOC: memtrace::Allocator = memtrace::Allocator::system();

/// Whether Rust's blocks are counted apart from those of C.
const HAS_ALLOCATOR: bool = true;
