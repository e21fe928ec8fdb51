//! The bytes of a file that is still being written, and may be replaced.

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Take};
use std::rc::Rc;

/// How much of each end of what has been read is kept, to know the file again.
const MARK_BYTES: usize = 1024;

/// Reads a file over many openings. Where an opening's bytes end it gives `WouldBlock`. Clones
/// share their place.
///
/// The file is opened anew each time because NFS shows another host's writes only then, and so that
/// a thousand ranks do not take a thousand descriptors. It is known by its content, which also
/// tells when it was overwritten in place, or cut back after a failed write.
#[derive(Clone, Default)]
pub struct Growing(Rc<RefCell<Place>>);

#[derive(Default)]
struct Place {
    file: Option<Take<File>>,
    offset: u64,
    /// The header, and in a trimmed recording the count of dropped bytes.
    first: Vec<u8>,
    /// What ends at `offset`.
    last: Vec<u8>,
}

impl Growing {
    /// Whether `file` starts with what has been read so far.
    pub fn is_start_of(&self, mut file: &File) -> io::Result<bool> {
        let Place { offset, first, last, .. } = &*self.0.borrow();
        let mut holds = |start: u64, expected: &[u8]| -> io::Result<bool> {
            let mut found = Vec::with_capacity(expected.len());
            file.seek(SeekFrom::Start(start))?;
            file.take(expected.len() as u64).read_to_end(&mut found)?;
            Ok(found == expected)
        };
        Ok(holds(0, first)? && holds(offset - last.len() as u64, last)?)
    }

    /// Lets `read` have what is new in the first `length` bytes of `file`, and closes it. The bound
    /// keeps a fast writer from holding the reader for good.
    pub fn with<T>(&self, mut file: File, length: u64, read: impl FnOnce() -> T) -> io::Result<T> {
        let offset = file.seek(SeekFrom::Start(self.offset()))?;
        self.0.borrow_mut().file = Some(file.take(length.saturating_sub(offset)));
        let result = read();
        self.0.borrow_mut().file = None;
        Ok(result)
    }

    /// How many bytes have been read.
    pub fn offset(&self) -> u64 {
        self.0.borrow().offset
    }
}

impl Read for Growing {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Place { file, offset, first, last } = &mut *self.0.borrow_mut();
        let count = file.as_mut().map_or(Ok(0), |file| file.read(buffer))?;
        if count == 0 && !buffer.is_empty() {
            return Err(ErrorKind::WouldBlock.into());
        }
        *offset += count as u64;
        first.extend_from_slice(&buffer[..count.min(MARK_BYTES - first.len())]);
        last.extend_from_slice(&buffer[count.saturating_sub(MARK_BYTES)..count]);
        last.drain(..last.len().saturating_sub(MARK_BYTES));
        Ok(count)
    }
}
