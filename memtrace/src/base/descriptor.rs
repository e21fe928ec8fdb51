//! Files that memtrace keeps open while the program runs.
//!
//! A daemon or a sandbox closes every descriptor that it does not know, and the number is then given
//! to a file of the program's. So before each use, the descriptor is asked which file it stands for.

use std::fs::{File, Metadata};
use std::io;
use std::mem::ManuallyDrop;

/// An open file, until the program closes it.
#[derive(Debug)]
pub(crate) struct Descriptor {
    file: ManuallyDrop<File>,
    identity: Identity,
}

impl Descriptor {
    pub(crate) fn new(file: File) -> io::Result<Self> {
        // Where the program has closed a standard stream, its output must not land in our file. A
        // copy is numbered above those.
        #[cfg(unix)]
        let file =
            if std::os::fd::AsRawFd::as_raw_fd(&file) <= 2 { file.try_clone()? } else { file };
        Ok(Self { identity: Identity::of(&file.metadata()?), file: ManuallyDrop::new(file) })
    }

    /// The file, unless the program has closed it.
    pub(crate) fn get(&self) -> Option<&File> {
        self.file.metadata().is_ok_and(|now| self.is(&now)).then_some(&*self.file)
    }

    /// The file, for a caller that has just seen [`get`](Self::get) give it.
    pub(crate) fn checked(&self) -> &File {
        &self.file
    }

    /// Whether `metadata` is of the file that this was opened on.
    pub(crate) fn is(&self, metadata: &Metadata) -> bool {
        Identity::of(metadata) == self.identity
    }
}

impl Drop for Descriptor {
    #[expect(unsafe_code, reason = "closes the file only if it is still ours")]
    fn drop(&mut self) {
        if self.get().is_some() {
            // SAFETY: the file is not used again.
            unsafe { ManuallyDrop::drop(&mut self.file) };
        }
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
