//! Writing to a pipe or a device without hanging on it or being killed by it.

#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

/// Opens it so that no write blocks. A FIFO that nobody reads is [`io::ErrorKind::BrokenPipe`].
pub fn open(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::custom_flags(
        &mut options,
        libc::O_NONBLOCK | libc::O_NOCTTY,
    );
    options.write(true).open(path).map_err(|error| match error.raw_os_error() {
        #[cfg(unix)]
        Some(libc::ENXIO) => io::ErrorKind::BrokenPipe.into(),
        _ => error,
    })
}

/// Writes some of `bytes`. Where the reader has left, that is an error and no signal, whatever the
/// program has made of `SIGPIPE`.
#[cfg(unix)]
pub fn write(mut pipe: &File, bytes: &[u8]) -> io::Result<usize> {
    use libc::{SIG_BLOCK, SIG_SETMASK, SIGPIPE, sigset_t};

    // SAFETY: all zeros is a valid set of signals, and every pointer is to a local that outlives
    // the call. `sigwait` does not block, since the signal is pending.
    unsafe {
        let is_pending = || {
            let mut pending: sigset_t = std::mem::zeroed();
            libc::sigpending(&raw mut pending) == 0
                && libc::sigismember(&raw const pending, SIGPIPE) == 1
        };
        let (mut only, mut before): (sigset_t, sigset_t) = std::mem::zeroed();
        libc::sigemptyset(&raw mut only);
        libc::sigaddset(&raw mut only, SIGPIPE);
        libc::pthread_sigmask(SIG_BLOCK, &raw const only, &raw mut before);
        let was_pending = libc::sigismember(&raw const before, SIGPIPE) == 1 && is_pending();
        let result = pipe.write(bytes);
        // A write that the reader leaves half way raises the signal too, and returns a count.
        if result.as_ref().ok() != Some(&bytes.len()) && !was_pending && is_pending() {
            libc::sigwait(&raw const only, &mut 0);
        }
        libc::pthread_sigmask(SIG_SETMASK, &raw const before, std::ptr::null_mut());
        result
    }
}

/// Writes some of `bytes`.
#[cfg(not(unix))]
pub fn write(mut pipe: &File, bytes: &[u8]) -> io::Result<usize> {
    pipe.write(bytes)
}

/// Waits until the pipe may have room, or for `at_most`.
pub fn wait_for_room(pipe: &File, at_most: Duration) {
    #[cfg(unix)]
    {
        let fd = std::os::fd::AsRawFd::as_raw_fd(pipe);
        let mut wanted = libc::pollfd { fd, events: libc::POLLOUT, revents: 0 };
        // SAFETY: `wanted` is the one entry that the count promises.
        unsafe { libc::poll(&raw mut wanted, 1, at_most.as_millis() as libc::c_int + 1) };
    }
    let _ = (pipe, at_most);
}
