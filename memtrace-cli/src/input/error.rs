//! Why a file cannot be read as a recording.

use std::fmt::{self, Display, Formatter};
use std::io;

use memtrace_format::record::{FORMAT, MAX_LINE_BYTES};
use memtrace_format::units::Bytes;

/// A file that cannot be read, and why.
#[derive(Debug)]
pub struct Error {
    pub(super) name: String,
    pub(super) cause: Cause,
}

#[derive(Debug)]
pub(super) enum Cause {
    Io(io::Error),
    Directory,
    Stream,
    Packed(&'static str),
    Empty,
    NotJson,
    ForeignJson,
    NoHeader,
    TornHeader,
    BadHeader(String),
    NewerFormat(u64),
    LongLine(u64),
    SecondHeader(u64),
}

impl Cause {
    /// Of a failure to read the line with this number.
    pub(super) fn of_line(error: io::Error, number: u64) -> Self {
        if error.kind() == io::ErrorKind::FileTooLarge {
            Self::LongLine(number)
        } else {
            Self::Io(error)
        }
    }
}

impl Error {
    /// Whether the system failed to give the file's bytes, which may pass.
    pub fn is_io(&self) -> bool {
        matches!(self.cause, Cause::Io(_))
    }

    pub(super) fn io_kind(&self) -> Option<io::ErrorKind> {
        if let Cause::Io(error) = &self.cause { Some(error.kind()) } else { None }
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        const FOREIGN: &str = "not a memtrace recording";
        write!(f, "{}: ", self.name)?;
        match &self.cause {
            Cause::Io(error) => write!(f, "cannot be read: {error}"),
            Cause::Directory => write!(f, "a directory: name the recordings in it"),
            Cause::Stream => write!(
                f,
                "only a file can be followed, and not a pipe or a device: record to a file, or \
                 read it with `memtrace report`"
            ),
            Cause::Packed(kind) => {
                write!(
                    f,
                    "{kind} data, and only gzip is read directly: unpack it, or pipe it to `-`"
                )
            }
            Cause::Empty => write!(f, "empty: nothing was recorded"),
            Cause::NotJson => write!(
                f,
                "{FOREIGN}: its first line is not JSON. To make one, run the program with \
                 MEMTRACE_RECORD=run.jsonl"
            ),
            Cause::ForeignJson => write!(
                f,
                "{FOREIGN}: it looks like other JSON. A recording has one object on each line, \
                 starting with {{\"type\":\"header\",...}}"
            ),
            Cause::NoHeader => {
                write!(f, "the header is missing: keep the first line when cutting a recording")
            }
            Cause::TornHeader => write!(f, "the header is cut short"),
            Cause::BadHeader(reason) => write!(f, "the header is damaged: {reason}"),
            Cause::NewerFormat(format) => write!(
                f,
                "written in format {format}, which is newer than the format {FORMAT} that memtrace {} \
                 reads: install a newer memtrace",
                env!("CARGO_PKG_VERSION")
            ),
            Cause::LongLine(number) => write!(f, "{FOREIGN}: line {number} is {TooLong}"),
            Cause::SecondHeader(number) => write!(
                f,
                "line {number} starts a second recording: name the files one by one, instead of \
                 joining them"
            ),
        }
    }
}

impl std::error::Error for Error {}

pub(super) struct TooLong;

impl Display for TooLong {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "longer than the limit of {}", Bytes(MAX_LINE_BYTES as u64))
    }
}
