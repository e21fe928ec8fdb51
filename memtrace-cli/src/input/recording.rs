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
    parser: Parser,
    checkpoints: Assembly,
    /// The latest line, if it stops short. That is damage only if another follows it: a killed
    /// job's last line is often torn, which needs no warning.
    torn: Option<u64>,
    progress: ProgressBar,
    warnings: Warnings,
}

/// Whether a second reading would start from the top again, which one of a pipe would not.
pub fn can_reopen(path: &Path) -> bool {
    // Elsewhere than on Linux, opening /dev/stdin shares its position, even in a file.
    !source::is_stdin(path)
        && !path.starts_with("/dev/fd")
        && path != Path::new("/dev/stdin")
        && path.is_file()
}

impl Recording {
    /// Opens a file, or standard input for `-`, and reads its header.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let name = source::name_of(path);
        Source::open(path, &name)
            .and_then(|source| Self::of(source, &name))
            .map(|recording| Self { can_reopen: can_reopen(path), ..recording })
            .map_err(|cause| Error { name, cause })
    }

    pub(super) fn of(Source { text, progress }: Source, name: &str) -> Result<Self, Cause> {
        let mut lines = Lines::new(text);
        Ok(Self {
            name: name.to_owned(),
            header: read_header(&mut lines)?,
            can_reopen: false,
            lines,
            parser: Parser::default(),
            checkpoints: Assembly::default(),
            torn: None,
            progress,
            warnings: Warnings::default(),
        })
    }

    /// Hands each entry to `visit`, the header first, until the file ends or `visit` fails.
    pub fn read<E: From<Error>>(
        mut self,
        mut visit: impl FnMut(Entry<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let (name, progress) = (self.name.clone(), self.progress.clone());
        let warn = |message: fmt::Arguments<'_>| {
            progress.suspend(|| output::tell("warning", format_args!("{name}: {message}")));
        };
        source::show(&progress);
        visit(Entry::Record(Record::Header(&self.header)))?;
        self.read_on(visit, warn)?;

        if self.lines.stopped_early() {
            warn(format_args!("the gzip data is cut short, so the newest records are missing"));
        }
        if self.warnings.damaged_lines > MAX_WARNINGS {
            let more = counted(self.warnings.damaged_lines - MAX_WARNINGS, "more damaged line");
            warn(format_args!("skipped {more}"));
        }
        Ok(())
    }

    /// Hands `visit` the entries that it has not had, until the text ends or fails. After
    /// `WouldBlock` it can be called again.
    pub(super) fn read_on<E: From<Error>>(
        &mut self,
        mut visit: impl FnMut(Entry<'_>) -> Result<(), E>,
        mut warn: impl FnMut(fmt::Arguments<'_>),
    ) -> Result<(), E> {
        let error = |cause| Error { name: self.name.clone(), cause };
        loop {
            let number = self.lines.number();
            let next = self.lines.next().map_err(|it| error(Cause::of_line(it, number)))?;
            let Some(line) = next else { return Ok(()) };
            let (number, parsed) = (line.number, self.parser.parse(&line));
            if let Some(number) = self.torn.take() {
                self.warnings.skip_line(number, "it is cut short", &mut warn);
                visit(Entry::DamagedLine)?;
            }
            match parsed {
                Parsed::Record(record) => {
                    visit(Entry::Record(record))?;
                    match self.checkpoints.add(record) {
                        Some(Ok(checkpoint)) => visit(Entry::Checkpoint(checkpoint))?,
                        Some(Err(flaw)) => self.warnings.skip_checkpoint(number, &flaw, &mut warn),
                        None => {}
                    }
                }
                Parsed::Unknown => {}
                Parsed::Torn => self.torn = Some(number),
                Parsed::Header => return Err(error(Cause::SecondHeader(number)).into()),
                Parsed::Damaged(reason) => {
                    self.warnings.skip_line(number, &reason, &mut warn);
                    visit(Entry::DamagedLine)?;
                }
            }
        }
    }
}

/// Counts what is skipped, and warns of the first few.
#[derive(Default)]
struct Warnings {
    damaged_lines: u64,
    flawed_checkpoints: u64,
}

impl Warnings {
    fn skip_line(&mut self, number: u64, reason: &str, warn: impl FnOnce(fmt::Arguments<'_>)) {
        self.damaged_lines += 1;
        if self.damaged_lines <= MAX_WARNINGS {
            warn(format_args!("skipped line {number}: {reason}"));
        }
    }

    fn skip_checkpoint(
        &mut self,
        number: u64,
        flaw: &dyn fmt::Display,
        warn: impl FnOnce(fmt::Arguments<'_>),
    ) {
        self.flawed_checkpoints += 1;
        if self.flawed_checkpoints <= MAX_WARNINGS {
            warn(format_args!("skipped the checkpoint at line {number}: {flaw}"));
        }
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
    match lines.next().map_err(|it| Cause::of_line(it, 1))? {
        None => Err(Cause::Empty),
        Some(Line { text: None, number, .. }) => Err(Cause::LongLine(number)),
        Some(Line { text: Some(text), .. }) => parser::parse_header(text),
    }
}
