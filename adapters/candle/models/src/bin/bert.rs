//! Embeds sentences with BERT. One variable gives its memory by layer:
//!
//! ```text
//! eval "$(../install bert)"
//! MEMTRACE_SPANS=candle_transformers cargo run --release -p candle-models --bin bert [BATCH]
//! ```

use candle_models::Result;
use candle_models::bert::Embedder;

#[global_allocator]
static ALLOC: memtrace::Allocator = memtrace::Allocator::system();

const SENTENCES: [&str; 3] =
    ["The job ran out of memory.", "There was no RAM left for training.", "Otters hold hands."];

fn main() -> Result<()> {
    let _memtrace = memtrace::init();
    let size = std::env::args().nth(1).map_or(Ok(32), |word| {
        let size = word.parse().ok().filter(|&size| size >= SENTENCES.len());
        size.ok_or(format!("expected the batch's size, from 3, not {word:?}"))
    })?;
    let embedder = memtrace::resource_scope!("load", { Embedder::load()? });

    let batch: Vec<_> = SENTENCES.into_iter().cycle().take(size).collect();
    let embeddings = embedder.embed(&batch)?;
    let likeness = embeddings.matmul(&embeddings.t()?)?.get(0)?.to_vec1::<f32>()?;
    for (sentence, likeness) in SENTENCES.iter().zip(likeness) {
        println!("{likeness:5.2}  {sentence}");
    }
    Ok(())
}
