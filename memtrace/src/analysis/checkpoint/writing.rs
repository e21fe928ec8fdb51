//! Keeps what a checkpoint needs, and writes it as lines.

use std::borrow::Cow;
use std::io::{self, Write};

use serde::Serialize;

use super::text::{Checksum, MAX_BYTES, VERSION};
use crate::analysis::run::Analysis;
use crate::analysis::timeline::drawing::{Detail, Timeline};
use crate::analysis::timeline::past::Past;
use crate::model::record::{CheckpointPart, Record};

/// Less than a page shows, since this timeline lives in the program that is being measured.
const DETAIL: Detail = Detail { each: 512, all_lanes: 4096, owners: 128, estimates_owners: false };
/// A checkpoint is written a part at a time, so that it is never whole in that program's memory.
const PART_BYTES: usize = 16 << 10;

/// Every record so far.
#[derive(Debug)]
pub(crate) struct Findings {
    pub(super) analysis: Analysis,
    pub(super) timeline: Timeline,
}

/// A checkpoint that is ready to be written.
#[derive(Debug, Serialize)]
pub(crate) struct Draft<'a> {
    analysis: &'a Analysis,
    past: Past,
    /// What its lines come to.
    #[serde(skip)]
    pub(crate) bytes: u64,
}

impl Findings {
    pub(crate) fn new() -> Self {
        Self { analysis: Analysis::default(), timeline: Timeline::new(DETAIL) }
    }

    pub(crate) fn add(&mut self, record: Record<'_>) {
        self.analysis.add_to_figures(record);
        self.timeline.add(record);
    }

    /// A checkpoint of at most `max_bytes`, with as much of the timeline as fits. `None` if the
    /// analysis alone is larger.
    pub(crate) fn draft(&self, max_bytes: u64) -> Option<Draft<'_>> {
        let max_bytes = max_bytes.min(MAX_BYTES as u64) as usize;
        let with_past = |past| {
            let mut draft = Draft { analysis: &self.analysis, past, bytes: 0 };
            let mut measure = Measure { bytes: 0, max_bytes };
            draft.write(&mut measure).ok()?;
            draft.bytes = measure.bytes as u64;
            Some(draft)
        };
        with_past(self.timeline.past(max_bytes / 4)).or_else(|| {
            let bare = with_past(Past::default())?;
            with_past(self.timeline.past((max_bytes - bare.bytes as usize) / 2)).or(Some(bare))
        })
    }
}

impl Draft<'_> {
    /// Writes whole lines, one to a call of `out`.
    pub(crate) fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let text = Vec::with_capacity(PART_BYTES);
        let mut parts = Parts { out, text, line: Vec::new(), written: 0, sum: Checksum::EMPTY };
        serde_json::to_writer(&mut parts, self)?;
        parts.write_part(true)
    }
}

/// Cuts text into the lines of a checkpoint.
struct Parts<'a> {
    out: &'a mut dyn Write,
    text: Vec<u8>,
    line: Vec<u8>,
    written: u32,
    sum: Checksum,
}

impl Parts<'_> {
    fn write_part(&mut self, is_last: bool) -> io::Result<()> {
        // The start of a character whose rest is yet to come waits for the next part.
        let text = self.text.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        self.sum = self.sum.and(text);
        let part = CheckpointPart {
            version: VERSION,
            part: self.written,
            checksum: is_last.then_some(self.sum.0),
            text: Cow::Borrowed(text),
        };
        Record::Checkpoint(&part).write_line(&mut self.line);
        let length = text.len();
        self.text.drain(..length);
        self.written += 1;
        self.out.write_all(&self.line)
    }
}

impl Write for Parts<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.text.len() == PART_BYTES {
            self.write_part(false)?;
        }
        let length = bytes.len().min(PART_BYTES - self.text.len());
        self.text.extend_from_slice(&bytes[..length]);
        Ok(length)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Counts bytes, and fails once there are too many.
struct Measure {
    bytes: usize,
    max_bytes: usize,
}

impl Write for Measure {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.bytes += bytes.len();
        (self.bytes <= self.max_bytes)
            .then_some(bytes.len())
            .ok_or(io::ErrorKind::FileTooLarge.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
