//! Copies a recording's file without its older records.
//!
//! Copying a hundred megabytes takes a good part of a second, and no scope may wait for that. So a
//! trim has three steps. A [`Plan`] takes what it needs of the recording, under its lock. The
//! [`Copy`] is made without the lock, while the old file goes on growing. It then catches up with the
//! last few lines and takes the old file's place, under the lock again.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;

use memtrace_core::base::descriptor::Descriptor;
use memtrace_format::record::{Dropped, MAX_LINE_BYTES};

use super::checkpoint::Checkpoint;
use super::essentials::{Line, line_of};
use super::name::Claim;

/// The unit of copying, and the most that is left to be copied under the lock.
pub(super) const CHUNK_BYTES: u64 = 128 << 10;

/// What stands where in a file.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Layout {
    pub(super) length: u64,
    /// Where the last gap or checkpoint ends. A copy has nothing from before that.
    pub(super) keepable_from: u64,
    /// What is no record of the run's own: the header, and what trims and gaps have added.
    pub(super) overhead_bytes: u64,
}

/// A recording as it stood when a trim began.
#[derive(Debug)]
pub(super) struct Plan {
    pub(super) old: Descriptor,
    pub(super) layout: Layout,
    pub(super) new: Temporary,
    /// The header and the sites.
    pub(super) head: Vec<u8>,
    pub(super) dropped: Dropped,
    pub(super) samples: Vec<Line>,
    pub(super) openings: Vec<Line>,
    pub(super) checkpoint: Checkpoint,
    pub(super) max_checkpoint_bytes: u64,
    /// What the checkpoint and twice the newest records may come to.
    pub(super) room: u64,
}

/// A file that is removed unless it has been given another name.
#[derive(Debug)]
pub(super) struct Temporary {
    pub(super) file: Descriptor,
    pub(super) path: Option<PathBuf>,
}

impl From<Claim> for Temporary {
    fn from(Claim { file, path }: Claim) -> Self {
        Self { file, path: Some(path) }
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        self.path.take().map(fs::remove_file);
    }
}

/// A copy that has yet to take the old file's place.
#[derive(Debug)]
pub(super) struct Copy {
    old: Descriptor,
    pub(super) new: Temporary,
    pub(super) layout: Layout,
    pub(super) removed_bytes: u64,
    /// How much of the old file it stands for.
    pub(super) copied_to: u64,
    /// Where the newest records begin in the old file, and where those after the checkpoint do.
    newest_from: u64,
    later_from: u64,
    has_checkpoint: bool,
}

impl Plan {
    /// Writes the head, old samples, a notice, the older open calls, the newest records, and the
    /// checkpoint. That covers those records too, and a reader that cannot use it still has them.
    pub(super) fn copy(self) -> io::Result<Copy> {
        let Self { old, layout, new, mut head, dropped, samples, openings, checkpoint, .. } = self;
        // Some file systems have no permissions to set.
        let _ = open(&old)?
            .metadata()
            .and_then(|old| open(&new.file)?.set_permissions(old.permissions()));
        let checkpoint = checkpoint.into_lines(self.max_checkpoint_bytes);
        let sample_bytes: usize = samples.iter().map(|line| line.text.len()).sum();
        let keep_bytes = self.room.saturating_sub((checkpoint.len() + sample_bytes) as u64) / 2;
        let earliest = layout.length.saturating_sub(keep_bytes).max(layout.keepable_from);
        let newest_from = line_start(&old, earliest, layout.length)?;

        let older = |lines: Vec<Line>| {
            lines.into_iter().filter(|it| it.offset < newest_from).flat_map(|it| it.text)
        };
        let (openings, removed_bytes) = (
            older(openings).collect::<Vec<_>>(),
            newest_from.saturating_sub(layout.overhead_bytes),
        );
        head.extend(older(samples));
        head.extend(line_of(
            "dropped",
            &Dropped { bytes: dropped.bytes + removed_bytes, ..dropped },
        ));
        head.extend(openings);
        open(&new.file)?.write_all(&head)?;

        let (length, later_from) = (head.len() as u64, layout.length);
        let layout =
            Layout { length, keepable_from: 0, overhead_bytes: length + checkpoint.len() as u64 };
        let mut copy = Copy {
            old,
            new,
            layout,
            removed_bytes,
            copied_to: newest_from,
            newest_from,
            later_from,
            has_checkpoint: !checkpoint.is_empty(),
        };
        copy.catch_up(later_from)?;
        open(&copy.new.file)?.write_all(&checkpoint)?;
        copy.layout.length += checkpoint.len() as u64;
        copy.layout.keepable_from = if checkpoint.is_empty() { length } else { copy.layout.length };
        Ok(copy)
    }
}

impl Copy {
    /// Adds what the old file has, up to this length.
    pub(super) fn catch_up(&mut self, length: u64) -> io::Result<()> {
        let mut chunk = vec![0; CHUNK_BYTES.min(length - self.copied_to) as usize];
        while self.copied_to < length {
            let chunk = &mut chunk[..CHUNK_BYTES.min(length - self.copied_to) as usize];
            read_at(open(&self.old)?, chunk, self.copied_to)?;
            open(&self.new.file)?.write_all(chunk)?;
            self.copied_to += chunk.len() as u64;
            self.layout.length += chunk.len() as u64;
        }
        Ok(())
    }

    /// Where a line of the old file is in the copy. One that was moved to the head is given as 0.
    pub(super) fn moved(&self, offset: u64) -> u64 {
        // A trim keeps nothing from before a checkpoint in place, so those lines may as well be at 0.
        let is_kept_in_place =
            offset >= if self.has_checkpoint { self.later_from } else { self.newest_from };
        if is_kept_in_place {
            self.layout.length - self.copied_to.saturating_sub(offset)
        } else {
            0
        }
    }
}

/// The program may close any descriptor at any time.
fn open(file: &Descriptor) -> io::Result<&File> {
    file.get().ok_or(ErrorKind::NotFound.into())
}

/// Where the first line from `offset` on starts.
fn line_start(file: &Descriptor, offset: u64, length: u64) -> io::Result<u64> {
    let mut chunk = [0; 4096];
    // From the byte before, so that a line that starts right there is kept.
    for start in
        (offset.max(1) - 1..length).step_by(chunk.len()).take(2 * MAX_LINE_BYTES / chunk.len())
    {
        let chunk = &mut chunk[..(length - start).min(4096) as usize];
        read_at(open(file)?, chunk, start)?;
        if let Some(at) = chunk.iter().position(|&byte| byte == b'\n') {
            return Ok(start + at as u64 + 1);
        }
    }
    Ok(length)
}

/// On Unix it leaves the file's position alone, which the writer shares.
fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    #[cfg(unix)]
    return std::os::unix::fs::FileExt::read_exact_at(file, buffer, offset);
    #[cfg(not(unix))]
    io::Seek::seek(&mut { file }, io::SeekFrom::Start(offset))
        .and_then(|_| io::Read::read_exact(&mut { file }, buffer))
}
