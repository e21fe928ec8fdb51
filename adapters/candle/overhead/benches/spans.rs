//! What it costs to make scopes of a model's spans:
//!
//! ```text
//! eval "$(../install bert)"
//! cargo bench -p candle-overhead --bench spans     # on a GPU, add `--features cuda`
//! ```

mod pairs;

use self::pairs::{Case, Effort, Result, compare};

const ON_A_GPU: bool = cfg!(feature = "cuda");
const QUIET: (&str, &str) = ("RUST_LOG", "warn");
/// Left to itself, glibc gives the heap's top back after each layer or it does not, by where some
/// small block happens to lie. That is worth a tenth of BERT's time, and the length of a path decides it.
const STEADY_HEAP: (&str, &str) = (
    "GLIBC_TUNABLES",
    "glibc.malloc.trim_threshold=0x40000000:glibc.malloc.mmap_threshold=0x2000000",
);
const CHOSEN: (&str, &str) = ("MEMTRACE_SPANS", "candle_transformers");
const NOT_CHOSEN: (&str, &str) = ("MEMTRACE_SPANS", "another_model");

fn main() -> Result<()> {
    let programs = [env!("CARGO_BIN_EXE_forward_with"), env!("CARGO_BIN_EXE_forward_without")];
    let large = if ON_A_GPU { 256 } else { 4 };
    println!("| Model | Spans | Pass | Without memtrace | Ratio | 95% interval |");
    println!("|---|---|--:|--:|--:|--:|");
    for (batch, steps_a_turn, spans, variables) in [
        (Some(large), 1, "Scopes", &[CHOSEN, QUIET, STEADY_HEAP][..]),
        (Some(1), if ON_A_GPU { 8 } else { 1 }, "Scopes", &[CHOSEN, QUIET, STEADY_HEAP]),
        (None, 8, "Scopes", &[CHOSEN, QUIET]),
        (None, 8, "Not chosen", &[NOT_CHOSEN, QUIET]),
    ] {
        let model = batch.map_or("Llama, a token".into(), |it| format!("BERT, a batch of {it}"));
        let case = Case { programs, batch, steps_a_turn, variables };
        println!("| {model} | {spans} | {} |", compare(&case, &Effort::asked_for())?);
    }
    Ok(())
}
