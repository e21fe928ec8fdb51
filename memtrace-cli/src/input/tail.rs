//! Follows the recording that has a given name, while it grows and when it is replaced.

use std::fmt;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use indicatif::ProgressBar;
use memtrace_format::record::Record;

use super::error::{Cause, Error};
use super::growing::Growing;
use super::recording::{Entry, Recording};
use super::source::{self, Source};

/// Fewer bytes do not tell a recording from anything else.
const MIN_BYTES: u64 = 8;

/// A name that is followed.
pub struct Tail {
    path: PathBuf,
    reading: Option<(Growing, Recording)>,
    /// Why something in the current file was first skipped.
    warning: Option<String>,
}

/// What one look at the file found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Look {
    /// No file has the name, or it has no header yet.
    Absent,
    Unchanged,
    Changed {
        modified: Option<SystemTime>,
    },
}

impl Tail {
    pub fn new(path: &Path) -> Self {
        Self { path: path.to_owned(), reading: None, warning: None }
    }

    /// Hands `visit` the entries that have been written since the last look.
    ///
    /// A file that has taken the last one's place, at the cap or for a new run, is read from its
    /// start. So the entries from the latest header on are always those that a reader of the
    /// whole file gets, and whatever came before that header is to be forgotten.
    pub fn look(&mut self, visit: impl FnMut(Entry<'_>)) -> Result<Look, Error> {
        match self.read(visit) {
            Err(error) if error.io_kind() == Some(ErrorKind::NotFound) => Ok(Look::Absent),
            Err(Error { cause: Cause::Empty | Cause::TornHeader, .. }) => Ok(Look::Absent),
            other => other,
        }
    }

    pub fn warning(&self) -> Option<&str> {
        self.warning.as_deref()
    }

    fn read(&mut self, mut visit: impl FnMut(Entry<'_>)) -> Result<Look, Error> {
        let name = source::name_of(&self.path);
        let error = |cause| Error { name: name.clone(), cause };
        let io_error = |it| error(Cause::Io(it));
        let file = open(&self.path).map_err(error)?;
        let metadata = file.metadata().map_err(io_error)?;
        let length = metadata.len();

        let bytes = match &self.reading {
            Some((bytes, _)) if bytes.is_start_of(&file).map_err(io_error)? => bytes.clone(),
            _ if length < MIN_BYTES => return Ok(Look::Absent),
            _ => {
                self.reading = None;
                Growing::default()
            }
        };
        if bytes.offset() == length {
            return Ok(Look::Unchanged);
        }

        let read = || {
            let recording = if let Some((_, recording)) = &mut self.reading {
                recording
            } else {
                let recording = Source::decode(Box::new(bytes.clone()), ProgressBar::hidden())
                    .and_then(|source| Recording::of(source, &name))
                    .map_err(error)?;
                visit(Entry::Record(Record::Header(&recording.header)));
                self.warning = None;
                &mut self.reading.insert((bytes.clone(), recording)).1
            };
            let visit = |entry: Entry<'_>| {
                visit(entry);
                Ok::<_, Error>(())
            };
            recording.read_on(visit, |message: fmt::Arguments<'_>| {
                self.warning.get_or_insert_with(|| message.to_string());
            })
        };
        match bytes.with(file, length, read).map_err(io_error)? {
            Err(error) if error.io_kind() != Some(ErrorKind::WouldBlock) => Err(error),
            // The first line has no end. Read as a whole, the file shows if it can become a header.
            _ if self.reading.is_none() => Recording::open(&self.path).map(|_| Look::Absent),
            _ => Ok(Look::Changed { modified: metadata.modified().ok() }),
        }
    }
}

/// Opening a pipe would wait for its writer, and closing it again would cost that its records.
fn open(path: &Path) -> Result<File, Cause> {
    if source::is_stdin(path) {
        return Err(Cause::Stream);
    }
    match fs::metadata(path).map_err(Cause::Io)? {
        metadata if metadata.is_dir() => Err(Cause::Directory),
        metadata if metadata.is_file() => File::open(path).map_err(Cause::Io),
        _ => Err(Cause::Stream),
    }
}
