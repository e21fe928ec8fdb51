//! The file that a command was told to write.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::input;
use crate::output::unless_pipe_closed;

/// A file to write, or standard output.
pub struct Destination<'a>(Option<&'a Path>);

impl<'a> Destination<'a> {
    /// `-` is standard output. A recording is refused, since `--html run.*.jsonl` is an easy slip
    /// and would erase the first rank's.
    pub fn new(path: &'a Path) -> Result<Self> {
        if path == Path::new("-") {
            return Ok(Self(None));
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
