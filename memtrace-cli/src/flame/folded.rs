//! Folded stacks: `train_step;forward;Tensor::matmul 1048576`.

use std::collections::BTreeMap;
use std::io::{self, Write};

use super::profile::{Profile, Weight};

/// Writes a line for each stack, in alphabetical order.
pub fn write(out: &mut dyn Write, profile: &Profile) -> io::Result<()> {
    // The format has no escapes of its own, so this is the one that control characters have here.
    let names: Vec<_> = profile.frames.iter().map(|it| it.name.replace(';', r"\u{3b}")).collect();
    // Stacks that differ only in their source lines read the same.
    let mut lines = BTreeMap::<_, Weight>::new();
    for (stack, &weight) in &profile.stacks {
        let names: Vec<_> = stack.iter().map(|&frame| names[frame].as_str()).collect();
        lines.entry(names).or_default().add(weight);
    }
    lines.iter().try_for_each(|(names, it)| writeln!(out, "{} {}", names.join(";"), it.bytes))
}
