//! Runs a program in a folder of its own, where it records to `run.jsonl`.

use std::fs;
use std::hint::black_box;
use std::path::PathBuf;
use std::process::{Command, ExitStatus, Output};

use serde_json::Value;
use tempfile::TempDir;
use test_support::Isolated;

/// Names what the child is to do, where a test runs one program in several ways.
const MODE: &str = "MODE";

pub struct Program {
    pub command: Command,
    folder: TempDir,
}

pub struct Ran {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Program {
    /// `main` is given the mode. A test makes one program.
    pub fn new(main: impl FnOnce(&str)) -> Self {
        let main = || main(&std::env::var(MODE).unwrap());
        let Isolated(mut command) = Isolated::prepare(main).unwrap();
        let folder = TempDir::new().unwrap();
        command.current_dir(folder.path()).env("MEMTRACE_RECORD", "run.jsonl");
        command.env("RUST_LOG", "warn").env("RUST_BACKTRACE", "0");
        Self { command, folder }
    }

    pub fn run(&mut self, mode: &str) -> Ran {
        let Output { status, stdout, stderr } = self.command.env(MODE, mode).output().unwrap();
        let [stdout, stderr] = [stdout, stderr].map(|it| String::from_utf8(it).unwrap());
        Ran { status, stdout, stderr }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The names in the folder, in order.
    pub fn files(&self) -> Vec<String> {
        let entries = fs::read_dir(self.folder.path()).unwrap();
        let mut names: Vec<_> =
            entries.map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// The last line of `run.jsonl`.
    pub fn last_record(&self) -> Value {
        serde_json::from_str(self.read("run.jsonl").lines().last().unwrap()).unwrap()
    }
}

impl Ran {
    #[track_caller]
    pub fn succeeded(self) -> Self {
        assert!(self.status.success(), "{}\n{}\n{}", self.status, self.stdout, self.stderr);
        self
    }

    /// The cells after the name in each row of a summary's table for this scope.
    pub fn rows(&self, scope: &str) -> Vec<Vec<&str>> {
        let rows = self.stderr.lines().filter_map(|line| line.trim_start().strip_prefix(scope));
        let cells = rows.filter_map(|row| row.strip_prefix("  "));
        cells
            .map(|row| row.split("  ").map(str::trim).filter(|it| !it.is_empty()).collect())
            .collect()
    }

    /// The count of calls in each such row.
    pub fn calls(&self, scope: &str) -> Vec<&str> {
        self.rows(scope).iter().map(|row| row[0]).collect()
    }

    #[track_caller]
    pub fn assert_says(&self, text: &str) {
        assert!(self.stderr.contains(text), "no {text:?} in\n{}", self.stderr);
    }
}

/// Calls a scope that takes `mib` MiB and gives them back.
pub fn steps(name: &str, count: usize, mib: usize) {
    for _ in 0..count {
        let _scope = memtrace::resource_scope!(name);
        black_box(Vec::<u8>::with_capacity(mib << 20));
    }
}

pub fn raise(signal: i32) {
    // SAFETY: it has no precondition.
    unsafe { libc::raise(signal) };
}

/// Has the process killed if it hangs.
pub fn give_up_after(seconds: u64) {
    std::thread::spawn(move || {
        std::thread::sleep(std::time::Duration::from_secs(seconds));
        raise(libc::SIGKILL);
    });
}

/// Runs `child` in a forked process, and gives its wait status.
pub fn forked(child: impl FnOnce()) -> i32 {
    // SAFETY: the child runs only `child`, which is what is being tested, and then exits.
    match unsafe { libc::fork() } {
        0 => {
            child();
            std::process::exit(0)
        }
        pid => {
            let mut status = 0;
            // SAFETY: `status` is valid for the write.
            assert_eq!(unsafe { libc::waitpid(pid, &raw mut status, 0) }, pid);
            status
        }
    }
}
