//! `memtrace watch`: follows recordings while they are written.

mod follower;
mod job;
mod page;
mod plain;
mod process;
mod screen;
mod status;
mod terminal;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

use follower::Follower;
use terminal::Terminal;

/// The recorder takes a sample about this often.
const REFRESH: Duration = Duration::from_secs(1);
const SNAPSHOT: Duration = Duration::from_secs(10);

/// Follow a running job: its memory, owners, open scopes, leaks and the time left.
///
/// Without a terminal it prints snapshots, and ends when the runs have.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// A recording, which need not exist yet. Several are the ranks of one job.
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// The time between updates [default: 1, or 10 without a terminal].
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    interval: Option<Duration>,
    /// Presume a run dead after this long without a record, if its process is on another host.
    #[arg(long, value_name = "SECONDS", value_parser = seconds, default_value = "60")]
    timeout: Duration,
}

/// Follows the files until the user quits, or without a terminal, until their runs are over.
pub fn run(args: &Args) -> Result<()> {
    let Args { files, interval, timeout } = args;
    if let Some(terminal) = Terminal::take()? {
        return screen::run(terminal, files, *timeout, interval.unwrap_or(REFRESH));
    }
    let interval = interval.unwrap_or(SNAPSHOT);
    plain::run(Follower::of_each(files, *timeout), interval.min(REFRESH), interval)
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.01..=1e9).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("expected a number of seconds, from 0.01 to 1e9")
}
