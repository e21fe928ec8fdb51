//! `memtrace fit`: the largest value of a field at which a scope stays within a limit.
//!
//! A `sweep` gathers the scope's calls, and `evidence` picks the peaks to learn from. Each of the
//! step's `phases` gets a `model`, and the `curve` is the highest of them. Where that meets the `room`
//! is the `answer`.

mod answer;
mod curve;
mod evidence;
mod filling;
mod formula;
mod gauge;
mod least_squares;
mod limit;
mod model;
mod others;
mod owners;
mod phases;
mod question;
mod room;
mod scatter;
mod subject;
mod sweep;
mod tally;
mod text;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args as _, FromArgMatches};
use memtrace_format::units::Printable;
use serde::Serialize;

use crate::{input, output};
use answer::Answer;
use question::{Question, Value};
pub use scatter::{Scatter, Scatters};
use sweep::Sweep;

/// Learn from a few small steps how a scope's peak grows, and give the largest size that fits.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// A recording, plain or gzipped, or - for standard input. All count as one sweep.
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    question: Question,
    /// Print JSON, in which "largest" is the answer.
    #[arg(long)]
    json: bool,
}

/// Prints the answer, or fails with what to record in order to get one.
pub fn run(args: &Args) -> Result<()> {
    input::check_stdin_once(&args.files)?;
    args.question.check()?;
    let sweep = Sweep::read(&args.files, &args.question)?;
    let answer = Answer::new(&sweep, &args.question)?;
    output::print(|out| {
        if args.json {
            serde_json::to_writer_pretty(&mut *out, &answer)?;
            writeln!(out)
        } else {
            text::write(out, &answer)
        }
    })
}

/// The figures of an answer that a plot shows.
#[derive(Debug, Serialize)]
pub struct Fits {
    largest: Value,
    /// The fields that are held, each as ` at context=1024`.
    held: String,
    peak_bytes: u64,
    limit_bytes: u64,
}

/// Answers a question that is given as the options of the command.
pub fn ask(files: &[PathBuf], options: &[String]) -> Result<Fits> {
    let command = Question::augment_args(clap::Command::new("fit").no_binary_name(true));
    let question = Question::from_arg_matches(&command.try_get_matches_from(options)?)?;
    question.check()?;
    let sweep = Sweep::read(files, &question)?;
    let answer = Answer::new(&sweep, &question)?;
    let held = Printable(&text::held(&answer)).to_string();
    Ok(Fits {
        largest: answer.largest,
        held,
        peak_bytes: answer.peak_bytes,
        limit_bytes: answer.room.limit,
    })
}
