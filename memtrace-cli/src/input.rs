//! Reads a recording as a stream of records, in constant memory.

mod lines;
mod record;
mod source;

use std::fmt::{self, Display, Formatter};
use std::io;
use std::path::{Path, PathBuf};

use indicatif::ProgressBar;
use memtrace::__private::recording::{FORMAT, Header, MAX_LINE_BYTES};
use memtrace::__private::units::Bytes;

use crate::output::{self, counted};
use lines::{Line, Lines};
use record::Parsed;
pub use record::Record;
use source::Source;

/// A file that is mostly damage must not bury the result under warnings.
const MAX_WARNINGS: u64 = 10;

/// One recording, past its header.
pub struct Recording {
    /// The file as the user named it, or `standard input`.
    pub name: String,
    /// The first line.
    pub header: Header,
    lines: Lines,
    progress: ProgressBar,
    damaged_lines: u64,
}

impl Recording {
    /// Opens a file, or standard input for `-`, and reads its header.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let name = if source::is_stdin(path) {
            "standard input".into()
        } else {
            path.display().to_string()
        };
        let opened = Source::open(path, &name).and_then(|Source { text, progress }| {
            let mut lines = Lines::new(text);
            Ok((read_header(&mut lines)?, lines, progress))
        });
        match opened {
            Ok((header, lines, progress)) => {
                Ok(Self { name, header, lines, progress, damaged_lines: 0 })
            }
            Err(cause) => Err(Error { name, cause }),
        }
    }

    /// Hands each record to `visit`, in the order written, until the file ends or `visit` fails.
    pub fn read<E: From<Error>>(
        mut self,
        mut visit: impl FnMut(Record) -> Result<(), E>,
    ) -> Result<(), E> {
        source::show(&self.progress);
        // A line that stops short is damage only if another follows it. A killed job leaves one last.
        let mut torn = None;
        loop {
            let line = match self.lines.next() {
                Ok(Some(line)) => line,
                Ok(None) => break,
                Err(error) => return Err(self.error(Cause::Io(error)).into()),
            };
            let (number, parsed) = (line.number, record::parse(&line));
            if let Some(number) = torn.take() {
                self.skip(number, "it is cut short");
                visit(Record::Damaged)?;
            }
            match parsed {
                Parsed::Record(record) => visit(record)?,
                Parsed::Unknown => {}
                Parsed::Torn => torn = Some(number),
                Parsed::Header => return Err(self.error(Cause::SecondHeader(number)).into()),
                Parsed::Damaged(reason) => {
                    self.skip(number, &reason);
                    visit(Record::Damaged)?;
                }
            }
        }

        if self.lines.stopped_early() {
            self.warn(format_args!(
                "the gzip data is cut short, so the newest records are missing"
            ));
        }
        if self.damaged_lines > MAX_WARNINGS {
            let more = counted(self.damaged_lines - MAX_WARNINGS, "more damaged line");
            self.warn(format_args!("skipped {more}"));
        }
        Ok(())
    }

    fn skip(&mut self, number: u64, reason: &str) {
        self.damaged_lines += 1;
        if self.damaged_lines <= MAX_WARNINGS {
            self.warn(format_args!("skipped line {number}: {reason}"));
        }
    }

    fn warn(&self, message: fmt::Arguments<'_>) {
        self.progress.suspend(|| output::tell("warning", format_args!("{}: {message}", self.name)));
    }

    fn error(&self, cause: Cause) -> Error {
        Error { name: self.name.clone(), cause }
    }
}

/// Whether the file starts as a recording does, of this format or a newer one.
pub fn is_recording(path: &Path) -> bool {
    matches!(Recording::open(path), Ok(_) | Err(Error { cause: Cause::NewerFormat(_), .. }))
}

/// Refuses a list of inputs that names standard input twice.
pub fn check_stdin_once<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> anyhow::Result<()> {
    let count = paths.into_iter().filter(|path| source::is_stdin(path)).count();
    anyhow::ensure!(count < 2, "`-` is given {count} times, and standard input can be read once");
    Ok(())
}

fn read_header(lines: &mut Lines) -> Result<Header, Cause> {
    match lines.next().map_err(Cause::Io)? {
        None => Err(Cause::Empty),
        Some(Line { text: None, number, .. }) => Err(Cause::LongFirstLine(number)),
        Some(Line { text: Some(text), .. }) => record::parse_header(text),
    }
}

/// Why a file cannot be read as a recording.
#[derive(Debug)]
pub struct Error {
    name: String,
    cause: Cause,
}

#[derive(Debug)]
enum Cause {
    Io(io::Error),
    Directory,
    Packed(&'static str),
    Empty,
    NotJson,
    ForeignJson,
    NoHeader,
    TornHeader,
    BadHeader(String),
    NewerFormat(u64),
    LongFirstLine(u64),
    SecondHeader(u64),
}

impl Display for Error {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        const FOREIGN: &str = "not a memtrace recording";
        write!(f, "{}: ", self.name)?;
        match &self.cause {
            Cause::Io(error) => write!(f, "cannot be read: {error}"),
            Cause::Directory => write!(f, "a directory: name the recordings in it"),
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
            Cause::LongFirstLine(number) => write!(f, "{FOREIGN}: line {number} is {TooLong}"),
            Cause::SecondHeader(number) => write!(
                f,
                "line {number} starts a second recording: name the files one by one, instead of \
                 joining them"
            ),
        }
    }
}

impl std::error::Error for Error {}

struct TooLong;

impl Display for TooLong {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "longer than the limit of {}", Bytes(MAX_LINE_BYTES as u64))
    }
}
