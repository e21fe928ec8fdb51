//! Files that memtrace keeps open while the program runs.
//!
//! A daemon or a sandbox closes every descriptor that it does not know, and the number is then given
//! to a file of the program's. So before each use, the descriptor is asked which file it stands for.
//! It also has a high number, which the program does not reach between that check and the use.

use std::fs::{File, Metadata};
use std::io;

/// An open file, until the program closes it.
#[derive(Debug)]
pub struct Descriptor {
    file: Option<File>,
    identity: Identity,
    mark: Option<mark::Mark>,
}

impl Descriptor {
    /// Takes the file over, and marks it as memtrace's.
    pub fn new(file: File) -> io::Result<Self> {
        #[cfg(unix)]
        let file = moved_up(file)?;
        Ok(Self {
            identity: Identity::of(&file.metadata()?),
            mark: mark::Mark::set_on(&file),
            file: Some(file),
        })
    }

    /// Another descriptor of the same open file.
    ///
    /// # Errors
    ///
    /// When the process has no descriptor to spare.
    pub fn duplicate(&self) -> io::Result<Self> {
        // A mark of its own would take the place of this one's.
        Ok(Self { file: Some(high_copy(self.checked()?)?), identity: self.identity, mark: None })
    }

    /// The file, unless it has been closed.
    pub fn get(&self) -> Option<&File> {
        self.file.as_ref().filter(|file| match &self.mark {
            Some(mark) => mark.is_on(file),
            None => file.metadata().is_ok_and(|now| self.is(&now)),
        })
    }

    /// The file, for a caller that has just seen [`get`](Self::get) give it.
    pub fn checked(&self) -> io::Result<&File> {
        self.file.as_ref().ok_or(io::ErrorKind::NotFound.into())
    }

    /// Whether `metadata` is of the file that this was opened on.
    pub fn is(&self, metadata: &Metadata) -> bool {
        Identity::of(metadata) == self.identity
    }

    /// Closes the descriptor, unless its number has become the program's.
    pub fn close(&mut self) {
        let is_ours = self.get().is_some();
        match self.file.take() {
            Some(file) if is_ours => close(file),
            theirs => std::mem::forget(theirs),
        }
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        self.close();
    }
}

#[cfg(unix)]
fn moved_up(file: File) -> io::Result<File> {
    match high_copy(&file) {
        Ok(copy) => {
            close(file);
            Ok(copy)
        }
        // Where the program has closed a standard stream, its output must not land in our file.
        Err(error) if std::os::fd::AsRawFd::as_raw_fd(&file) <= libc::STDERR_FILENO => Err(error),
        Err(_) => Ok(file),
    }
}

#[cfg(unix)]
#[expect(unsafe_code, reason = "the standard library takes the lowest number")]
fn high_copy(file: &File) -> io::Result<File> {
    use std::os::fd::{AsRawFd, FromRawFd};

    /// A table starts with 64, and to grow it stops a thread for milliseconds.
    const HIGH: libc::c_int = 48;

    // SAFETY: the command takes an integer, and gives a descriptor that nothing else owns.
    let copy_from = |lowest: libc::c_int| unsafe {
        match libc::fcntl(file.as_raw_fd(), libc::F_DUPFD_CLOEXEC, lowest) {
            -1 => Err(io::Error::last_os_error()),
            copy => Ok(File::from_raw_fd(copy)),
        }
    };
    // `ulimit -n` may be lower.
    copy_from(HIGH).or_else(|_| copy_from(libc::STDERR_FILENO + 1))
}

#[cfg(not(unix))]
fn high_copy(file: &File) -> io::Result<File> {
    file.try_clone()
}

/// In a debug build, to drop a file that the program has just closed would abort.
#[cfg(unix)]
#[expect(unsafe_code, reason = "the standard library's way can abort")]
fn close(file: File) {
    // SAFETY: the descriptor is given up, so nothing uses it afterwards.
    unsafe { libc::close(std::os::fd::IntoRawFd::into_raw_fd(file)) };
}

#[cfg(not(unix))]
use drop as close;

/// What tells one file from another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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

/// Asking for a file's identity takes half as long as writing a line to it. Linux also keeps a
/// signal's number with each open file, for a kind of I/O that these files never do. That is much
/// quicker to ask for, and is 0 on any file that has just been opened.
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "a system call that the standard library lacks")]
mod mark {
    use std::fs::File;
    use std::os::fd::AsRawFd;
    use std::sync::atomic::AtomicU16;
    use std::sync::atomic::Ordering::Relaxed;

    const F_SETSIG: libc::c_int = 10;
    const F_GETSIG: libc::c_int = 11;
    /// Programs that use real-time signals take them from either end.
    const FIRST_SIGNAL: libc::c_int = 42;

    /// A bit for each mark in use, so that no two of memtrace's files have the same.
    static TAKEN: AtomicU16 = AtomicU16::new(0);

    #[derive(Debug)]
    pub(super) struct Mark(u32);

    impl Mark {
        pub(super) fn set_on(file: &File) -> Option<Self> {
            let taken =
                TAKEN.try_update(Relaxed, Relaxed, |bits| Some(bits | bits.checked_add(1)?));
            let mark = Self(taken.ok()?.trailing_ones());
            // SAFETY: the command takes an integer, and sends no signal without `O_ASYNC`.
            unsafe { libc::fcntl(file.as_raw_fd(), F_SETSIG, mark.signal()) };
            mark.is_on(file).then_some(mark)
        }

        fn signal(&self) -> libc::c_int {
            FIRST_SIGNAL + self.0 as libc::c_int
        }

        #[inline]
        pub(super) fn is_on(&self, file: &File) -> bool {
            // SAFETY: the command takes no argument, and fails on a descriptor that is closed.
            unsafe { libc::fcntl(file.as_raw_fd(), F_GETSIG) == self.signal() }
        }
    }

    impl Drop for Mark {
        fn drop(&mut self) {
            TAKEN.fetch_and(!(1 << self.0), Relaxed);
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod mark {
    use std::fs::File;

    #[derive(Debug)]
    pub(super) enum Mark {}

    impl Mark {
        pub(super) fn set_on(_: &File) -> Option<Self> {
            None
        }

        pub(super) fn is_on(&self, _: &File) -> bool {
            match *self {}
        }
    }
}
