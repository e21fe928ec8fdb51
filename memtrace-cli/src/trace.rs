//! `memtrace trace`: recordings as Chrome trace JSON, which Perfetto opens.

mod device;
mod event;
mod gap;
mod owners;
mod process;
mod writer;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::destination::Destination;
use crate::input::{self, Entry, Recording};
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

/// A recording whose header has been read.
struct Input<'a> {
    path: &'a Path,
    start_unix_ms: u64,
    /// Kept open only if it cannot be read twice: a job may have more ranks than a process may
    /// have descriptors.
    stream: Option<Recording>,
}

impl<'a> Input<'a> {
    fn peek(path: &'a Path) -> Result<Self> {
        let recording = Recording::open(path)?;
        let start_unix_ms = recording.header.start_unix_ms;
        Ok(Self { path, start_unix_ms, stream: (!recording.can_reopen).then_some(recording) })
    }
}

/// Converts the files as it reads them.
pub fn run(args: &Args) -> Result<()> {
    input::check_stdin_once(&args.files)?;
    let destination = Destination::new(&args.output)?;
    // Every header first: the trace's clock starts with the earliest.
    let inputs: Vec<_> = args.files.iter().map(|file| Input::peek(file)).collect::<Result<_>>()?;
    let origin_ms = inputs.iter().map(|input| input.start_unix_ms).min().unwrap_or_default();

    destination.write(|out| {
        let mut events = Events::begin(out)?;
        let mut pids = HashSet::new();
        for input in inputs {
            let recording = input.stream.map_or_else(|| Recording::open(input.path), Ok)?;
            // Ranks on different machines, or in containers, can have the same one.
            let mut pid = u64::from(recording.header.pid).max(1);
            while !pids.insert(pid) {
                pid += 1;
            }
            let mut process = Process::new(&mut events, &recording, pid, origin_ms);
            recording.read::<anyhow::Error>(|entry| {
                match entry {
                    Entry::Record(record) => process.add(record)?,
                    Entry::Checkpoint(checkpoint) => process.restore(&checkpoint)?,
                    Entry::DamagedLine => process.note_damaged_line(),
                }
                Ok(())
            })?;
            process.finish()?;
        }
        Ok(events.end()?)
    })
}
