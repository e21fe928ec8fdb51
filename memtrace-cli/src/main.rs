//! The `memtrace` command.

mod destination;
mod diff;
mod doctor;
mod export;
mod fit;
mod flame;
mod input;
mod launch;
mod output;
mod report;
mod run;
mod timeline;
mod trace;
mod watch;

use std::process::ExitCode;

use clap::Parser;

/// Reads memtrace recordings: what each step cost, which one leaks, and where a job died.
///
/// To record a program that calls memtrace::init(), run it with MEMTRACE_RECORD=run.jsonl. To record
/// any other, use `memtrace run`.
#[derive(Debug, Parser)]
#[command(name = "memtrace", version)]
#[expect(clippy::doc_markdown, reason = "this is --help text, where backticks would be printed")]
enum Command {
    Run(launch::Args),
    Report(report::Args),
    Watch(watch::Args),
    Flame(flame::Args),
    Trace(trace::Args),
    Diff(diff::Args),
    Fit(fit::Args),
    Export(export::Args),
    /// List the GPUs and the CPU, with their memory.
    Devices,
    Doctor(doctor::Args),
}

impl Command {
    fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Run(args) => return launch::run(&args),
            Self::Report(args) => return report::run(&args),
            Self::Watch(args) => watch::run(&args)?,
            Self::Flame(args) => flame::run(&args)?,
            Self::Trace(args) => trace::run(&args)?,
            Self::Diff(args) => return diff::run(&args),
            Self::Fit(args) => fit::run(&args)?,
            Self::Export(args) => export::run(&args)?,
            Self::Devices => output::print(|out| {
                memtrace::devices().iter().try_for_each(|device| writeln!(out, "{device}"))
            })?,
            Self::Doctor(args) => return Ok(doctor::run(args)?),
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn main() -> ExitCode {
    Command::parse().run().unwrap_or_else(|error| {
        output::tell("error", format_args!("{error:#}"));
        ExitCode::from(output::ERROR)
    })
}
