//! The layers, and setting them up.

mod builder;
mod deaths;
mod floors;
mod leaks;
mod methods;
mod mishaps;
mod owners;
mod pipes;
mod recorder;
mod resident;
mod silenced;
mod spaces;
mod spans;
mod summary;
mod wrappers;

#[global_allocator]
static ALLOC: memtrace::Allocator = memtrace::Allocator::system();
