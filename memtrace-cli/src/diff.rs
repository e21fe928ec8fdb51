//! `memtrace diff`: what changed between two runs, and whether that should fail a build.

mod change;
mod compare;
mod conclusion;
mod owners;
mod text;
mod verdicts;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};

use crate::{input, output, run};
use change::{Percent, Thresholds};
use compare::Comparison;
use conclusion::Conclusion;

/// Compare two runs. Exit with 1 if memory grew, or the new one leaks or dies, and with 2 if that cannot be decided.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The recording to compare against, or - for standard input.
    base: PathBuf,
    /// The recording to judge, or - for standard input.
    new: PathBuf,
    /// Fail when a memory figure grows by more than this.
    #[arg(long, value_name = "PERCENT", default_value = "10%", allow_hyphen_values = true)]
    fail_above: Percent,
    /// Also fail when a scope's median time grows by more than this.
    #[arg(long, value_name = "PERCENT", allow_hyphen_values = true)]
    fail_time_above: Option<Percent>,
}

/// Prints the comparison, and returns the verdict as the status.
pub fn run(args: &Args) -> Result<ExitCode> {
    input::check_stdin_once([&args.base, &args.new])?;
    let (base, new) = (run::read(&args.base, |_| {})?, run::read(&args.new, |_| {})?);
    let is_broken = conclusion::is_broken(&base, &new);
    // A check that compared nothing must not pass.
    for run in [&base, &new] {
        ensure!(
            is_broken || run.overview.scopes.iter().any(|stats| stats.reports > 0),
            "no scope reported in {}, so nothing can be judged: {}",
            run.file,
            if run.ended {
                "the program ran none, or its log filter leaves out the target `memtrace`"
            } else {
                "the run was cut off before one had ended, or its log filter leaves them out"
            }
        );
    }
    let limits = Thresholds { memory: args.fail_above, time: args.fail_time_above };
    let comparison = Comparison::new(&base, &new, limits);
    ensure!(
        is_broken || comparison.judged_anything(),
        "{} and {} have no memory figure of any scope in common, so nothing can be judged",
        base.file,
        new.file
    );

    let conclusion = Conclusion::new(comparison.failures(), &base, &new);
    output::print(|out| {
        writeln!(out, "{}\n", text::table(&comparison))?;
        for (side, run) in [("base", &base), ("new", &new)] {
            run.caveats().iter().try_for_each(|caveat| writeln!(out, "note: {side}: {caveat}"))?;
        }
        comparison.peaks.iter().filter_map(text::blame).try_for_each(|it| writeln!(out, "{it}"))?;
        comparison.verdicts.iter().try_for_each(|verdict| writeln!(out, "{verdict}"))?;
        let time = limits.time.map(|time| format!(", time {time}")).unwrap_or_default();
        writeln!(out, "{conclusion} (allowed growth: memory {}{time})", limits.memory)
    })?;
    Ok(conclusion.status())
}
