//! Finds out where llama.cpp's memory goes: the weights, the KV cache and the buffers.
//!
//! ```text
//! eval "$(../install llama)"    # sets LLAMA_CPP
//! cargo run --example decode
//! ```

use std::error::Error;

use llama_example::{Model, gguf};
use memtrace::resource_scope;

#[global_allocator]
static ALLOC: memtrace::Allocator = memtrace::Allocator::system();
memtrace::track_malloc!();

fn main() -> Result<(), Box<dyn Error>> {
    let file = gguf::write_model()?;
    let _memtrace = memtrace::init();
    let model = resource_scope!("load_model", { Model::load(file.path())? });
    let tokens = 4096;
    let mut context = resource_scope!("new_context", fields(tokens), { model.context(tokens) });
    resource_scope!("prefill", { context.decode(&mut [5; 16]) });
    for _ in 0..10 {
        resource_scope!("decode", { context.decode(&mut [7]) });
    }
    Ok(())
}
