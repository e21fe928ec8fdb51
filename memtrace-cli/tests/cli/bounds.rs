//! No input makes a command run for ever, or take all the memory there is.

#![cfg(target_os = "linux")]

use std::fmt::Write;
use std::process::Command;

use crate::support::{Folder, Story};

#[test]
fn text_that_never_comes_to_a_line_is_refused() {
    Folder::new().run("report /dev/zero").assert_error("line 1 is longer than the limit");
    let blank = "\n".repeat(3 << 20);
    Folder::with(blank).run("report run.jsonl").assert_error("not a memtrace recording");
}

#[test]
fn open_calls_with_huge_paths_fit_in_little_memory() {
    let (mut recording, padding) = (Story::new().killed(), "x".repeat(500_000));
    for id in 1..=700 {
        let keys = format!(r#""id":{id},"scope":"p","thread":1,"start_ns":{id}"#);
        writeln!(recording, r#"{{"type":"open",{keys},"path":"p{id}{padding}"}}"#).unwrap();
    }
    let folder = Folder::with(recording);
    for arguments in ["report", "report --html /dev/null", "trace -o /dev/null", "export -o -"] {
        let script = format!("ulimit -d 250000; exec \"$0\" {arguments} \"$1\" >/dev/null");
        let mut shell = Command::new("sh");
        shell.args(["-c", &script, env!("CARGO_BIN_EXE_memtrace")]).arg(folder.path("run.jsonl"));
        let output = shell.output().unwrap();
        assert!(output.status.code().is_some(), "{arguments}: {output:?}");
    }
}
