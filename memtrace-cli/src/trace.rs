//! `memtrace trace`: recordings as Chrome trace JSON, which Perfetto opens.

mod event;
mod process;

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::Result;

use crate::destination::Destination;
use crate::input::{self, DamagedLine, Recording};
use event::Events;
use process::Process;

/// Write a Chrome trace with memory counters, to open in Perfetto.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// A recording, plain or gzipped, or - for standard input. Each becomes a process.
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// The file to write, or - for standard output.
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
}

/// Converts the files as it reads them.
pub fn run(args: &Args) -> Result<()> {
    input::check_stdin_once(&args.files)?;
    let destination = Destination::new(&args.output)?;
    // Every header first: the trace's clock starts with the earliest.
    let recordings: Vec<_> =
        args.files.iter().map(|file| Recording::open(file)).collect::<Result<_, _>>()?;
    let origin_ms = recordings.iter().map(|it| it.header.start_unix_ms).min().unwrap_or_default();

    destination.write(|out| {
        let mut events = Events::begin(out)?;
        let mut pids = HashSet::new();
        for recording in recordings {
            // Ranks on different machines, or in containers, can have the same one.
            let mut pid = u64::from(recording.header.pid).max(1);
            while !pids.insert(pid) {
                pid += 1;
            }
            let mut process = Process::new(&mut events, &recording, pid, origin_ms);
            recording.read::<anyhow::Error>(|line| {
                match line {
                    Ok(record) => process.add(record)?,
                    Err(DamagedLine) => process.note_damaged_line(),
                }
                Ok(())
            })?;
            process.finish()?;
        }
        Ok(events.end()?)
    })
}
