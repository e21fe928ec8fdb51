//! The summary, the leak verdict and the recorder.

mod deaths;
mod floors;
mod leaks;
mod mishaps;
mod owners;
mod pipes;
mod recorder;
mod resident;
mod summary;
mod wrappers;

#[global_allocator]
static ALLOC: memtrace::Allocator = memtrace::Allocator::system();
