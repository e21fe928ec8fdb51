//! The copy of a recording's file without its older records.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, SeekFrom, Write};

use super::essentials::{Essentials, OpenLine};
use crate::analysis::checkpoint::writing::Draft;
use crate::model::record::{Dropped, Record};

/// What stands where in a file.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Layout {
    pub(super) length: u64,
    /// Where the records begin, after the header and the `dropped` line.
    pub(super) records_at: u64,
    /// Where the last checkpoint ends. A copy has nothing from before that.
    pub(super) checkpoint_end: u64,
    /// What the checkpoints come to.
    pub(super) checkpoint_bytes: u64,
}

/// A copy that is complete, and has yet to take the old file's place.
#[derive(Debug)]
pub(super) struct Trimmed {
    pub(super) layout: Layout,
    dropped: Dropped,
    /// Where the newest records begin, in the old file and in the copy.
    newest_were_at: u64,
    newest_at: u64,
    /// Where the list of open calls ends that closes a gap, if there was one.
    gap_end: Option<u64>,
}

impl Trimmed {
    /// Writes the header, a notice, the older open calls, at most `keep_bytes` of the newest
    /// records, and the checkpoint. That covers those records too, and a reader that cannot use it
    /// still has them.
    pub(super) fn write(
        new: &File,
        (mut old, layout): (&File, Layout),
        keep_bytes: u64,
        essentials: &Essentials,
        checkpoint: Option<Draft<'_>>,
    ) -> io::Result<Self> {
        // Some file systems have no permissions to set.
        let _ = old.metadata().and_then(|old| new.set_permissions(old.permissions()));
        let earliest = layout.records_at.max(layout.checkpoint_end);
        // From the byte before, so that a line that starts right there is kept.
        let before = layout.length.saturating_sub(keep_bytes).max(earliest) - 1;
        old.seek(SeekFrom::Start(before))?;
        let keep_from = before + BufReader::new(old).skip_until(b'\n')? as u64;

        let is_carried = |line: &&OpenLine| line.offset < keep_from && !essentials.has_gap;
        let carried = || essentials.openings().filter(is_carried);
        let carried_bytes: u64 = carried().map(|line| line.text.len() as u64).sum();
        let removed = keep_from - layout.records_at - layout.checkpoint_bytes - carried_bytes;
        let dropped = Dropped { bytes: essentials.dropped.bytes + removed, ..essentials.dropped };
        let notice = Record::Dropped(&dropped).to_line();
        let header = essentials.header_line();
        let records_at = (header.len() + notice.len()) as u64;

        let mut out = BufWriter::new(new);
        out.write_all(&header)?;
        out.write_all(&notice)?;
        carried().try_for_each(|line| out.write_all(&line.text))?;
        old.seek(SeekFrom::Start(keep_from))?;
        let newest_at = records_at + carried_bytes;
        let mut length = newest_at + io::copy(&mut old.take(layout.length - keep_from), &mut out)?;
        let gap_bytes = essentials.has_gap.then(|| essentials.write_gap(&mut out)).transpose()?;
        length += gap_bytes.unwrap_or(0);
        let mut layout = Layout { length, records_at, ..Layout::default() };
        if let Some(checkpoint) = checkpoint {
            checkpoint.write(&mut out)?;
            layout.length += checkpoint.bytes;
            (layout.checkpoint_end, layout.checkpoint_bytes) = (layout.length, checkpoint.bytes);
        }
        out.flush()?;
        let gap_end = gap_bytes.map(|_| length);
        Ok(Self { layout, dropped, newest_were_at: keep_from, newest_at, gap_end })
    }

    /// Notes that the copy has taken the old file's place.
    pub(super) fn settle(self, essentials: &mut Essentials) {
        essentials.dropped = self.dropped;
        if let Some(end) = self.gap_end {
            return essentials.close_gap(end);
        }
        let mut carried_to = self.layout.records_at;
        for line in essentials.openings_mut() {
            if let Some(into_newest) = line.offset.checked_sub(self.newest_were_at) {
                line.offset = self.newest_at + into_newest;
            } else {
                line.offset = carried_to;
                carried_to += line.text.len() as u64;
            }
        }
    }
}
