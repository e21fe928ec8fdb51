//! Standard error, written so that the program cannot come to harm by it.
//!
//! The standard library's lock is not taken. The program may hold it while it waits for the thread
//! that is writing, and after a fork its holder may not exist.

/// Writes a warning or a summary, and drops it if that fails.
pub fn write(text: &str) {
    write_within(text, |limit| limit / 4 * 3);
}

/// Writes a line of the log. Under `ulimit -f` these stop first, to leave room for the summary.
pub fn write_line(text: &str) {
    write_within(text, |limit| limit / 2);
}

/// Under `ulimit -f`, memtrace takes only its `share` of the file: were it to fill that, the
/// program's own next line would kill the process.
#[cfg(unix)]
fn write_within(text: &str, share: fn(u64) -> u64) {
    let stderr = borrow();
    let is_full = super::sys::file_size_limit().is_some_and(|limit| {
        stderr
            .metadata()
            .is_ok_and(|it| it.is_file() && it.len() + text.len() as u64 > share(limit))
    });
    let mut rest = text.as_bytes();
    while !rest.is_empty() && !is_full {
        match super::pipe::write(&stderr, rest) {
            Ok(written @ 1..) => rest = &rest[written..],
            Err(error) if error.kind() == std::io::ErrorKind::Interrupted => {}
            _ => return,
        }
    }
}

#[cfg(unix)]
#[expect(unsafe_code, reason = "the standard library lends the descriptor only behind its lock")]
fn borrow() -> std::mem::ManuallyDrop<std::fs::File> {
    // SAFETY: the file is never closed, and the standard library uses the same descriptor on the
    // same terms: if it is not open, calls fail.
    std::mem::ManuallyDrop::new(unsafe { std::os::fd::FromRawFd::from_raw_fd(libc::STDERR_FILENO) })
}

#[cfg(not(unix))]
fn write_within(text: &str, _: fn(u64) -> u64) {
    let _ = std::io::Write::write_all(&mut std::io::stderr(), text.as_bytes());
}

/// Standard error for a formatter that writes a line at a time.
#[derive(Debug, Default)]
pub struct Lines;

impl std::io::Write for Lines {
    fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
        write_line(&String::from_utf8_lossy(line));
        Ok(line.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
