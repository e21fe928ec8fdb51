//! A recording's file: written unbuffered, in whole lines, and kept within a cap.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Seek, SeekFrom, Write};
use std::mem;
use std::path::PathBuf;

use super::essentials::{CHECKPOINT_MEMORY, Essentials, require_memory};
use super::name::{self, Claim};
use super::retry::Retry;
use super::trimmed::{Layout, Trimmed};
use crate::base::descriptor::Descriptor;
use crate::base::sys;

/// A smaller cap would hold no more than a few lines.
const MIN_MAX_BYTES: u64 = 4096;
/// Of the three quarters of the cap that a checkpoint may take, this much is left to records.
const MIN_RECORD_BYTES: u64 = 16 << 10;

#[derive(Debug)]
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
        self.append(|mut file| file.write_all(line).map(|()| offset + added))?;
        Ok(offset)
    }

    /// A trim is due some way short of the limit, so that one that fails loses no record at once.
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
            self.layout.records_at = self.layout.length;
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
            essentials.close_gap(self.layout.length);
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
            retry.attempt(is_last, || require_memory(CHECKPOINT_MEMORY).and_then(|()| work(self)));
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
        if let Some(checkpoint) = essentials.checkpoint(max_bytes) {
            if self.is_full(checkpoint.bytes + added) {
                return self.trim(added, essentials);
            }
            let end = self.layout.length + checkpoint.bytes;
            self.append(|mut file| checkpoint.write(&mut file).map(|()| end))?;
            self.layout.checkpoint_end = end;
            self.layout.checkpoint_bytes += checkpoint.bytes;
        }
        self.owes_checkpoint = false;
        Ok(())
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

        // Whatever has taken the old name since is not ours to replace.
        let named = name::of(&self.file, &self.path);
        let Claim { file: new, path: temporary } =
            name::claim_temporary(named.as_ref().unwrap_or(&self.path))?;
        let checkpoint = essentials.checkpoint(self.max_checkpoint_bytes(needed));
        let room =
            self.trim_at().saturating_sub(needed + checkpoint.as_ref().map_or(0, |it| it.bytes));
        let copy = Trimmed::write(
            new.checked()?,
            (self.file.checked()?, self.layout),
            room / 2,
            essentials,
            checkpoint,
        );
        let result = copy.and_then(|copy| {
            let path = match name::of(&self.file, &self.path) {
                Some(path) => path,
                None if !self.path.exists() => self.path.clone(),
                None => name::claim_another(&self.path)?.path,
            };
            fs::rename(&temporary, &path)?;
            (self.file, self.path, self.layout, self.is_torn) = (new, path, copy.layout, false);
            self.owes_checkpoint = false;
            copy.settle(essentials);
            Ok(())
        });
        if result.is_err() {
            let _ = fs::remove_file(&temporary);
            let _ = self.cut_back();
        }
        result
    }
}
