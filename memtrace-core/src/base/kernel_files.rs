//! Reads `/proc` and `/sys`. On memtrace's thread that takes none of the program's descriptors, since
//! an opener does it. Each function asks the opener seldom, since that is a switch of threads.

use std::fmt::Arguments;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};

#[cfg(target_os = "linux")]
use super::opener::run;

#[cfg(not(target_os = "linux"))]
fn run<T>(work: impl FnOnce() -> T) -> T {
    work()
}

/// As much of a file's start as `buffer` holds.
pub fn read_into<'a>(path: &str, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
    run(|| start_of(path, buffer))
}

/// The whole of a small file.
pub fn read(path: &str) -> Option<Vec<u8>> {
    whole(|buffer| Some(start_of(path, buffer)?.len()))
}

/// Hands `work` a file too long to hold at once.
pub fn stream<T>(path: &str, work: impl FnOnce(&mut dyn Read) -> Option<T>) -> Option<T> {
    struct Stream(Option<File>);

    impl Read for Stream {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            run(|| fill(self.0.as_ref().ok_or(ErrorKind::NotFound)?, buffer))
        }
    }

    impl Drop for Stream {
        fn drop(&mut self) {
            run(|| self.0 = None);
        }
    }

    work(&mut Stream(Some(run(|| File::open(path)).ok()?)))
}

/// The ids that name the entries of `/proc` or of a process's `task`.
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "the standard library's way allocates")]
pub fn ids_in(folder: &str) -> Vec<u32> {
    // Where the fields of a `linux_dirent64` are, and how long one can be.
    const LENGTH_AT: usize = 16;
    const NAME_AT: usize = 19;
    const MAX_ENTRY_BYTES: usize = 280;

    let list = |buffer: &mut [u8]| {
        let (folder, mut length) = (File::open(folder).ok()?, 0);
        while buffer.len() - length >= MAX_ENTRY_BYTES {
            let (fd, rest) = (std::os::fd::AsRawFd::as_raw_fd(&folder), &mut buffer[length..]);
            // SAFETY: `rest` is valid for a write of its length.
            match unsafe { libc::syscall(libc::SYS_getdents64, fd, rest.as_mut_ptr(), rest.len()) }
            {
                0 => return Some(length),
                added => length += usize::try_from(added).ok()?,
            }
        }
        Some(buffer.len())
    };
    let entries = whole(list).unwrap_or_default();
    let mut rest = &entries[..];
    let names = std::iter::from_fn(|| {
        let length = u16::from_ne_bytes(*rest.get(LENGTH_AT..)?.first_chunk()?);
        rest.split_off(..usize::from(length))?.get(NAME_AT..)
    });
    let id = |name| std::ffi::CStr::from_bytes_until_nul(name).ok()?.to_str().ok()?.parse().ok();
    names.filter_map(id).collect()
}

/// Other systems have no such folders.
#[cfg(not(target_os = "linux"))]
pub fn ids_in(_: &str) -> Vec<u32> {
    Vec::new()
}

/// Each of the [`ids_in`] a folder, with what `parse` makes of the start of its `file`. `parse`
/// should not allocate.
pub fn of_each<T: Send>(folder: &str, file: &str, parse: fn(&[u8]) -> Option<T>) -> Vec<(u32, T)> {
    let ids = ids_in(folder);
    let mut found = Vec::with_capacity(ids.len());
    let read = |id: u32| {
        let (mut path, mut start) = ([0; 64], [0; 128]);
        let path = written(format_args!("{folder}/{id}/{file}"), &mut path)?;
        Some((id, parse(start_of(path, &mut start)?)?))
    };
    run(|| found.extend(ids.iter().copied().filter_map(read)));
    found
}

fn written<'a>(text: Arguments<'_>, buffer: &'a mut [u8]) -> Option<&'a str> {
    let mut cursor = io::Cursor::new(&mut *buffer);
    cursor.write_fmt(text).ok()?;
    let length = cursor.position() as usize;
    str::from_utf8(&buffer[..length]).ok()
}

/// Has `read` fill ever larger buffers, until it leaves some of one.
fn whole(read: impl Fn(&mut [u8]) -> Option<usize> + Sync) -> Option<Vec<u8>> {
    let mut buffer = vec![0; 4096];
    loop {
        let length = run(|| read(&mut buffer))?;
        if length < buffer.len() {
            buffer.truncate(length);
            return Some(buffer);
        }
        buffer.resize(4 * length, 0);
    }
}

fn start_of<'a>(path: &str, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
    let length = fill(&File::open(path).ok()?, buffer).ok()?;
    Some(&buffer[..length])
}

/// The kernel gives a page at a time.
fn fill(mut file: &File, buffer: &mut [u8]) -> io::Result<usize> {
    let mut length = 0;
    while length < buffer.len() {
        match file.read(&mut buffer[length..])? {
            0 => break,
            added => length += added,
        }
    }
    Ok(length)
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::fs;

    use super::*;
    use crate::base::opener;

    #[test]
    fn long_files_and_folders_are_read_whole_with_an_opener_and_without() {
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path().to_str().unwrap();
        for id in 0..1000 {
            fs::create_dir(format!("{folder}/{id}")).unwrap();
            fs::write(format!("{folder}/{id}/size"), vec![1; id % 100]).unwrap();
        }
        let (long, text) = (format!("{folder}/long"), "line\n".repeat(20_000));
        fs::write(&long, &text).unwrap();

        let check = || {
            let mut sizes = of_each(folder, "size", |start| Some(start.len() as u32));
            sizes.sort_unstable();
            assert!(sizes.into_iter().eq((0..1000).map(|id| (id, id % 100))));
            assert_eq!(read(&long).unwrap(), text.as_bytes());
            assert_eq!(stream(&long, |file| io::read_to_string(file).ok()).unwrap(), text);
            assert_eq!(read_into(&long, &mut [0; 4]).unwrap(), b"line");
            assert_eq!(read(&format!("{folder}/absent")), None);
        };
        check();
        opener::serving(check);
    }
}
