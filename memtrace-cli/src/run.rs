//! What one process's recording adds up to.

mod caveats;
mod job;
mod last_moments;
mod memory;
mod open;
mod reader;
mod summary;

use std::path::Path;

use memtrace_format::record::Record;

pub use self::caveats::describe_process;
pub use self::job::{Fullest, fullest, resources_in};
pub use self::memory::Memory;
pub use self::open::OpenCalls;
pub use self::reader::Reader;
pub use self::summary::Run;
use crate::input::{self, Entry, Recording};

/// Reads a whole recording, and shows each record to `observe` on the way.
pub fn read(path: &Path, mut observe: impl FnMut(Record<'_>)) -> Result<Run, input::Error> {
    read_entries(path, |entry| {
        if let Entry::Record(record) = entry {
            observe(*record);
        }
    })
}

/// Reads a whole recording, and shows each entry to `observe` on the way.
pub fn read_entries(path: &Path, mut observe: impl FnMut(&Entry<'_>)) -> Result<Run, input::Error> {
    let recording = Recording::open(path)?;
    let (file, mut reader) = (recording.name.clone(), Reader::default());
    recording.read::<input::Error>(|entry| {
        observe(&entry);
        reader.add(entry);
        Ok(())
    })?;
    Ok(reader.run(file))
}
