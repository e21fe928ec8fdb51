//! What whole programs are told of their memory.

mod generated;
mod programs;

#[global_allocator]
static ALLOC: memtrace::Allocator = memtrace::Allocator::system();
