//! Opens a recording, and hands out its records.

use std::fmt;
use std::path::{Path, PathBuf};

use indicatif::ProgressBar;

use memtrace_format::record::{Header, Record};
use memtrace_format::units::counted;

use super::checkpoint::{Assembled, Assembly, Checkpoint};
use super::error::{Cause, Error};
use super::lines::{Line, Lines};
use super::old::{self, Converter, LastRecords};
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
    /// A reader that has seen every record has no use for a checkpoint.
    needs_checkpoint: bool,
    converter: Option<Converter>,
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
        let header = read_header(&mut lines)?;
        Ok(Self {
            name: name.to_owned(),
            can_reopen: false,
            lines,
            parser: Parser::new(&header),
            checkpoints: Assembly::default(),
            needs_checkpoint: false,
            converter: (header.format <= old::FORMAT).then(|| Converter::new(header.format)),
            header,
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
        let result = self.read_lines(&mut visit, &mut warn);
        for history in self.converter.iter_mut().flat_map(Converter::take_news) {
            visit(Entry::Record(Record::History(&history)))?;
        }
        result
    }

    fn read_lines<E: From<Error>>(
        &mut self,
        mut visit: impl FnMut(Entry<'_>) -> Result<(), E>,
        mut warn: impl FnMut(fmt::Arguments<'_>),
    ) -> Result<(), E> {
        let Self {
            name,
            lines,
            parser,
            checkpoints,
            needs_checkpoint,
            converter,
            torn,
            warnings,
            ..
        } = self;
        let error = |cause| Error { name: name.clone(), cause };
        loop {
            let number = lines.number();
            let Some(line) = lines.next().map_err(|it| error(Cause::of_line(it, number)))? else {
                return Ok(());
            };
            let (number, parsed, mut kept) =
                (line.number, parser.parse(&line), LastRecords::default());
            if let Some(number) = torn.take() {
                warnings.skip_line(number, "it is cut short", &mut warn);
                visit(Entry::DamagedLine)?;
            }
            let assembled: Assembled = match parsed {
                Parsed::Record(record) => {
                    *needs_checkpoint |= matches!(record, Record::Dropped(_));
                    visit(Entry::Record(record))?;
                    converter.as_mut().map_or_else(
                        || checkpoints.interrupt(),
                        |converter| {
                            converter.add(record, line.text.unwrap_or_default());
                            converter.interrupt()
                        },
                    )
                }
                Parsed::Checkpoint(head) if *needs_checkpoint => checkpoints.begin(&head),
                Parsed::Fact(fact) => checkpoints.add(fact),
                Parsed::OldCheckpoint(part) if *needs_checkpoint => {
                    converter.as_mut().and_then(|it| it.add_part(&part, &mut kept))
                }
                Parsed::Checkpoint(_) | Parsed::OldCheckpoint(_) | Parsed::Nothing => None,
                Parsed::Header => return Err(error(Cause::SecondHeader(number)).into()),
                Parsed::Torn => {
                    *torn = Some(number);
                    None
                }
                Parsed::Damaged(reason) => {
                    warnings.skip_line(number, &reason, &mut warn);
                    visit(Entry::DamagedLine)?;
                    None
                }
            };
            match assembled {
                Some(Ok(checkpoint)) => {
                    *needs_checkpoint = false;
                    visit(Entry::Checkpoint(checkpoint))?;
                    kept.each().try_for_each(|record| visit(Entry::Record(record)))?;
                }
                Some(Err(flaw)) => warnings.skip_checkpoint(number, &flaw, &mut warn),
                None => {}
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
