//! One process's recording, which goes on after any failure that passes.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::essentials::{Essentials, require_memory};
use super::file::RecordingFile;
use super::name::{self, Claim};
use super::retry::Retry;
use super::stream::Stream;
use memtrace_core::base::sys;
use memtrace_format::record::{Header, Record};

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
    pub(super) fn new(path: &Path, claim: Option<Claim>, header: Header, max_bytes: u64) -> Self {
        Self {
            path: path.to_owned(),
            max_bytes,
            destination: claim.map(|claim| Destination::File(RecordingFile::new(claim, max_bytes))),
            opening: Retry::default(),
            essentials: Essentials::new(
                header,
                max_bytes.min(sys::file_size_limit().unwrap_or(u64::MAX)),
            ),
            line: Vec::with_capacity(LINE_BYTES),
        }
    }

    /// Writes a record. One that cannot be written still counts in the next checkpoint.
    pub(super) fn add(&mut self, record: Record<'_>) -> io::Result<()> {
        let start = self.essentials.sites.write(record, &mut self.line);
        let written = self.write(matches!(record, Record::End(_)));
        let offset = written.as_ref().ok().map(|offset| offset + start as u64);
        self.essentials.add(record, &self.line[start..], offset);
        if let Some(Destination::File(file)) = &mut self.destination {
            match record {
                Record::Report(_) if written.is_err() => file.update_header(&self.essentials),
                Record::End(_) => file.close(),
                _ => {}
            }
        }
        if self.line.capacity() > LINE_BYTES {
            self.line.clear();
            self.line.shrink_to(LINE_BYTES);
        }
        written.map(drop)
    }

    /// Whether the file has just come to need a trim that need not hold its writers up.
    #[inline]
    pub(super) fn take_wish_for_a_trim(&mut self) -> bool {
        let Some(Destination::File(file)) = &mut self.destination else { return false };
        std::mem::take(&mut file.wants_a_trim)
    }

    pub(super) fn with_file(&mut self, work: &mut dyn FnMut(&mut RecordingFile, &mut Essentials)) {
        if let Some(Destination::File(file)) = &mut self.destination
            && file.is_open()
        {
            work(file, &mut self.essentials);
        }
    }

    /// Writes the line, and says where in a file it went.
    fn write(&mut self, is_last: bool) -> io::Result<u64> {
        if let Some(Destination::File(file)) = &mut self.destination
            && !file.is_open()
        {
            self.destination = None;
            // Another file has to begin with a checkpoint.
            self.essentials.has_gap = true;
        }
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

/// Takes the name, if it is a file's and can be had now.
pub(super) fn claim(path: &Path) -> Option<Claim> {
    (!is_stream(path)).then(|| name::claim(path).ok()?)?
}

fn is_stream(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|existing| !existing.is_file())
}

fn open(path: &Path, max_bytes: u64) -> io::Result<Destination> {
    require_memory(LINE_BYTES)?;
    if is_stream(path) {
        return Ok(Destination::Stream(Stream::new(path)));
    }
    // A recording that has the name by now began after this run, or is a parent's.
    let claim = if path.exists() { None } else { name::claim(path)? };
    let claim = claim.map_or_else(|| name::claim_another(path), Ok)?;
    Ok(Destination::File(RecordingFile::new(claim, max_bytes)))
}
