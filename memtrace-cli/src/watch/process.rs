//! Whether the process that writes a recording still exists, where Linux's `/proc` can tell.

use std::fs;
use std::path::{Path, PathBuf};

use memtrace_format::record::Header;

/// What can be seen of a recording's process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    /// It is on another host, or nothing shows that the process with its id is the same one.
    Unknown,
    /// It has the recording open.
    Alive,
    /// It was seen alive, and is gone.
    Exited,
    /// This host has no process with its id. It may yet be in a container with ids of its own.
    NotFound,
}

/// The process that a header names.
pub struct Process {
    /// Its directory, if the header names this host.
    directory: Option<PathBuf>,
    presence: Presence,
}

impl Process {
    pub fn of(header: &Header) -> Self {
        let this_host = fs::read_to_string("/proc/sys/kernel/hostname");
        let is_here = this_host.is_ok_and(|name| header.host.as_deref() == Some(name.trim_end()));
        let directory = is_here.then(|| format!("/proc/{}", header.pid).into());
        Self { directory, presence: Presence::Unknown }
    }

    pub fn look(&mut self, recording: &Path) -> Presence {
        let Some(directory) = &self.directory else { return Presence::Unknown };
        self.presence = match self.presence {
            Presence::Alive if is_running(directory) => Presence::Alive,
            Presence::Alive | Presence::Exited => Presence::Exited,
            _ if !is_running(directory) => Presence::NotFound,
            _ if has_open(directory, recording) => Presence::Alive,
            _ => Presence::Unknown,
        };
        self.presence
    }
}

/// A killed process stays listed, as a zombie, until its parent asks after it.
fn is_running(directory: &Path) -> bool {
    let stat = fs::read(directory.join("stat")).unwrap_or_default();
    // The state follows the name, which is in brackets and may hold anything.
    let state = memchr::memrchr(b')', &stat).and_then(|end| stat.get(end + 2));
    state.is_some_and(|state| !matches!(state, b'Z' | b'X'))
}

fn has_open(directory: &Path, file: &Path) -> bool {
    let (Ok(file), Ok(descriptors)) = (file.canonicalize(), fs::read_dir(directory.join("fd")))
    else {
        return false;
    };
    descriptors.flatten().any(|it| fs::read_link(it.path()).is_ok_and(|target| target == file))
}
