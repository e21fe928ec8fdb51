//! What scopes add to a step on a GPU, when they wait for it and when they do not:
//!
//! ```text
//! cargo bench -p candle-overhead --features cuda --bench waiting [-- LARGE_BATCH]
//! ```
//!
//! The small step is bound by kernel launches, and the large one by the GPU. Each of two processes
//! holds the large step's activations, so a small card needs a smaller `LARGE_BATCH`.

mod pairs;

use self::pairs::{Case, Effort, Result, compare};

const ON_A_GPU: bool = cfg!(feature = "cuda");
const SMALL_BATCH: usize = if ON_A_GPU { 8 } else { 1 };
const LARGE_BATCH: usize = if ON_A_GPU { 1024 } else { 2 };
/// Only within a turn can the host run ahead of the GPU, which is what a wait takes from it.
const STEPS_A_TURN: usize = if ON_A_GPU { 5 } else { 2 };
const DEFERRED: &[(&str, &str)] = &[("MEMTRACE_SYNC", "deferred")];

fn main() -> Result<()> {
    if std::env::var_os("MEMTRACE_SYNC").is_some() {
        return Err("unset MEMTRACE_SYNC, which would change the default rows".into());
    }
    // `cargo test` passes on its filter, which is no size.
    let is_a_benchmark = std::env::args().any(|word| word == "--bench");
    let large = match std::env::args().skip(1).find(|word| is_a_benchmark && !word.starts_with('-'))
    {
        None => LARGE_BATCH,
        Some(word) => (word.parse().ok().filter(|&size| size > 0))
            .ok_or_else(|| format!("expected the large batch's size, from 1, not {word:?}"))?,
    };
    if !ON_A_GPU {
        println!(
            "On the CPU, where no scope waits and no target applies. Add `--features cuda`.\n"
        );
    }

    println!("| Batch | Scopes | Step | Untracked | Ratio | 95% interval | At most |");
    println!("|--:|---|--:|--:|--:|--:|--:|");
    for (batch, scopes, variables, most) in [
        (SMALL_BATCH, "Default", &[][..], 1.10),
        (SMALL_BATCH, "Deferred", DEFERRED, 1.05),
        (large, "Default", &[], 1.10),
        (large, "Deferred", DEFERRED, 1.01),
    ] {
        let programs = [env!("CARGO_BIN_EXE_with"), env!("CARGO_BIN_EXE_without")];
        let case = Case { programs, batch: Some(batch), steps_a_turn: STEPS_A_TURN, variables };
        let comparison = compare(&case, &Effort::asked_for())?;
        let target = match (ON_A_GPU, comparison.ratio > most) {
            (false, _) => String::new(),
            (true, false) => format!("{most:.2}×"),
            (true, true) => format!("{most:.2}×, **missed**"),
        };
        println!("| {batch} | {scopes} | {comparison} | {target} |");
    }
    Ok(())
}
