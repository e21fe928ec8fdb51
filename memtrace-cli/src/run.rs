//! Feeds a recording to the library's analysis.

use std::path::Path;

use memtrace::__private::analysis::{Analysis, Run};
use memtrace::__private::recording::Record;

use crate::input::{self, DamagedLine, Recording};

/// Reads a whole recording, and shows each record to `observe` on the way.
pub fn read(path: &Path, mut observe: impl FnMut(Record<'_>)) -> Result<Run, input::Error> {
    let recording = Recording::open(path)?;
    let file = recording.name.clone();
    let mut analysis = Analysis::default();
    recording.read::<input::Error>(|line| {
        match line {
            Ok(record) => {
                observe(record);
                analysis.add(record);
            }
            Err(DamagedLine) => analysis.note_damaged_line(),
        }
        Ok(())
    })?;
    Ok(analysis.run(file))
}
