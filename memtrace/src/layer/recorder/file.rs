//! A recording's file: created without overwriting, written unbuffered, and kept within a cap.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use crate::base::sys;
use crate::model::record::{Dropped, Header, Record};

/// A smaller cap would hold no more than a few lines.
const MIN_MAX_BYTES: u64 = 4096;

#[derive(Debug)]
pub(super) struct RecordingFile {
    file: File,
    path: PathBuf,
    header: Vec<u8>,
    length: u64,
    /// `None` for a pipe or a device, which cannot be trimmed.
    max_bytes: Option<u64>,
    /// Usually the cap. It is higher while the open scopes alone fill that.
    trim_at: u64,
    /// The bytes that have been removed so far.
    dropped: u64,
    /// Where the records begin, after the header and the `dropped` line.
    records_at: u64,
    /// Each open scope's line, and where in the file it is.
    openings: BTreeMap<u64, (u64, Vec<u8>)>,
}

impl RecordingFile {
    pub(super) fn create(path: &Path, header: &Header, max_bytes: u64) -> io::Result<Self> {
        let line = Record::Header(header).to_line();
        let is_stream = fs::metadata(path).is_ok_and(|existing| !existing.is_file());
        let (file, path) = if is_stream {
            (File::options().write(true).open(path)?, path.to_owned())
        } else {
            create_unused(path, header)?
        };
        let max_bytes =
            max_bytes.max(MIN_MAX_BYTES).min(sys::file_size_limit().unwrap_or(u64::MAX));
        let mut recording = Self {
            file,
            path,
            records_at: line.len() as u64,
            header: line.clone(),
            length: 0,
            max_bytes: (!is_stream).then_some(max_bytes),
            trim_at: max_bytes,
            dropped: 0,
            openings: BTreeMap::new(),
        };
        recording.append(&line)?;
        Ok(recording)
    }

    pub(super) fn append(&mut self, line: &[u8]) -> io::Result<()> {
        let added = line.len() as u64;
        if let Some(max_bytes) = self.max_bytes.filter(|_| self.length + added > self.trim_at) {
            self.trim(max_bytes, added)?;
        }
        self.file.write_all(line)?;
        self.length += added;
        Ok(())
    }

    pub(super) fn append_opening(&mut self, id: u64, line: Vec<u8>) -> io::Result<()> {
        self.append(&line)?;
        self.openings.insert(id, (self.length - line.len() as u64, line));
        Ok(())
    }

    pub(super) fn forget_opening(&mut self, id: u64) {
        self.openings.remove(&id);
    }

    /// Drops the older records, to make room for `added` bytes and many more. The new file is
    /// complete before it takes the old one's name, so a kill at any moment leaves one of them.
    fn trim(&mut self, max_bytes: u64, added: u64) -> io::Result<()> {
        let open_bytes: u64 = self.openings.values().map(|(_, line)| line.len() as u64).sum();
        let longest_mark = Record::Dropped(&Dropped { bytes: u64::MAX }).to_line();
        let needed = (self.header.len() + longest_mark.len()) as u64 + open_bytes + added;
        self.trim_at =
            if needed > max_bytes / 4 * 3 { max_bytes.max(2 * needed) } else { max_bytes };
        if sys::file_size_limit().is_some_and(|limit| self.trim_at > limit) {
            return Err(io::Error::new(
                ErrorKind::FileTooLarge,
                "the limit on file size is too low",
            ));
        }
        if self.length + added <= self.trim_at {
            return Ok(());
        }

        let keep_from =
            self.length.saturating_sub((self.trim_at - needed) / 2).max(self.records_at);
        let temporary = with_suffix(self.path.as_os_str().to_owned(), ".tmp");
        // A process that was killed while it trimmed may have left one.
        let _ = fs::remove_file(&temporary);
        let file = create_new(&temporary)?;
        let result =
            self.rewrite(file, keep_from).and_then(|()| fs::rename(&temporary, &self.path));
        if result.is_err() {
            let _ = fs::remove_file(&temporary);
        }
        result
    }

    fn rewrite(&mut self, mut new: File, keep_from: u64) -> io::Result<()> {
        // From the byte before, so that a line that starts right there is kept.
        self.file.seek(SeekFrom::Start(keep_from - 1))?;
        let keep_from = keep_from - 1 + BufReader::new(&self.file).skip_until(b'\n')? as u64;

        let mut openings: Vec<_> = self.openings.values_mut().collect();
        openings.sort_unstable_by_key(|(offset, _)| *offset);
        let older = openings.partition_point(|(offset, _)| *offset < keep_from);
        let (older, newer) = openings.split_at_mut(older);
        let carried: u64 = older.iter().map(|(_, line)| line.len() as u64).sum();
        self.dropped += keep_from - self.records_at - carried;

        let mark = Record::Dropped(&Dropped { bytes: self.dropped }).to_line();
        self.records_at = (self.header.len() + mark.len()) as u64;
        let mut length = self.records_at;
        let mut writer = BufWriter::new(&new);
        writer.write_all(&self.header)?;
        writer.write_all(&mark)?;
        for (offset, line) in older {
            writer.write_all(line)?;
            (*offset, length) = (length, length + line.len() as u64);
        }
        writer.into_inner()?;
        for (offset, _) in newer {
            *offset = *offset - keep_from + length;
        }
        self.file.seek(SeekFrom::Start(keep_from))?;
        self.length = length + io::copy(&mut (&self.file).take(self.length - keep_from), &mut new)?;
        self.file = new;
        Ok(())
    }
}

fn create_new(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).create_new(true).open(path)
}

fn with_suffix(mut name: OsString, suffix: &str) -> PathBuf {
    name.push(suffix);
    name.into()
}

/// Creates `path`, or if that is taken, a name with the rank and pid before its extension. A
/// restarted container has the same pid as before, so a counter may follow those.
fn create_unused(path: &Path, Header { rank, pid, .. }: &Header) -> io::Result<(File, PathBuf)> {
    let mut attempt = 0_u64;
    loop {
        let mut candidate = path.to_owned();
        if attempt > 0 {
            let counter = if attempt > 1 { format!(".{attempt}") } else { String::new() };
            let stem = path.file_stem().unwrap_or_default().to_owned();
            candidate.set_file_name(with_suffix(stem, &format!(".rank{rank}.{pid}{counter}")));
            candidate.add_extension(path.extension().unwrap_or_default());
        }
        match create_new(&candidate) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => attempt += 1,
            result => return result.map(|file| (file, candidate)),
        }
    }
}
