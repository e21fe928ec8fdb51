//! Splits text into lines without ever holding more than the longest allowed.

use std::io::{self, BufRead, BufReader, ErrorKind, Read};

use memtrace_format::record::MAX_LINE_BYTES;
use serde::de::IgnoredAny;

/// Past this much without a line of content, the text is no recording, and may have no end. It is
/// the default cap of a whole one, whose tail a power cut can leave as zeros.
const MAX_GAP_BYTES: usize = 256 << 20;

/// A line that is not blank.
pub struct Line<'a> {
    /// Counted from 1, as an editor does.
    pub number: u64,
    /// Without the padding around it. `None` if it is over [`MAX_LINE_BYTES`].
    pub text: Option<&'a [u8]>,
    /// Whether a line ending follows it. Only the last can lack one.
    pub ended: bool,
}

/// Lines end with LF, CRLF or CR, none of which JSON allows inside a string.
///
/// Text that is still being written ends in `WouldBlock`. So does `next` then, and the call after
/// it goes on in the middle of the line. Text that goes on and on without a line is `FileTooLarge`.
pub struct Lines {
    reader: BufReader<Box<dyn Read>>,
    line: Vec<u8>,
    /// How much of the line was over the limit, padding aside.
    excess_bytes: usize,
    /// How much more may be read before a line has to come.
    allowance: usize,
    /// Whether `line` still lacks its rest.
    is_unfinished: bool,
    endings: u64,
    after_cr: bool,
    stopped_early: bool,
}

impl Lines {
    pub fn new(text: Box<dyn Read>) -> Self {
        Self {
            reader: BufReader::with_capacity(1 << 16, text),
            line: Vec::new(),
            excess_bytes: 0,
            allowance: 2 * MAX_LINE_BYTES,
            is_unfinished: false,
            endings: 0,
            after_cr: false,
            stopped_early: false,
        }
    }

    pub fn next(&mut self) -> io::Result<Option<Line<'_>>> {
        loop {
            if !std::mem::replace(&mut self.is_unfinished, true) {
                self.line.clear();
                self.excess_bytes = 0;
            }
            let ended = match self.fill_line() {
                // An editor may have left out the last line's ending, which then never comes.
                Err(error) if error.kind() == ErrorKind::WouldBlock && self.is_an_object() => false,
                other => other?,
            };
            let number = self.number();
            self.endings += u64::from(ended);
            self.is_unfinished = false;
            let too_long = self.excess_bytes > 0;
            if too_long || !trim(&self.line).is_empty() {
                self.allowance = MAX_GAP_BYTES;
                let text = (!too_long).then(|| trim(&self.line));
                return Ok(Some(Line { number, text, ended }));
            }
            if !ended {
                return Ok(None);
            }
        }
    }

    /// The number of the line that is being read.
    pub fn number(&self) -> u64 {
        self.endings + 1
    }

    /// Whether compressed data ended before it said that it would.
    pub fn stopped_early(&self) -> bool {
        self.stopped_early
    }

    fn is_an_object(&self) -> bool {
        let text = trim(&self.line);
        text.ends_with(b"}") && serde_json::from_slice::<IgnoredAny>(text).is_ok()
    }

    /// Reads the rest of a line, and says whether it had an ending.
    fn fill_line(&mut self) -> io::Result<bool> {
        while !self.stopped_early {
            let chunk = match self.reader.fill_buf() {
                Ok([]) => break,
                Ok(chunk) => chunk,
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
                    self.stopped_early = true;
                    break;
                }
                Err(error) => return Err(error),
            };
            if std::mem::take(&mut self.after_cr) && chunk[0] == b'\n' {
                self.reader.consume(1);
                continue;
            }

            let end = memchr::memchr2(b'\n', b'\r', chunk);
            let part = &chunk[..end.unwrap_or(chunk.len())];
            // The limit counts the newline.
            let (kept, excess) =
                part.split_at(part.len().min(MAX_LINE_BYTES - 1 - self.line.len()));
            self.line.extend_from_slice(kept);
            self.excess_bytes = self.excess_bytes.saturating_add(trim(excess).len());

            self.after_cr = end.is_some_and(|end| chunk[end] == b'\r');
            let used = part.len() + usize::from(end.is_some());
            self.reader.consume(used);
            self.allowance = self.allowance.checked_sub(used).ok_or(ErrorKind::FileTooLarge)?;
            if end.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// Drops spaces, and the zeros that a file system leaves in a file's tail after a power cut.
fn trim(text: &[u8]) -> &[u8] {
    let is_content = |byte: &u8| !byte.is_ascii_whitespace() && *byte != 0;
    let end = text.iter().rposition(is_content).map_or(0, |last| last + 1);
    text[..end].trim_ascii_start()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Hands over one byte at a time, so that every ending straddles two reads.
    struct Trickle(io::Cursor<Vec<u8>>);

    impl Read for Trickle {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            self.0.read(&mut buffer[..1])
        }
    }

    fn split(text: impl Read + 'static) -> Vec<(u64, Option<usize>, bool)> {
        let mut lines = Lines::new(Box::new(text));
        let mut next =
            || lines.next().unwrap().map(|l| (l.number, l.text.map(<[u8]>::len), l.ended));
        std::iter::from_fn(&mut next).collect()
    }

    #[test]
    fn every_kind_of_ending_counts_as_one_line() {
        let text = Trickle(io::Cursor::new(b"a\r\n\r\n bb \rccc\n\ndddd".to_vec()));
        let expected =
            [(1, Some(1), true), (3, Some(2), true), (4, Some(3), true), (6, Some(4), false)];
        assert_eq!(split(text), expected);
    }

    #[test]
    fn the_limit_is_the_same_with_crlf_and_the_next_line_is_still_read() {
        let longest = "x".repeat(MAX_LINE_BYTES - 1);
        let text = io::Cursor::new(format!("{longest}\r\n{longest}x\ny\n"));
        let expected = [(1, Some(longest.len()), true), (2, None, true), (3, Some(1), true)];
        assert_eq!(split(text), expected);
    }
}
