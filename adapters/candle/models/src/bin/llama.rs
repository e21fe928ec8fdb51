//! Generates tokens with a small Llama. One variable gives its memory by layer:
//!
//! ```text
//! MEMTRACE_SPANS=candle_transformers cargo run --release -p candle-models --bin llama
//! ```

use candle_models::Result;
use candle_models::llama::Generator;

#[global_allocator]
static ALLOC: memtrace::Allocator = memtrace::Allocator::system();

fn main() -> Result<()> {
    let _memtrace = memtrace::init();
    let generator = memtrace::resource_scope!("load", { Generator::new()? });
    let prompt: Vec<_> = (0..256).collect();
    println!("{:?}", generator.generate(&prompt, 16)?);
    Ok(())
}
