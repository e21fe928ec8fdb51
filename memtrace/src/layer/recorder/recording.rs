//! One process's recording, which goes on after any failure that passes.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::essentials::{Essentials, require_memory};
use super::file::RecordingFile;
use super::line;
use super::retry::Retry;
use super::stream::Stream;
use crate::model::record::{Header, Record};

/// Set aside for a line, so that a failed allocation can be recorded without another.
const LINE_BYTES: usize = 64 << 10;

#[derive(Debug)]
pub(super) struct Recording {
    path: PathBuf,
    max_bytes: u64,
    /// `None` until it can be opened.
    destination: Option<Destination>,
    opening: Retry,
    essentials: Essentials,
    line: Vec<u8>,
}

#[derive(Debug)]
enum Destination {
    File(RecordingFile),
    Stream(Stream),
}

impl Recording {
    pub(super) fn new(path: &Path, header: &Header, max_bytes: u64) -> Self {
        Self {
            path: path.to_owned(),
            max_bytes,
            destination: None,
            opening: Retry::default(),
            essentials: Essentials::new(header),
            line: Vec::with_capacity(LINE_BYTES),
        }
    }

    /// Writes a record. One that cannot be written still counts in the next checkpoint.
    pub(super) fn add(&mut self, record: Record<'_>) -> io::Result<()> {
        line::write(record, &mut self.line);
        let written = self.write(matches!(record, Record::End(_)));
        self.essentials.add(record, &self.line, written.as_ref().ok().copied());
        if self.line.capacity() > LINE_BYTES {
            self.line.clear();
            self.line.shrink_to(LINE_BYTES);
        }
        written.map(drop)
    }

    /// Writes the line, and says where in a file it went.
    fn write(&mut self, is_last: bool) -> io::Result<u64> {
        let destination = match &mut self.destination {
            Some(destination) => destination,
            none => {
                none.insert(self.opening.attempt(is_last, || open(&self.path, self.max_bytes))?)
            }
        };
        match destination {
            Destination::File(file) => file.write(&self.line, &mut self.essentials, is_last),
            Destination::Stream(stream) => {
                stream.write(&self.line, &mut self.essentials).map(|()| 0)
            }
        }
    }
}

fn open(path: &Path, max_bytes: u64) -> io::Result<Destination> {
    require_memory(LINE_BYTES)?;
    if fs::metadata(path).is_ok_and(|existing| !existing.is_file()) {
        Ok(Destination::Stream(Stream::new(path)))
    } else {
        RecordingFile::create(path, max_bytes).map(Destination::File)
    }
}
