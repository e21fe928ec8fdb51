//! Feeds a recording to the library's analysis.

use std::path::Path;

use memtrace::__private::analysis::{Analysis, Run};
use memtrace::__private::recording::Record;

use crate::input::{self, Entry, Recording};

/// Reads a whole recording, and shows each record to `observe` on the way. Of those that are
/// missing, it is shown the ones that a checkpoint keeps: the last peaks, failures and sample.
pub fn read(path: &Path, mut observe: impl FnMut(Record<'_>)) -> Result<Run, input::Error> {
    read_entries(path, |entry| match entry {
        Entry::Record(record) => observe(*record),
        Entry::Checkpoint(checkpoint) => {
            checkpoint.analysis.latest_records().for_each(&mut observe);
        }
        Entry::DamagedLine => {}
    })
}

/// Reads a whole recording, and shows each entry to `observe` on the way.
pub fn read_entries(path: &Path, mut observe: impl FnMut(&Entry<'_>)) -> Result<Run, input::Error> {
    let recording = Recording::open(path)?;
    let file = recording.name.clone();
    let mut analysis = Analysis::default();
    recording.read::<input::Error>(|entry| {
        observe(&entry);
        add(&mut analysis, entry);
        Ok(())
    })?;
    Ok(analysis.run(file))
}

/// Adds a recording's next entry to its analysis.
pub fn add(analysis: &mut Analysis, entry: Entry<'_>) {
    match entry {
        Entry::Record(record) => analysis.add(record),
        Entry::Checkpoint(checkpoint) => analysis.restore(checkpoint.analysis),
        Entry::DamagedLine => analysis.note_damaged_line(),
    }
}
