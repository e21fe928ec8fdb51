//! `memtrace report`: the summary and the verdicts, as text, JSON or a page.

mod answer;
mod chart;
mod check;
mod growth;
mod html;
mod job;
mod reading;
mod section;
mod text;
mod tree;

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use crate::destination::Destination;
use crate::{flame, input, output};
use job::Job;
pub use text::layout;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub use text::write_run;

/// Print what each scope cost, what leaks, and where the run ended.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// A recording, plain or gzipped, or - for standard input. Several are the ranks of one job.
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// List every scope. Without it, a long table keeps the largest and those that a finding names.
    #[arg(long)]
    all: bool,
    /// Print JSON.
    #[arg(long)]
    json: bool,
    /// Write one page with charts, which works offline, to OUT (- for standard output).
    #[arg(long, value_name = "OUT", conflicts_with = "json")]
    html: Option<PathBuf>,
    /// Exit with 1 if a run leaks, runs out of memory, panics or is cut short, and with 2 if records are missing.
    #[arg(long)]
    check: bool,
}

/// Reads every file, then reports on them together.
pub fn run(args: &Args) -> Result<ExitCode> {
    input::check_stdin_once(&args.files)?;
    let job = match &args.html {
        Some(page) => html::write(Destination::new(page)?, &args.files)?,
        None => print(args)?,
    };
    Ok(if args.check { check::status(&job) } else { ExitCode::SUCCESS })
}

fn print(args: &Args) -> Result<Job> {
    let runs = args.files.iter().map(|file| flame::read_with_call_sites(file));
    let job = Job::new(runs.collect::<Result<_, _>>()?);
    output::print(|out| {
        if args.json {
            serde_json::to_writer_pretty(&mut *out, &job)?;
            writeln!(out)
        } else {
            text::write(out, &job, layout(&io::stdout(), args.all))
        }
    })?;
    Ok(job)
}
