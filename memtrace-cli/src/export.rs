//! `memtrace export`: recordings as CSV, with a row for each call.

mod cell;
mod columns;
mod keys;
mod table;

use std::path::PathBuf;

use anyhow::Result;
use memtrace_format::record::{Dropped, Record};
use memtrace_format::units::Bytes;
use memtrace_format::units::counted;

use crate::destination::Destination;
use crate::input::{self, Entry, Recording};
use crate::output;
use columns::Origin;
use table::Table;

/// Write CSV for pandas or a spreadsheet: a row for each call, a column for each figure and field.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// A recording, plain or gzipped, or - for standard input. All go into one table.
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// The file to write, or - for standard output.
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
}

/// Reads each file once, and then writes the table.
pub fn run(args: &Args) -> Result<()> {
    input::check_stdin_once(&args.files)?;
    let destination = Destination::new(&args.output)?;
    let mut table = Table::beside(&args.output)?;
    for file in &args.files {
        add_calls(&mut table, Recording::open(file)?)?;
    }
    destination.write(|out| table.write(out))
}

fn add_calls(table: &mut Table, recording: Recording) -> Result<()> {
    let origin = Origin::of(&recording);
    let (mut dropped, mut stray_times) = (Dropped::default(), 0);
    recording.read::<anyhow::Error>(|entry| {
        match entry {
            Entry::Record(Record::Report(report)) => table.add(report, &origin)?,
            Entry::Record(Record::DeviceTime(time)) => {
                stray_times += u64::from(!table.add_device_time(time)?);
            }
            Entry::Record(Record::Dropped(more)) => dropped = dropped.or_more(*more),
            _ => {}
        }
        Ok(())
    })?;

    let warn = |message| output::tell("warning", format_args!("{}: {message}", origin.recording));
    if dropped.bytes > 0 {
        let dropped = Bytes(dropped.bytes);
        warn(format!("older calls have no rows: {dropped} was dropped at the size cap"));
    }
    if dropped.unwritten_bytes > 0 {
        let unwritten = Bytes(dropped.unwritten_bytes);
        warn(format!("some calls have no rows: {unwritten} could not be written"));
    }
    if stray_times > 0 {
        let times = counted(stray_times, "device time");
        warn(format!("left out {times} whose call is missing, or thousands of calls earlier"));
    }
    table.end_recording()
}
