//! Turns a file or standard input, however it was packed and encoded, into UTF-8.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use memtrace_format::units::Printable;

use super::error::Cause;

const GZIP: &[u8] = b"\x1f\x8b";
const OTHER_PACKING: [(&[u8], &str); 4] =
    [(b"\x28\xb5\x2f\xfd", "zstd"), (b"\xfd7zX", "xz"), (b"BZh", "bzip2"), (b"PK\x03\x04", "zip")];

pub struct Source {
    pub text: Box<dyn Read>,
    /// Counts the bytes as they are stored. Hidden until [`show`].
    pub progress: ProgressBar,
}

impl Source {
    pub(super) fn open(path: &Path, name: &str) -> Result<Self, Cause> {
        if path.is_dir() && !is_stdin(path) {
            return Err(Cause::Directory);
        }
        let (stored, length) = open_stored(path).map_err(Cause::Io)?;
        Self::decode(stored, progress_bar(name, length))
    }

    pub(super) fn decode(stored: Box<dyn Read>, progress: ProgressBar) -> Result<Self, Cause> {
        let mut stored = progress.wrap_read(stored);

        // Told by content, not by name: standard input has none, and downloads lose theirs.
        let mut magic = Vec::new();
        stored.by_ref().take(4).read_to_end(&mut magic).map_err(Cause::Io)?;
        if let Some((_, kind)) = OTHER_PACKING.iter().find(|(start, _)| magic.starts_with(start)) {
            return Err(Cause::Packed(kind));
        }
        let is_gzip = magic.starts_with(GZIP);
        let stored = Cursor::new(magic).chain(stored);
        let unpacked: Box<dyn Read> =
            if is_gzip { Box::new(MultiGzDecoder::new(stored)) } else { Box::new(stored) };

        // Drops a byte order mark, and decodes the UTF-16 that PowerShell's `>` writes.
        let text =
            DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(unpacked);
        Ok(Self { text: Box::new(text), progress })
    }
}

pub fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

/// What messages call the file.
pub fn name_of(path: &Path) -> String {
    if is_stdin(path) { "standard input".into() } else { path.display().to_string() }
}

/// Starts drawing the bar, if standard error is a terminal.
pub fn show(progress: &ProgressBar) {
    progress.set_draw_target(ProgressDrawTarget::stderr_with_hz(10));
}

/// The bytes, and how many there are unless they come through a pipe.
fn open_stored(path: &Path) -> io::Result<(Box<dyn Read>, Option<u64>)> {
    if is_stdin(path) {
        return Ok((Box::new(io::stdin()), None));
    }
    let file = File::open(path)?;
    let metadata = file.metadata()?;
    Ok((Box::new(file), metadata.is_file().then_some(metadata.len())))
}

fn progress_bar(name: &str, length: Option<u64>) -> ProgressBar {
    let template = match length {
        Some(_) => "{msg} {wide_bar} {bytes} of {total_bytes}, {eta} left",
        None => "{msg} {bytes} read",
    };
    ProgressBar::with_draw_target(length, ProgressDrawTarget::hidden())
        .with_style(ProgressStyle::with_template(template).expect("both templates are valid"))
        .with_message(Printable(name).to_string())
        .with_finish(ProgressFinish::AndClear)
}
