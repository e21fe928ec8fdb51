//! The name of a recording's file, which is never another file's.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use crate::base::rank;

pub(super) fn create_new(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).create_new(true).open(path)
}

pub(super) fn with_suffix(name: impl Into<OsString>, suffix: &str) -> PathBuf {
    let mut name = name.into();
    name.push(suffix);
    name.into()
}

/// Creates `path`, or if that is taken, a name with the rank and pid before its extension. A
/// restarted container has the same pid as before, so a counter may follow those.
pub(super) fn create_unused(path: &Path) -> io::Result<(File, PathBuf)> {
    let (rank, pid) = (rank::rank(), std::process::id());
    let mut attempt = 0_u64;
    loop {
        let mut candidate = path.to_owned();
        if attempt > 0 {
            let counter = if attempt > 1 { format!(".{attempt}") } else { String::new() };
            let stem = path.file_stem().unwrap_or_default();
            candidate.set_file_name(with_suffix(stem, &format!(".rank{rank}.{pid}{counter}")));
            candidate.add_extension(path.extension().unwrap_or_default());
        }
        match create_new(&candidate) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => attempt += 1,
            result => return result.map(|file| (file, candidate)),
        }
    }
}

/// The name that `file` has now: `last_known`, unless it has been renamed or deleted since.
pub(super) fn of(file: &File, last_known: &Path) -> Option<PathBuf> {
    if names(last_known, file) {
        return Some(last_known.to_owned());
    }
    #[cfg(target_os = "linux")]
    return fs::read_link(format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(file)))
        .ok()
        .filter(|path| names(path, file));
    #[cfg(not(target_os = "linux"))]
    None
}

#[cfg(unix)]
pub(super) fn names(path: &Path, file: &File) -> bool {
    use std::os::unix::fs::MetadataExt;

    let identity = |metadata: fs::Metadata| (metadata.dev(), metadata.ino());
    let named = fs::symlink_metadata(path).map(identity);
    named.is_ok_and(|named| file.metadata().map(identity).is_ok_and(|open| open == named))
}

/// No other system tells a file's identity, and two recordings are unlikely to be equally long.
#[cfg(not(unix))]
pub(super) fn names(path: &Path, file: &File) -> bool {
    let length = |metadata: fs::Metadata| metadata.len();
    fs::metadata(path).map(length).ok() == file.metadata().map(length).ok()
}
