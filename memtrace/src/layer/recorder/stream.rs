//! A recording into a pipe or a device, which has no cap and cannot take a line back.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::checkpoint;
use super::essentials::{Essentials, require_memory};
use memtrace_core::base::descriptor::Descriptor;
use memtrace_core::base::pipe;

/// How long the program waits for a reader to come, or to read on.
const PATIENCE: Duration = Duration::from_secs(1);
/// A checkpoint waits in memory until the reader takes it.
const MAX_CHECKPOINT_BYTES: u64 = 1 << 20;

#[derive(Debug)]
pub(super) struct Stream {
    path: PathBuf,
    /// `None` while there is no reader.
    pipe: Option<Descriptor>,
    /// What must go out before any other line, such as the rest of one that is half written.
    unsent: Vec<u8>,
    /// Set once waiting has been in vain, until the reader has caught up.
    is_stalled: bool,
}

impl Stream {
    pub(super) fn new(path: &Path) -> Self {
        Self { path: path.to_owned(), pipe: None, unsent: Vec::new(), is_stalled: false }
    }

    pub(super) fn write(&mut self, line: &[u8], essentials: &mut Essentials) -> io::Result<()> {
        let result = self.catch_up(essentials).and_then(|()| {
            if line.len() > self.unsent.spare_capacity_mut().len() {
                require_memory(2 * (self.unsent.len() + line.len()))?;
            }
            self.unsent.extend_from_slice(line);
            self.send()
        });
        self.is_stalled = result.is_err();
        if result.as_ref().is_err_and(|error| error.kind() == ErrorKind::BrokenPipe) {
            // The next reader gets a recording of its own.
            (self.pipe, self.unsent) = (None, Vec::new());
        }
        result
    }

    fn catch_up(&mut self, essentials: &mut Essentials) -> io::Result<()> {
        if self.pipe.is_none() {
            self.pipe = Some(self.open()?);
            self.unsent.extend_from_slice(&essentials.header_line());
        }
        self.send()?;
        if essentials.has_gap {
            require_memory(checkpoint::MEMORY + MAX_CHECKPOINT_BYTES as usize)?;
            // The reader has just shown that it reads.
            self.is_stalled = false;
            essentials.write_gap(&mut self.unsent)?;
            essentials.close_gap(0);
            self.unsent.extend(essentials.checkpoint().into_lines(MAX_CHECKPOINT_BYTES));
        }
        Ok(())
    }

    fn open(&self) -> io::Result<Descriptor> {
        let start = Instant::now();
        loop {
            match pipe::open(&self.path) {
                Err(error) if error.kind() == ErrorKind::BrokenPipe && self.may_wait(start) => {
                    std::thread::sleep(PATIENCE / 100);
                }
                result => return Descriptor::new(result?),
            }
        }
    }

    fn send(&mut self) -> io::Result<()> {
        let pipe = self.pipe.as_ref().and_then(Descriptor::get).ok_or(ErrorKind::BrokenPipe)?;
        let mut waiting_since = None;
        while !self.unsent.is_empty() {
            match pipe::write(pipe, &self.unsent) {
                Ok(0) => return Err(ErrorKind::WriteZero.into()),
                Ok(sent) => {
                    self.unsent.drain(..sent);
                    waiting_since = None;
                }
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error)
                    if error.kind() == ErrorKind::WouldBlock
                        && self.may_wait(*waiting_since.get_or_insert_with(Instant::now)) =>
                {
                    pipe::wait_for_room(pipe, PATIENCE / 10);
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn may_wait(&self, since: Instant) -> bool {
        !self.is_stalled && since.elapsed() < PATIENCE
    }
}
