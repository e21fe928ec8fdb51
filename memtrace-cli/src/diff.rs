//! `memtrace diff`: what changed between two runs, and whether that should fail a build.

mod change;
mod compare;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use memtrace::__private::render::counted;
use memtrace::__private::units::Printable;

use crate::{input, output, run};
use change::{Change, Percent, Thresholds};
use compare::Comparison;

/// Compare two runs. Exit with 1 if memory grew or a new leak appeared, and with 2 on an error.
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
    let thresholds = Thresholds { memory: args.fail_above, time: args.fail_time_above };
    let comparison = Comparison::new(&base, &new, thresholds);
    // A check that compared nothing must not pass.
    ensure!(
        comparison.judged_anything(),
        "{} and {} have no memory figure of any scope in common, so nothing can be judged",
        base.file,
        new.file
    );

    output::print(|out| {
        writeln!(out, "{}\n", table(&comparison))?;
        for (side, run) in [("base", &base), ("new", &new)] {
            run.caveats().iter().try_for_each(|caveat| writeln!(out, "note: {side}: {caveat}"))?;
        }
        write_verdict(out, &comparison, thresholds)
    })?;
    Ok(if comparison.failures() == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn table(comparison: &Comparison<'_>) -> String {
    let rows = comparison.scopes.iter().flat_map(|scope| {
        let path = Printable(scope.path).to_string();
        if let Some(side) = scope.only_in {
            let mut row = vec![String::new(); 6];
            (row[0], row[5]) = (path, side.not_compared().to_owned());
            return vec![row];
        }
        let paths = std::iter::once(path).chain(std::iter::repeat(String::new()));
        paths.zip(&scope.changes).map(|(path, change)| row(path, change)).collect()
    });
    let header = ["scope", "figure", "base", "new", "change", ""];
    output::columns(&header, rows, |column| (2..5).contains(&column))
}

fn row(path: String, change: &Change) -> Vec<String> {
    let [base, new] = change.values();
    vec![path, change.figure.clone(), base, new, change.difference(), change.remark().to_owned()]
}

fn write_verdict(
    out: &mut dyn Write,
    comparison: &Comparison<'_>,
    limits: Thresholds,
) -> io::Result<()> {
    for leak in &comparison.leaks {
        writeln!(out, "{}: {}", leak.status, leak.leak.to_string().trim_end())?;
    }
    let time = limits.time.map(|time| format!(", time {time}")).unwrap_or_default();
    let allowed = format!("allowed growth: memory {}{time}", limits.memory);
    match comparison.failures() {
        0 => writeln!(out, "ok: no regression ({allowed})"),
        count => writeln!(out, "FAIL: {} ({allowed})", counted(count, "regression")),
    }
}
