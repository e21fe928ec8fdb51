//! Jobs to watch: a real one that a test steers, and recordings whose figures a test chooses.

use std::fs::{self, File};
use std::hint::black_box;
use std::io::{self, Write};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant, SystemTime};

use memtrace::resource_scope;
use rustix::process::{Pid, Signal, kill_process};
use test_support::Isolated;

use crate::support::{Folder, Story, sample};

/// A process that records to `run.jsonl`, with a cap of 1 MiB.
pub struct Job(Child);

impl Job {
    /// The child runs the calling test up to this call, so it comes before anything is started.
    pub fn start() -> (Self, Folder) {
        let (mut command, folder) = (Self::command(), Folder::new());
        (Self::spawn(&mut command, &folder), folder)
    }

    pub fn command() -> Command {
        Isolated::prepare(train).unwrap().0
    }

    pub fn spawn(command: &mut Command, folder: &Folder) -> Self {
        command
            .env("MEMTRACE_RECORD", folder.path("run.jsonl"))
            .env("MEMTRACE_RECORD_MAX_MIB", "1");
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        Self(command.spawn().unwrap())
    }

    /// Has it take so many more steps, each of which leaks 64 KiB.
    pub fn steps(&mut self, count: u32) {
        writeln!(self.0.stdin.as_mut().unwrap(), "{count}").unwrap();
    }

    pub fn end(&mut self) {
        assert!(self.0.wait().unwrap().success());
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }

    pub fn pid(&self) -> u32 {
        self.0.id()
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn train() {
    let _memtrace = memtrace::init();
    let _epoch = resource_scope!("epoch");
    for line in io::stdin().lines() {
        for _ in 0..line.unwrap().parse().unwrap() {
            let _step = resource_scope!("step");
            resource_scope!("forward", {
                std::mem::forget(black_box(Vec::<u8>::with_capacity(64 << 10)));
            });
        }
    }
}

/// A rank on another host, whose `load` holds `heap` bytes of a limit of 8 GiB.
pub fn loaded(rank: u32, heap: u64) -> Story {
    let mut story = Story::of_rank(rank);
    story.enter("load").leave().line(&sample(2_000_000, heap, heap));
    story
}

pub fn append(folder: &Folder, name: &str, bytes: impl AsRef<[u8]>) {
    let mut file = File::options().create(true).append(true).open(folder.path(name)).unwrap();
    file.write_all(bytes.as_ref()).unwrap();
}

/// Replaces a file at once, as the cap does.
pub fn replace(folder: &Folder, name: &str, content: impl AsRef<[u8]>) {
    folder.write("new", content);
    fs::rename(folder.path("new"), folder.path(name)).unwrap();
}

pub fn backdate(folder: &Folder, name: &str, age: Duration) {
    File::open(folder.path(name)).unwrap().set_modified(SystemTime::now() - age).unwrap();
}

/// Tries until there is a value. The error of the last try says why there was none.
#[track_caller]
pub fn eventually<T>(mut attempt: impl FnMut() -> Result<T, String>) -> T {
    let deadline = Instant::now() + Duration::from_mins(1);
    loop {
        match attempt() {
            Ok(value) => return value,
            Err(why) => assert!(Instant::now() < deadline, "{why}"),
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Whether a line of `text` has `words` in a row, however they are spaced.
pub fn has_words(text: &str, words: &str) -> bool {
    let spaced =
        |text: &str| format!(" {} ", text.split_whitespace().collect::<Vec<_>>().join(" "));
    text.lines().any(|line| spaced(line).contains(&spaced(words)))
}
