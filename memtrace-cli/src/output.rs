//! Where results and messages go.

use std::fmt;
use std::io::{self, BufWriter, ErrorKind, Write};

use anyhow::{Context, Result};
use comfy_table::{CellAlignment, Table, presets};
use memtrace_format::units::Printable;

/// The status for every error, as for clap's own, and for a check that cannot be decided. 1 is kept
/// for a check that fails.
pub const ERROR: u8 = 2;

/// Writes to standard output.
pub fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    let written = write(&mut out).and_then(|()| out.flush());
    unless_pipe_closed(written).context("cannot write to standard output")?;
    Ok(())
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
