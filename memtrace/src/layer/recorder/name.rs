//! The name of a recording's file: the one that was asked for, unless a running process has that.
//!
//! A recorder holds a lock on its file, which the kernel lifts however the process ends. So a
//! recording that can be locked is finished, and is moved aside for the new run.

use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::path::{Path, PathBuf};

use memtrace_core::base::descriptor::Descriptor;
use memtrace_core::base::{env, rank, stderr};
use memtrace_format::record::Header;

/// An empty file that is this process's to write.
#[derive(Debug)]
pub(super) struct Claim {
    pub(super) file: Descriptor,
    pub(super) path: PathBuf,
}

/// Takes the name `path`. `None` if another run is using it, or if it is some other kind of file.
pub(super) fn claim(path: &Path) -> io::Result<Option<Claim>> {
    // A link keeps pointing at the latest run.
    let path = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    loop {
        let (file, is_new) = match create_new(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => match open(&path) {
                Ok(file) => (file, false),
                Err(_) => return Ok(None),
            },
            created => (created?, true),
        };
        match file.try_lock() {
            Ok(()) => {}
            // Some file systems have no locks, and there a file that exists may be in use.
            Err(TryLockError::Error(_)) if is_new => {}
            Err(_) => return Ok(None),
        }
        let (length, header) = (file.metadata()?.len(), header_of(&file));
        let file = Descriptor::new(file)?;
        match header {
            // Another process has moved it aside in the meantime.
            _ if !names(&path, &file) => {}
            _ if length == 0 => return Ok(Some(Claim { file, path })),
            None => return Ok(None),
            Some(Header { rank, pid, .. }) => {
                let aside = create_unused(|counter| of_process(&path, rank, pid, counter))?.path;
                fs::rename(&path, &aside).inspect_err(|_| drop(fs::remove_file(&aside)))?;
                stderr::write(&format!(
                    "memtrace: the earlier recording is now {}\n",
                    aside.display()
                ));
            }
        }
    }
}

/// Takes a name beside `path` with this process's rank and pid in it, and says so.
pub(super) fn claim_another(path: &Path) -> io::Result<Claim> {
    let claim =
        create_unused(|counter| of_process(path, rank::rank(), std::process::id(), counter))?;
    let (ours, taken) = (claim.path.display(), path.display());
    // `memtrace run` lists the children's recordings, whose own standard error may be read by a program.
    if !env::is_under_launcher() {
        stderr::write(&format!("memtrace: recording to {ours}, since {taken} is taken\n"));
    }
    Ok(claim)
}

/// Takes a name beside `path` for a file that is still being put together.
pub(super) fn claim_temporary(path: &Path) -> io::Result<Claim> {
    let pid = std::process::id();
    create_unused(|counter| with_suffix(path, &format!(".{pid}{counter}.tmp")))
}

/// `run.rank0.4711.jsonl`.
fn of_process(path: &Path, rank: u32, pid: u32, counter: &str) -> PathBuf {
    let stem = path.file_stem().unwrap_or_default();
    let mut name = path.with_file_name(with_suffix(stem, &format!(".rank{rank}.{pid}{counter}")));
    name.add_extension(path.extension().unwrap_or_default());
    name
}

/// Creates a file under the first name that is free. A restarted container has the same pid as
/// before, so `name` is given a counter to put in.
fn create_unused(name: impl Fn(&str) -> PathBuf) -> io::Result<Claim> {
    let (mut path, mut attempts) = (name(""), 1_u64);
    loop {
        match create_new(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                attempts += 1;
                path = name(&format!(".{attempts}"));
            }
            created => {
                let file = created?;
                let _ = file.try_lock();
                return Ok(Claim { file: Descriptor::new(file)?, path });
            }
        }
    }
}

fn with_suffix(name: impl Into<OsString>, suffix: &str) -> PathBuf {
    let mut name = name.into();
    name.push(suffix);
    name.into()
}

fn create_new(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).create_new(true).open(path)
}

pub(super) fn open(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).open(path)
}

/// The file's first line, if that is a recording's.
fn header_of(file: &File) -> Option<Header> {
    const MAX_HEADER_BYTES: u64 = 4096;
    let line = BufReader::new(file.take(MAX_HEADER_BYTES)).lines().next()?.ok()?;
    serde_json::from_str(&line).ok()
}

/// The name that `file` has now: `last_known`, unless it has been renamed or deleted since.
pub(super) fn of(file: &Descriptor, last_known: &Path) -> Option<PathBuf> {
    if names(last_known, file) {
        return Some(last_known.to_owned());
    }
    #[cfg(target_os = "linux")]
    return fs::read_link(format!(
        "/proc/self/fd/{}",
        std::os::fd::AsRawFd::as_raw_fd(file.get()?)
    ))
    .ok()
    .filter(|path| names(path, file));
    #[cfg(not(target_os = "linux"))]
    None
}

fn names(path: &Path, file: &Descriptor) -> bool {
    fs::symlink_metadata(path).is_ok_and(|named| file.is(&named))
}
