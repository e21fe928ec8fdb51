//! The adapter, and memtrace itself, on candle.

mod device;
mod example;
mod leaks;
#[path = "../../examples/train/model.rs"]
mod model;
mod size;
#[path = "../../examples/train/step.rs"]
mod step;
#[path = "../../examples/train/trainer.rs"]
mod trainer;

#[global_allocator]
static ALLOC: memtrace::Allocator = memtrace::Allocator::system();
