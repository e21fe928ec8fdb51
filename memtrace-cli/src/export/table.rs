//! The rows, kept on disk until the header is known.
//!
//! The last call may bring a new field, and a pipe cannot be read a second time.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::Path;

use anyhow::{Context, Result};
use csv::{ByteRecord, ReaderBuilder, Writer, WriterBuilder};
use memtrace::Report;
use memtrace_format::record::DeviceTime;

use super::columns::{Columns, Origin, Row};

/// Rows wait for their device times in this much memory: some thousands of calls.
const MAX_RECENT_BYTES: usize = 8 << 20;
const SPOOL_FAILURE: &str = "cannot keep the rows in a temporary file";
/// Without it, Excel reads a file in the machine's legacy encoding.
const BYTE_ORDER_MARK: &str = "\u{feff}";

/// A table that grows in both directions, in constant memory.
pub struct Table {
    columns: Columns,
    recent: VecDeque<Row>,
    recent_bytes: usize,
    /// The older rows, each only as long as it has values.
    spool: Writer<File>,
    is_for_a_file: bool,
    is_ascii: bool,
}

impl Table {
    /// Keeps the rows in the folder of `output` if it can, since `/tmp` is often memory.
    pub fn beside(output: &Path) -> Result<Self> {
        let is_for_a_file = output != Path::new("-") && (output.is_file() || !output.exists());
        let folder = output.parent().filter(|_| is_for_a_file);
        let near =
            folder.and_then(|folder| tempfile::tempfile_in(Path::new(".").join(folder)).ok());
        let file = near.map_or_else(tempfile::tempfile, Ok).context(SPOOL_FAILURE)?;
        let spool = WriterBuilder::new().flexible(true).from_writer(file);
        Ok(Self {
            columns: Columns::new(),
            recent: VecDeque::new(),
            recent_bytes: 0,
            spool,
            is_for_a_file,
            is_ascii: true,
        })
    }

    pub fn add(&mut self, report: &Report, origin: &Origin) -> Result<()> {
        let row = self.columns.row(report, origin)?;
        self.is_ascii &= row.cells.iter().all(|cell| cell.is_ascii());
        self.recent_bytes += row.bytes();
        self.recent.push_back(row);
        self.spool_down_to(MAX_RECENT_BYTES)
    }

    /// Whether the call's row was still there to take it.
    pub fn add_device_time(&mut self, time: &DeviceTime) -> Result<bool> {
        let Some(row) = self.recent.iter_mut().rfind(|row| row.id == time.id) else {
            return Ok(false);
        };
        self.recent_bytes -= row.bytes();
        self.columns.put_device_time(row, time)?;
        self.recent_bytes += row.bytes();
        Ok(true)
    }

    /// Must follow each recording, since the next one reuses its ids.
    pub fn end_recording(&mut self) -> Result<()> {
        self.spool_down_to(0)
    }

    fn spool_down_to(&mut self, max_bytes: usize) -> Result<()> {
        while let Some(row) = self.recent.pop_front_if(|_| self.recent_bytes > max_bytes) {
            self.recent_bytes -= row.bytes();
            self.spool.write_record(row.cells).context(SPOOL_FAILURE)?;
        }
        Ok(())
    }

    /// Writes the header, and every row at its full length.
    pub fn write(self, out: &mut dyn Write) -> Result<()> {
        let mut spool = self.spool.into_inner().context(SPOOL_FAILURE)?;
        spool.rewind()?;
        let mut rows = ReaderBuilder::new().has_headers(false).flexible(true).from_reader(spool);

        let names = self.columns.names();
        if self.is_for_a_file && !(self.is_ascii && names.iter().all(|name| name.is_ascii())) {
            out.write_all(BYTE_ORDER_MARK.as_bytes())?;
        }
        let mut out = Writer::from_writer(out);
        out.write_record(names).map_err(bare)?;
        let mut row = ByteRecord::new();
        while rows.read_byte_record(&mut row).context(SPOOL_FAILURE)? {
            (row.len()..names.len()).for_each(|_| row.push_field(b""));
            out.write_byte_record(&row).map_err(bare)?;
        }
        Ok(out.flush()?)
    }
}

/// Keeps the kind of the error, by which a closed pipe is told from a failure.
fn bare(error: csv::Error) -> io::Error {
    match error.kind() {
        csv::ErrorKind::Io(cause) => io::Error::new(cause.kind(), error),
        _ => error.into(),
    }
}
