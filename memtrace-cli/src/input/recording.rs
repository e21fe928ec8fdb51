//! Opens a recording, and hands out its records.

use std::fmt;
use std::path::{Path, PathBuf};

use indicatif::ProgressBar;
use memtrace::__private::analysis::{Assembly, Checkpoint};
use memtrace::__private::recording::{Header, Record};
use memtrace::__private::render::counted;

use super::error::{Cause, Error};
use super::lines::{Line, Lines};
use super::parser::{self, Parsed, Parser};
use super::source::{self, Source};
use crate::output;

/// A file that is mostly damage must not bury the result under warnings.
const MAX_WARNINGS: u64 = 10;

/// What a reader meets next.
pub enum Entry<'a> {
    Record(Record<'a>),
    /// All of the run so far, where some of its records were missing.
    Checkpoint(Box<Checkpoint>),
    /// A line that was skipped, and may have been any record.
    DamagedLine,
}

/// One recording, past its header.
pub struct Recording {
    /// The file as the user named it, or `standard input`.
    pub name: String,
    /// The first line.
    pub header: Header,
    /// Whether opening it again gives it from its start, as a pipe does not.
    pub can_reopen: bool,
    lines: Lines,
    progress: ProgressBar,
    damaged_lines: u64,
    flawed_checkpoints: u64,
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
                // Elsewhere than on Linux, opening /dev/stdin shares its position, even in a file.
                let can_reopen = !source::is_stdin(path)
                    && !path.starts_with("/dev/fd")
                    && path != Path::new("/dev/stdin")
                    && path.is_file();
                Ok(Self {
                    name,
                    header,
                    can_reopen,
                    lines,
                    progress,
                    damaged_lines: 0,
                    flawed_checkpoints: 0,
                })
            }
            Err(cause) => Err(Error { name, cause }),
        }
    }

    /// Hands each entry to `visit`, the header first, until the file ends or `visit` fails.
    pub fn read<E: From<Error>>(
        mut self,
        mut visit: impl FnMut(Entry<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        source::show(&self.progress);
        visit(Entry::Record(Record::Header(&self.header)))?;
        let (mut parser, mut checkpoints) = (Parser::default(), Assembly::default());
        // A line that stops short is damage only if another follows it. A killed job's last
        // line is often torn, which needs no warning.
        let mut torn = None;
        loop {
            let line = match self.lines.next() {
                Ok(Some(line)) => line,
                Ok(None) => break,
                Err(error) => return Err(self.error(Cause::Io(error)).into()),
            };
            let (number, parsed) = (line.number, parser.parse(&line));
            if let Some(number) = torn.take() {
                self.skip(number, "it is cut short");
                visit(Entry::DamagedLine)?;
            }
            match parsed {
                Parsed::Record(record) => {
                    visit(Entry::Record(record))?;
                    match checkpoints.add(record) {
                        Some(Ok(checkpoint)) => visit(Entry::Checkpoint(checkpoint))?,
                        Some(Err(flaw)) => self.skip_checkpoint(number, &flaw),
                        None => {}
                    }
                }
                Parsed::Unknown => {}
                Parsed::Torn => torn = Some(number),
                Parsed::Header => return Err(self.error(Cause::SecondHeader(number)).into()),
                Parsed::Damaged(reason) => {
                    self.skip(number, &reason);
                    visit(Entry::DamagedLine)?;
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

    fn skip_checkpoint(&mut self, number: u64, flaw: &dyn fmt::Display) {
        self.flawed_checkpoints += 1;
        if self.flawed_checkpoints <= MAX_WARNINGS {
            self.warn(format_args!("skipped the checkpoint at line {number}: {flaw}"));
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
        Some(Line { text: Some(text), .. }) => parser::parse_header(text),
    }
}
