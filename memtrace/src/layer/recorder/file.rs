//! A recording's file: written unbuffered, in whole lines, and kept within a cap.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Seek, SeekFrom, Write};
use std::mem;
use std::path::PathBuf;

use memtrace_core::base::descriptor::Descriptor;
use memtrace_core::base::sys;

use super::checkpoint;
use super::essentials::{Essentials, require_memory};
use super::name::{self, Claim};
use super::retry::Retry;
use super::trim::{CHUNK_BYTES, Copy, Layout, Plan, Temporary};

/// A file with a smaller cap is trimmed in a few milliseconds, by whichever thread fills it.
const MIN_BYTES_TO_TRIM_APART: u64 = 4 << 20;
/// A smaller cap would hold no more than a few lines.
const MIN_MAX_BYTES: u64 = 4096;
/// Of the three quarters of the cap that a checkpoint may take, this much is left to records.
const MIN_RECORD_BYTES: u64 = 16 << 10;

#[derive(Debug)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent of each other")]
pub(super) struct RecordingFile {
    file: Descriptor,
    /// The name that it had when last looked for.
    path: PathBuf,
    max_bytes: u64,
    /// Usually the cap. It is higher while the open scopes alone fill that.
    limit: u64,
    layout: Layout,
    /// Whether a failed write may have left something after the last whole line.
    is_torn: bool,
    /// Whether there is a gap that no checkpoint has made up for.
    owes_checkpoint: bool,
    closing_gap: Retry,
    rewriting: Retry,
    /// Whether memtrace's thread has been asked to trim it, and is yet to be told.
    has_asked: bool,
    pub(super) wants_a_trim: bool,
    /// Counts the events that make a trim's plan worthless: other trims, and gaps.
    generation: u64,
}

/// Lends `work` the file, under its lock, if it is still being written.
pub(super) type WithFile<'a> = &'a dyn Fn(&mut dyn FnMut(&mut RecordingFile, &mut Essentials));

/// Trims a file that other threads go on writing. If that fails, the writer that fills it tries again.
pub(super) fn trim_beside_the_writers(with_file: WithFile<'_>) {
    let mut plan = None;
    with_file(&mut |file, essentials| {
        let is_in_order =
            file.has_asked && !essentials.has_gap && require_memory(checkpoint::MEMORY).is_ok();
        plan =
            is_in_order.then(|| Some((file.plan(0, essentials).ok()?, file.generation))).flatten();
    });
    let Some((Ok(mut copy), generation)) = plan.map(|(plan, it)| (plan.copy(), it)) else { return };
    loop {
        let mut length = None;
        with_file(&mut |file, essentials| {
            if file.generation != generation || essentials.has_gap {
                file.has_asked = false;
            } else if file.layout.length - copy.copied_to > CHUNK_BYTES {
                length = Some(file.layout.length);
            } else {
                let _ = copy
                    .catch_up(file.layout.length)
                    .and_then(|()| file.adopt(&mut copy, essentials));
            }
        });
        // To drop the old file takes as long as to copy it, and so happens here.
        if length.is_none_or(|length| copy.catch_up(length).is_err()) {
            return;
        }
    }
}

impl RecordingFile {
    pub(super) fn new(Claim { file, path }: Claim, max_bytes: u64) -> Self {
        let max_bytes =
            max_bytes.max(MIN_MAX_BYTES).min(sys::file_size_limit().unwrap_or(u64::MAX));
        Self {
            file,
            path,
            max_bytes,
            limit: max_bytes,
            layout: Layout::default(),
            is_torn: false,
            owes_checkpoint: false,
            closing_gap: Retry::default(),
            rewriting: Retry::default(),
            has_asked: false,
            wants_a_trim: false,
            generation: 0,
        }
    }

    /// Opens the file again if the program has closed it. False if it is no longer to be found.
    pub(super) fn is_open(&mut self) -> bool {
        self.file.get().is_some() || self.reopen().is_some()
    }

    #[cold]
    fn reopen(&mut self) -> Option<()> {
        // First, since the file may be given its old number.
        self.file.close();
        let mut file = name::open(&self.path).ok()?;
        self.file.is(&file.metadata().ok()?).then_some(())?;
        let _ = file.try_lock();
        file.seek(SeekFrom::Start(self.layout.length)).ok()?;
        self.file = Descriptor::new(file).ok()?;
        Some(())
    }

    /// Lets the next run move the file aside, though this process may live on.
    pub(super) fn close(&mut self) {
        // A forked child may share the lock.
        let _ = self.file.get().map(File::unlock);
        self.file.close();
    }

    /// Writes the header over the old one, which takes no more of the disk.
    pub(super) fn update_header(&mut self, essentials: &Essentials) {
        if self.layout.length > 0
            && sys::has_spare_memory()
            && let Ok(mut file) = self.file.checked()
        {
            let _ = file.rewind().and_then(|()| file.write_all(&essentials.header_line()));
            self.is_torn |= file.seek(SeekFrom::Start(self.layout.length)).is_err();
        }
    }

    /// Appends a line to a file that [is open](Self::is_open), and says where. After a failure the
    /// file is as it was. The `last` line gets every attempt, however the ones before it went.
    pub(super) fn write(
        &mut self,
        line: &[u8],
        essentials: &mut Essentials,
        is_last: bool,
    ) -> io::Result<u64> {
        let added = line.len() as u64;
        if self.layout.length == 0
            || essentials.has_gap
            || self.owes_checkpoint
            || self.is_full(added)
        {
            self.prepare(added, essentials, is_last)?;
        }
        let offset = self.layout.length;
        if offset > self.ask_at() && !self.has_asked {
            (self.has_asked, self.wants_a_trim) = (true, true);
        }
        self.append(|mut file| file.write_all(line).map(|()| offset + added))?;
        Ok(offset)
    }

    /// memtrace's thread is asked early, so that it is done before the file is full.
    fn ask_at(&self) -> u64 {
        if cfg!(unix) && self.limit > MIN_BYTES_TO_TRIM_APART {
            self.limit / 4 * 3
        } else {
            self.trim_at()
        }
    }

    /// A writer trims some way short of the limit, so that one that fails loses no record at once.
    fn trim_at(&self) -> u64 {
        self.limit - self.limit / 16
    }

    fn is_full(&self, added: u64) -> bool {
        self.layout.length + added > self.trim_at()
    }

    #[cold]
    fn prepare(
        &mut self,
        added: u64,
        essentials: &mut Essentials,
        is_last: bool,
    ) -> io::Result<()> {
        if self.layout.length == 0 {
            let header = &essentials.header_line();
            if header.len() as u64 > self.limit {
                return Err(ErrorKind::FileTooLarge.into());
            }
            self.append(|mut file| file.write_all(header).map(|()| header.len() as u64))?;
            (self.layout.keepable_from, self.layout.overhead_bytes) =
                (self.layout.length, self.layout.length);
        }

        let with_gap = added + if essentials.has_gap { essentials.gap_bytes() } else { 0 };
        if self.is_full(with_gap) {
            let trimmed = self.rewrite(is_last, |this| this.trim(added, essentials));
            if trimmed.is_err() && self.layout.length + with_gap > self.limit {
                return trimmed;
            }
        }
        if essentials.has_gap {
            let (mut retry, offset) = (mem::take(&mut self.closing_gap), self.layout.length);
            let write = |mut file: &File| Ok(offset + essentials.write_gap(&mut file)?);
            let closed = retry.attempt(is_last, || self.append(write));
            self.closing_gap = retry;
            closed?;
            essentials.close_gap(offset);
            self.note_overhead(offset);
            self.owes_checkpoint = true;
        }
        if self.owes_checkpoint {
            // Records are worth writing without one, and it stays owed.
            let _ = self.rewrite(is_last, |this| this.append_checkpoint(added, essentials));
        }
        Ok(())
    }

    fn rewrite(
        &mut self,
        is_last: bool,
        work: impl FnOnce(&mut Self) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut retry = mem::take(&mut self.rewriting);
        let result =
            retry.attempt(is_last, || require_memory(checkpoint::MEMORY).and_then(|()| work(self)));
        self.rewriting = retry;
        result
    }

    /// Keeps all that `write` writes, or none of it. `write` gives the file's new length.
    fn append(&mut self, write: impl FnOnce(&File) -> io::Result<u64>) -> io::Result<()> {
        if self.is_torn {
            self.cut_back()?;
        }
        let length = write(self.file.checked()?).inspect_err(|_| drop(self.cut_back()))?;
        self.layout.length = length;
        Ok(())
    }

    fn cut_back(&mut self) -> io::Result<()> {
        self.is_torn = true;
        self.file.checked()?.set_len(self.layout.length)?;
        self.file.checked()?.seek(SeekFrom::Start(self.layout.length))?;
        self.is_torn = false;
        Ok(())
    }

    /// What a trimmed file needs besides records and a checkpoint, with `added` bytes to come.
    fn needed_bytes(essentials: &Essentials, added: u64) -> u64 {
        essentials.header_line().len() as u64 + essentials.gap_bytes() + added
    }

    fn max_checkpoint_bytes(&self, needed: u64) -> u64 {
        (self.max_bytes / 4 * 3).saturating_sub(needed + MIN_RECORD_BYTES)
    }

    fn append_checkpoint(&mut self, added: u64, essentials: &mut Essentials) -> io::Result<()> {
        let max_bytes = self.max_checkpoint_bytes(Self::needed_bytes(essentials, added));
        let (lines, offset) = (essentials.checkpoint().into_lines(max_bytes), self.layout.length);
        if self.is_full(lines.len() as u64 + added) {
            return self.trim(added, essentials);
        }
        self.append(|mut file| file.write_all(&lines).map(|()| offset + lines.len() as u64))?;
        self.note_overhead(offset);
        self.owes_checkpoint = false;
        Ok(())
    }

    /// Notes that the lines from `offset` on make up for a gap.
    fn note_overhead(&mut self, offset: u64) {
        self.layout.overhead_bytes += self.layout.length - offset;
        (self.layout.keepable_from, self.generation) = (self.layout.length, self.generation + 1);
    }

    /// Drops the older records, to make room for `added` bytes and many more. The new file is
    /// complete before it takes the old one's name, so a kill at any moment leaves one of them.
    fn trim(&mut self, added: u64, essentials: &mut Essentials) -> io::Result<()> {
        let needed = Self::needed_bytes(essentials, added);
        let is_crowded = needed > self.max_bytes / 4 * 3;
        let limit = if is_crowded { self.max_bytes.max(2 * needed) } else { self.max_bytes };
        if sys::file_size_limit().is_some_and(|allowed| limit > allowed) {
            return Err(ErrorKind::FileTooLarge.into());
        }
        if mem::replace(&mut self.limit, limit) < limit && !self.is_full(needed) {
            // The open calls have raised the limit, and that has made room.
            return Ok(());
        }

        let mut copy =
            self.plan(added, essentials)?.copy().inspect_err(|_| drop(self.cut_back()))?;
        self.adopt(&mut copy, essentials).inspect_err(|_| drop(self.cut_back()))
    }

    fn plan(&self, added: u64, essentials: &Essentials) -> io::Result<Plan> {
        let needed = Self::needed_bytes(essentials, added);
        let named = name::of(&self.file, &self.path);
        let mut openings = essentials.openings();
        let mut layout = self.layout;
        if essentials.has_gap {
            // The calls on record may have ended since, so none of those records is kept.
            layout.keepable_from = layout.length;
            openings.iter_mut().for_each(|opening| opening.offset = 0);
        }
        Ok(Plan {
            new: name::claim_temporary(named.as_ref().unwrap_or(&self.path))?.into(),
            old: self.file.duplicate()?,
            layout,
            head: [essentials.header_line(), essentials.sites.lines.clone()].concat(),
            dropped: essentials.dropped,
            samples: essentials.samples(),
            openings,
            checkpoint: essentials.checkpoint(),
            max_checkpoint_bytes: self.max_checkpoint_bytes(needed),
            room: self.ask_at().saturating_sub(needed),
        })
    }

    /// Puts a complete copy in the file's place, and leaves the old file in the copy's.
    fn adopt(&mut self, copy: &mut Copy, essentials: &mut Essentials) -> io::Result<()> {
        let Temporary { file, path: temporary } = &mut copy.new;
        // Whatever has taken the old name since is not ours to replace.
        let named = name::of(&self.file, &self.path);
        let path = match &named {
            Some(path) => path.clone(),
            None if !self.path.exists() => self.path.clone(),
            None => name::claim_another(&self.path)?.path,
        };
        let from = temporary.as_deref().ok_or(ErrorKind::NotFound)?;
        if named.is_none() || !sys::exchange_names(from, &path) {
            fs::rename(from, &path)?;
            *temporary = None;
        }
        mem::swap(&mut self.file, file);
        essentials.dropped.bytes += copy.removed_bytes;
        let has_gap = mem::take(&mut essentials.has_gap);
        essentials.move_lines(|offset| if has_gap { 0 } else { copy.moved(offset) });
        (self.path, self.layout, self.generation) = (path, copy.layout, self.generation + 1);
        (self.is_torn, self.owes_checkpoint, self.has_asked) = (false, false, false);
        Ok(())
    }
}
