//! Heap figures, with memtrace's allocator over the system's.

mod allocator;
mod budgets;
mod carrying;
mod depth;
mod exhaustion;
mod futures;
mod model;
mod owners;
mod peak_owners;
mod peaks;
mod process;
mod rss_peak;

#[global_allocator]
static ALLOC: memtrace::Allocator = memtrace::Allocator::system();
