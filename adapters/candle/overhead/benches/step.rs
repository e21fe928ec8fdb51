//! Times the example's step with memtrace and without.

mod pairs;

use self::pairs::{Case, Comparison, Effort, Result, compare};

fn main() -> Result<()> {
    let programs = [env!("CARGO_BIN_EXE_with"), env!("CARGO_BIN_EXE_without")];
    let (case, effort) =
        (Case { programs, batch: None, steps_a_turn: 1, variables: &[] }, Effort::asked_for());
    let Comparison { with_ns, without_ns, ratio, low, high } = compare(&case, &effort)?;
    println!("{} pairs of processes, {} steps each, in turn", effort.pairs, effort.timed_turns);
    println!("with memtrace {:.3} ms a step, without {:.3} ms", with_ns / 1e6, without_ns / 1e6);
    println!("ratio {ratio:.4}, 95% confidence interval {low:.4} to {high:.4}");
    println!("ROW {with_ns:.0} {without_ns:.0} {ratio:.4}");
    Ok(())
}
