//! What a recording must have, whichever of its records are lost or removed.

use std::collections::HashMap;
use std::io::{self, Write};

use memtrace_analysis::counts::Counts;
use memtrace_core::base::sys;
use memtrace_format::holdings::Holdings;
use memtrace_format::record::{Closing, Dropped, Header, Record};
use memtrace_format::report::Report;
use memtrace_format::space::SpaceId;
use memtrace_format::wire::write_line;
use rustc_hash::FxHashMap;

use super::checkpoint::Checkpoint;
use super::line::Sites;

const NOTICE_MEMORY: usize = 4 << 10;
/// Sites and old samples may each take this part of the cap, and these many bytes.
const PARTS_OF_THE_CAP: u64 = 8;
const MAX_SITES_BYTES: u64 = 4 << 20;
const MAX_SAMPLES_BYTES: u64 = 512 << 10;

#[derive(Debug)]
pub(super) struct Essentials {
    header: Header,
    /// All that is missing so far.
    pub(super) dropped: Dropped,
    /// Whether a record has been lost since the last one that was written.
    pub(super) has_gap: bool,
    pub(super) sites: Sites,
    openings: FxHashMap<u64, Line>,
    open_bytes: u64,
    /// The memory of the last opening to close.
    spare: Vec<u8>,
    /// Samples from all through the run, for its chart.
    samples: Samples,
    /// The last peak and failed allocation of each space, and the last sample.
    latest: HashMap<(&'static str, Option<SpaceId>), Vec<u8>>,
    counts: Counts,
}

/// A line that a trim keeps, however old it is.
#[derive(Clone, Debug)]
pub(super) struct Line {
    pub(super) text: Vec<u8>,
    /// Where it is in a file. It means nothing while there is a gap.
    pub(super) offset: u64,
}

#[derive(Debug, Default)]
struct Samples {
    /// With when each was taken.
    lines: Vec<(u64, Line)>,
    max_bytes: usize,
    /// The least time between two.
    interval_ns: u64,
}

impl Samples {
    fn add(&mut self, at_ns: u64, text: &[u8], offset: u64) {
        if self.lines.last().is_none_or(|&(last_ns, _)| at_ns >= last_ns + self.interval_ns) {
            self.lines.push((at_ns, Line { text: text.to_vec(), offset }));
        }
        while self.bytes() > self.max_bytes {
            self.interval_ns = 2 * self.interval_ns.max(at_ns / 1024).max(1);
            let mut due_ns = if self.lines.len() > 1 { 0 } else { u64::MAX };
            self.lines.retain(|&(at_ns, _)| {
                at_ns >= due_ns && {
                    due_ns = at_ns + self.interval_ns;
                    true
                }
            });
        }
    }

    fn bytes(&self) -> usize {
        self.lines.iter().map(|(_, line)| line.text.len()).sum()
    }
}

impl Essentials {
    pub(super) fn new(header: Header, max_bytes: u64) -> Self {
        let part = max_bytes / PARTS_OF_THE_CAP;
        let (dropped, has_gap, openings, open_bytes, spare, latest, counts) = Default::default();
        let samples =
            Samples { max_bytes: part.min(MAX_SAMPLES_BYTES) as usize, ..Samples::default() };
        let sites = Sites::new(part.min(MAX_SITES_BYTES));
        Self {
            header,
            dropped,
            has_gap,
            sites,
            openings,
            open_bytes,
            spare,
            samples,
            latest,
            counts,
        }
    }

    /// The first line. Spaces after it leave room for its count of unwritten calls to grow.
    pub(super) fn header_line(&self) -> Vec<u8> {
        let with_count =
            |unwritten_calls| line_of("header", &Header { unwritten_calls, ..self.header.clone() });
        let mut line = with_count(self.dropped.unwritten_calls);
        line.pop();
        line.resize(with_count(u64::MAX).len() - 1, b' ');
        line.push(b'\n');
        line
    }

    /// Notes a record whose `line` was written at `offset`, or was lost.
    #[inline]
    pub(super) fn add(&mut self, record: Record<'_>, line: &[u8], offset: Option<u64>) {
        if offset.is_none() {
            self.dropped.unwritten_bytes += line.len() as u64;
            self.dropped.unwritten_calls += u64::from(matches!(record, Record::Report(_)));
            self.has_gap = true;
        }
        match record {
            Record::Open(opening) => {
                let mut text = std::mem::take(&mut self.spare);
                line.clone_into(&mut text);
                self.open_bytes += line.len() as u64;
                self.openings.insert(opening.id, Line { text, offset: offset.unwrap_or(0) });
            }
            Record::Report(&Report { id, .. }) | Record::Close(&Closing { id, .. }) => {
                if let Some(Line { text, .. }) = self.openings.remove(&id) {
                    (self.open_bytes, self.spare) = (self.open_bytes - text.len() as u64, text);
                }
            }
            // To keep a copy would abort a program that has run out of memory and may yet back off.
            // A later record of the same kind takes this one's place.
            Record::Sample(_) | Record::Peak(_) | Record::Refusal(_)
                if !sys::has_spare_bytes(4 * line.len() + (16 << 10)) => {}
            Record::Peak(point) => self.keep("peak", Some(&point.holdings), line),
            Record::Refusal(refusal) => self.keep("refusal", Some(&refusal.holdings), line),
            Record::Sample(sample) => {
                self.keep("sample", None, line);
                self.samples.add(sample.at_ns, line, offset.unwrap_or(0));
            }
            _ => {}
        }
        self.counts.add(record);
    }

    fn keep(&mut self, kind: &'static str, of: Option<&Holdings>, line: &[u8]) {
        let space = of.map(|it| SpaceId::new(it.resource, it.device.as_deref()));
        self.latest.insert((kind, space), line.to_vec());
    }

    /// The open calls' lines, in the order that each thread's calls began.
    pub(super) fn openings(&self) -> Vec<Line> {
        let mut openings: Vec<_> = self.openings.iter().collect();
        openings.sort_unstable_by_key(|(id, _)| **id);
        openings.into_iter().map(|(_, line)| line.clone()).collect()
    }

    pub(super) fn samples(&self) -> Vec<Line> {
        self.samples.lines.iter().map(|(_, line)| line.clone()).collect()
    }

    /// Says where each line that a trim keeps now is, given where it was.
    pub(super) fn move_lines(&mut self, moved: impl Fn(u64) -> u64) {
        let samples = self.samples.lines.iter_mut().map(|(_, line)| line);
        self.openings.values_mut().chain(samples).for_each(|line| line.offset = moved(line.offset));
    }

    /// At least what [`write_gap`](Self::write_gap) comes to.
    pub(super) fn gap_bytes(&self) -> u64 {
        const LONGEST_NOTICE: u64 = 136;
        LONGEST_NOTICE + self.sites.lines.len() as u64 + self.open_bytes
    }

    /// Says that records are missing. Any site or opening may be among them, and any call may have
    /// ended, so the sites and the open calls are listed anew. Gives the number of bytes written.
    pub(super) fn write_gap(&self, out: &mut dyn Write) -> io::Result<u64> {
        require_memory(NOTICE_MEMORY + 2 * self.open_bytes as usize)?;
        let notice = line_of("dropped", &self.dropped);
        out.write_all(&notice)?;
        out.write_all(&self.sites.lines)?;
        self.openings().iter().try_for_each(|opening| out.write_all(&opening.text))?;
        Ok((notice.len() + self.sites.lines.len()) as u64 + self.open_bytes)
    }

    /// Notes that what [`write_gap`](Self::write_gap) wrote has been kept, and starts at `offset`. A
    /// trim never cuts between that and the checkpoint that follows it.
    pub(super) fn close_gap(&mut self, offset: u64) {
        self.openings.values_mut().for_each(|opening| opening.offset = offset);
        self.has_gap = false;
    }

    pub(super) fn checkpoint(&self) -> Checkpoint {
        let mut latest: Vec<_> = self.latest.iter().collect();
        latest.sort_by_key(|((kind, _), _)| *kind);
        Checkpoint {
            facts: self.counts.facts(),
            latest: latest.into_iter().flat_map(|it| it.1).copied().collect(),
        }
    }
}

pub(super) fn line_of(kind: &str, object: &impl serde::Serialize) -> Vec<u8> {
    let mut line = Vec::new();
    write_line(&mut line, kind, object);
    line
}

/// Fails unless the heap has room for `bytes`, where allocating them might abort the program.
pub(super) fn require_memory(bytes: usize) -> io::Result<()> {
    sys::has_spare_bytes(bytes).then_some(()).ok_or(io::ErrorKind::OutOfMemory.into())
}
