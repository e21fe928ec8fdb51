//! Prints the median time of a token, in nanoseconds. Under `MEMTRACE=off` nothing is tracked.

use std::error::Error;
use std::time::Instant;

use llama_example::{Model, gguf};

#[global_allocator]
static ALLOC: memtrace::Allocator = memtrace::Allocator::system();
memtrace::track_malloc!();

fn main() -> Result<(), Box<dyn Error>> {
    let _memtrace = memtrace::init();
    let file = gguf::write_model()?;
    let model = Model::load(file.path())?;
    let mut context = model.context(256);
    let mut times = [(); 25].map(|()| {
        let start = Instant::now();
        memtrace::resource_scope!("decode", { context.decode(&mut [7]) });
        start.elapsed().as_nanos()
    });
    times.sort_unstable();
    println!("{}", times[times.len() / 2]);
    Ok(())
}
