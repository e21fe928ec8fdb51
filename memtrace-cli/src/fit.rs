//! `memtrace fit`: the largest value of a field at which a scope stays within a limit.
//!
//! A `sweep` gathers the scope's calls, and `evidence` picks the peaks to learn from. Each of the
//! step's `phases` gets a `model`, and the `curve` is the highest of them. Where that meets the `room`
//! is the `answer`.

mod answer;
mod curve;
mod evidence;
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

use crate::{input, output};
use answer::Answer;
use question::Question;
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
