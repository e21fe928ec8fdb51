//! Files that memtrace keeps open while the program runs.
//!
//! A daemon or a sandbox closes every descriptor that it does not know, and the number is then given
//! to a file of the program's. So before each use, the descriptor is asked which file it stands for.

use std::fs::{File, Metadata};
use std::io;

/// An open file, until the program closes it.
#[derive(Debug)]
pub(crate) struct Descriptor {
    file: Option<File>,
    identity: Identity,
}

impl Descriptor {
    pub(crate) fn new(file: File) -> io::Result<Self> {
        // Where the program has closed a standard stream, its output must not land in our file. A
        // copy is numbered above those.
        #[cfg(unix)]
        let file =
            if std::os::fd::AsRawFd::as_raw_fd(&file) <= 2 { file.try_clone()? } else { file };
        Ok(Self { identity: Identity::of(&file.metadata()?), file: Some(file) })
    }

    /// The file, unless it has been closed.
    pub(crate) fn get(&self) -> Option<&File> {
        self.file.as_ref().filter(|file| file.metadata().is_ok_and(|now| self.is(&now)))
    }

    /// The file, for a caller that has just seen [`get`](Self::get) give it.
    pub(crate) fn checked(&self) -> io::Result<&File> {
        self.file.as_ref().ok_or(io::ErrorKind::NotFound.into())
    }

    /// Whether `metadata` is of the file that this was opened on.
    pub(crate) fn is(&self, metadata: &Metadata) -> bool {
        Identity::of(metadata) == self.identity
    }

    /// Closes the descriptor, unless its number has become the program's.
    pub(crate) fn close(&mut self) {
        if self.get().is_none() {
            std::mem::forget(self.file.take());
        }
        self.file = None;
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        self.close();
    }
}

/// What tells one file from another.
#[derive(Debug, PartialEq, Eq)]
struct Identity {
    #[cfg(unix)]
    device_and_inode: (u64, u64),
    #[cfg(not(unix))]
    created: Option<std::time::SystemTime>,
}

impl Identity {
    fn of(metadata: &Metadata) -> Self {
        #[cfg(unix)]
        use std::os::unix::fs::MetadataExt;

        Self {
            #[cfg(unix)]
            device_and_inode: (metadata.dev(), metadata.ino()),
            #[cfg(not(unix))]
            created: metadata.created().ok(),
        }
    }
}
