//! A recording into a FIFO never hangs or kills the program.

#![cfg(unix)]
#![allow(unsafe_code)]

use std::ffi::CString;
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::thread;
use std::time::Duration;

use memtrace::layer::Recorder;
use memtrace::resource_scope;
use serde_json::Value;
use test_support::{Finished, isolated};
use tracing_subscriber::prelude::*;

/// More than any pipe holds.
const STEPS: usize = 3000;

/// Runs a program that records to a FIFO, with `SIGPIPE` at its default. A hang fails it too.
fn with_fifo(program: impl FnOnce(&Path, Recorder)) -> Finished {
    isolated(|| {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("fifo");
        let name = CString::new(path.to_str().unwrap()).unwrap();
        // SAFETY: `name` is a C string, and the other calls have no precondition.
        unsafe {
            assert_eq!(libc::mkfifo(name.as_ptr(), 0o600), 0);
            libc::signal(libc::SIGPIPE, libc::SIG_DFL);
            libc::alarm(60);
        }
        let recorder = Recorder::new(&path);
        let _default = tracing_subscriber::registry().with(recorder.clone()).set_default();
        program(&path, recorder);
    })
}

fn steps() {
    (0..STEPS).for_each(|_| resource_scope!("step", fast, {}));
}

fn open_reader(path: &Path) -> File {
    File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path).unwrap()
}

/// Reads until the recording's end, and gives the type of each line.
fn read_types(mut reader: File) -> Vec<String> {
    let mut text = Vec::new();
    let has_ended = |text: &[u8]| {
        let last = text.strip_suffix(b"\n").and_then(|it| it.rsplit(|&byte| byte == b'\n').next());
        last.is_some_and(|line| line.starts_with(br#"{"type":"end""#))
    };
    while !has_ended(&text) {
        let _ = reader.read_to_end(&mut text);
        thread::sleep(Duration::from_millis(1));
    }
    let kind = |line| serde_json::from_str::<Value>(line).unwrap()["type"].as_str().unwrap().into();
    str::from_utf8(&text).unwrap().lines().map(kind).collect()
}

/// Goes on with a reader that reads, and gives the types of all that it got.
fn finish_with(reader: File, recorder: &Recorder) -> Vec<String> {
    let reading = thread::spawn(|| read_types(reader));
    while !reading.is_finished() {
        resource_scope!("step", fast, {});
        recorder.finish();
        thread::sleep(Duration::from_millis(100));
    }
    reading.join().unwrap()
}

fn count(types: &[String], kind: &str) -> usize {
    types.iter().filter(|it| *it == kind).count()
}

#[track_caller]
fn assert_one_warning(child: &Finished, cause: &str) {
    let [warning] = child.lines_with("memtrace: ")[..] else { panic!("{}", child.stderr) };
    assert!(warning.contains(cause), "{warning}");
}

#[test]
fn a_reader_that_starts_a_little_late_gets_every_line() {
    let child = with_fifo(|path, recorder| {
        let path = path.to_owned();
        let reading = thread::spawn(move || {
            thread::sleep(Duration::from_millis(50));
            read_types(open_reader(&path))
        });
        steps();
        recorder.finish();
        let types = reading.join().unwrap();
        assert_eq!((count(&types, "scope"), count(&types, "dropped")), (STEPS, 0));
    });
    assert_eq!(child.stderr, "");
}

#[test]
fn without_a_reader_the_job_goes_on_and_a_later_one_is_told_what_it_missed() {
    let child = with_fifo(|path, recorder| {
        let _job = resource_scope!("job");
        steps();
        let mut types = finish_with(open_reader(path), &recorder);
        types.retain(|kind| kind != "site");
        assert_eq!(types[..4], ["header", "dropped", "open", "checkpoint"]);
    });
    assert_one_warning(&child, "it has no reader");
}

#[test]
fn a_stalled_reader_holds_nothing_up_and_gets_only_whole_lines() {
    let child = with_fifo(|path, recorder| {
        let reader = open_reader(path);
        steps();
        let types = finish_with(reader, &recorder);
        assert_eq!((count(&types, "header"), count(&types, "dropped")), (1, 1));
        assert!(count(&types, "scope") < STEPS && count(&types, "checkpoint") > 0);
    });
    assert_one_warning(&child, "its reader has stalled");
}

#[test]
fn a_reader_that_leaves_raises_no_signal() {
    let child = with_fifo(|path, _| {
        let reader = open_reader(path);
        resource_scope!("step", {});
        drop(reader);
        steps();
        // SAFETY: all zeros is a valid set, and a null pointer leaves the mask as it is.
        let is_blocked = unsafe {
            let mut mask = std::mem::zeroed();
            libc::pthread_sigmask(libc::SIG_BLOCK, std::ptr::null(), &raw mut mask);
            libc::sigismember(&raw const mask, libc::SIGPIPE) == 1
        };
        assert!(!is_blocked, "the program's own writes still raise it");
    });
    assert_one_warning(&child, "it has no reader");
}
