//! Where results and messages go.

use std::fmt::{self, Display};
use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use comfy_table::{CellAlignment, Table, presets};
use memtrace::__private::units::Printable;

use crate::input;

/// Writes to standard output.
pub fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    Destination::stdout().write(|out| Ok(write(out)?))
}

/// Writes one line to standard error. It may quote a file, so it is escaped as a whole.
pub fn tell(label: &str, message: fmt::Arguments<'_>) {
    // With standard error gone there is nowhere left to complain.
    let _ = writeln!(io::stderr(), "{label}: {}", Printable(&message.to_string()));
}

/// `None` where the reader went away, as `head` does. That is no error.
pub fn unless_pipe_closed<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(None),
        other => other.map(Some),
    }
}

/// A file to write, or standard output.
pub struct Destination<'a>(Option<&'a Path>);

impl<'a> Destination<'a> {
    fn stdout() -> Self {
        Self(None)
    }

    /// `-` is standard output. A recording is refused, since `--html run.*.jsonl` is an easy slip
    /// and would erase the first rank's.
    pub fn new(path: &'a Path) -> Result<Self> {
        if path == Path::new("-") {
            return Ok(Self::stdout());
        }
        ensure!(
            !(path.is_file() && input::is_recording(path)),
            "{} is a recording, and would be overwritten: name another file for the output",
            path.display()
        );
        Ok(Self(Some(path)))
    }

    /// Creates the file and fills it. A bare [`io::Error`] from `fill` is a failure to write.
    pub fn write(self, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
        let failure = || match self.0 {
            Some(path) => format!("cannot write {}", path.display()),
            None => "cannot write to standard output".to_owned(),
        };
        let sink: Box<dyn Write> = match self.0 {
            Some(path) => Box::new(File::create(path).with_context(failure)?),
            None => Box::new(io::stdout().lock()),
        };
        let mut out = BufWriter::with_capacity(1 << 16, sink);
        let written = match fill(&mut out) {
            Ok(()) => out.flush(),
            Err(error) if error.is::<input::Error>() => return Err(error),
            Err(error) => Err(error.downcast()?),
        };
        unless_pipe_closed(written).with_context(failure)?;
        Ok(())
    }
}

/// Aligned columns under a header. Those that `is_figure` picks are aligned to the right.
pub fn columns(
    header: &[&str],
    rows: impl IntoIterator<Item = Vec<String>>,
    is_figure: impl Fn(usize) -> bool,
) -> String {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING).set_header(header).add_rows(rows);
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        if is_figure(index) {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt()
}

/// A figure that may be only a lower bound: `≥1.20 GiB`.
pub fn at_least(figure: impl Display, exact: bool) -> String {
    format!("{}{figure}", if exact { "" } else { "≥" })
}

/// `1 call`, `2 calls`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
