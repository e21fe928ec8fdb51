//! The adapter on a real libtorch. One binary, because each takes seconds to link.

mod cpu;
mod example;
mod probe;
mod size;
mod tensors;

#[global_allocator]
static ALLOC: memtrace::Allocator = memtrace::Allocator::system();
