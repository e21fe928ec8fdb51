//! What a recording must have, whichever of its records are lost or removed.

use std::collections::BTreeMap;
use std::io::{self, Write};

use crate::analysis::checkpoint::writing::{Draft, Findings};
use crate::base::sys;
use crate::model::record::{Closing, Dropped, Header, Record};
use crate::model::report::Report;

/// More than it takes of the heap to write a checkpoint.
pub(super) const CHECKPOINT_MEMORY: usize = 1 << 20;
const NOTICE_MEMORY: usize = 4 << 10;

#[derive(Debug)]
pub(super) struct Essentials {
    header: Header,
    /// All that is missing so far.
    pub(super) dropped: Dropped,
    /// Whether a record has been lost since the last one that was written.
    pub(super) has_gap: bool,
    openings: BTreeMap<u64, OpenLine>,
    open_bytes: u64,
    findings: Findings,
}

/// The line of a call that is open.
#[derive(Debug)]
pub(super) struct OpenLine {
    pub(super) text: Vec<u8>,
    /// Where it is in a file. It means nothing while there is a gap.
    pub(super) offset: u64,
}

impl Essentials {
    pub(super) fn new(header: Header) -> Self {
        let mut findings = Findings::new();
        findings.add(Record::Header(&header));
        Self {
            header,
            dropped: Dropped::default(),
            has_gap: false,
            openings: BTreeMap::new(),
            open_bytes: 0,
            findings,
        }
    }

    /// The first line. Spaces after it leave room for its count of unwritten calls to grow.
    pub(super) fn header_line(&self) -> Vec<u8> {
        const ROOM: usize = r#","unwritten_calls":18446744073709551615"#.len();
        let length = Record::Header(&self.header).to_line().len() + ROOM;
        let header =
            Header { unwritten_calls: self.dropped.unwritten_calls, ..self.header.clone() };
        let mut line = Record::Header(&header).to_line();
        line.pop();
        line.resize(length - 1, b' ');
        line.push(b'\n');
        line
    }

    /// Notes that the file is out of reach, so that another has to begin with a checkpoint.
    pub(super) fn note_all_lost(&mut self) {
        self.has_gap = true;
    }

    /// Notes a record whose `line` was written at `offset`, or was lost.
    pub(super) fn add(&mut self, record: Record<'_>, line: &[u8], offset: Option<u64>) {
        if offset.is_none() {
            self.dropped.unwritten_bytes += line.len() as u64;
            self.dropped.unwritten_calls += u64::from(matches!(record, Record::Report(_)));
            self.has_gap = true;
        }
        match record {
            Record::Open(opening) => {
                let open = OpenLine { text: line.to_vec(), offset: offset.unwrap_or(0) };
                self.open_bytes += line.len() as u64;
                self.openings.insert(opening.id, open);
            }
            Record::Report(&Report { id, .. }) | Record::Close(&Closing { id, .. }) => {
                self.open_bytes -= self.openings.remove(&id).map_or(0, |it| it.text.len() as u64);
            }
            // To keep a copy would abort a program that has run out of memory and may yet back off.
            // A later record of the same kind takes this one's place.
            Record::Sample(_) | Record::Peak(_) | Record::Refusal(_)
                if !sys::has_spare_bytes(4 * line.len() + (16 << 10)) =>
            {
                return;
            }
            _ => {}
        }
        self.findings.add(record);
    }

    /// The open calls' lines, in the order that the calls began.
    pub(super) fn openings(&self) -> impl Iterator<Item = &OpenLine> {
        self.openings.values()
    }

    pub(super) fn openings_mut(&mut self) -> impl Iterator<Item = &mut OpenLine> {
        self.openings.values_mut()
    }

    /// At least what a notice of missing records and all the open calls' lines come to.
    pub(super) fn gap_bytes(&self) -> u64 {
        const LONGEST_NOTICE: u64 = 136;
        LONGEST_NOTICE + self.open_bytes
    }

    /// Says that records are missing. Any call may have ended or begun among them, so the open ones
    /// are listed anew. Gives the number of bytes written.
    pub(super) fn write_gap(&self, out: &mut dyn Write) -> io::Result<u64> {
        require_memory(NOTICE_MEMORY)?;
        let notice = Record::Dropped(&self.dropped).to_line();
        out.write_all(&notice)?;
        self.openings().try_for_each(|opening| out.write_all(&opening.text))?;
        Ok(notice.len() as u64 + self.open_bytes)
    }

    /// Notes that what [`write_gap`](Self::write_gap) wrote has been kept, and ends at `end`.
    pub(super) fn close_gap(&mut self, end: u64) {
        let mut offset = end - self.open_bytes;
        for opening in self.openings_mut() {
            opening.offset = offset;
            offset += opening.text.len() as u64;
        }
        self.has_gap = false;
    }

    /// A checkpoint, unless it would be over `max_bytes`.
    pub(super) fn checkpoint(&self, max_bytes: u64) -> Option<Draft<'_>> {
        self.findings.draft(max_bytes)
    }
}

/// Fails unless the heap has room for `bytes`, where allocating them might abort the program.
pub(super) fn require_memory(bytes: usize) -> io::Result<()> {
    sys::has_spare_bytes(bytes).then_some(()).ok_or(io::ErrorKind::OutOfMemory.into())
}
