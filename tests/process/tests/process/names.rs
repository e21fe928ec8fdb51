//! The newest run has the recording's name, and no earlier one is lost.

use std::fs;
use std::process::Command;

use crate::support::{Program, raise, steps};

/// Has one scope, with the mode for its name.
fn job(mode: &str) {
    let _memtrace = memtrace::init();
    if mode == "parent" {
        let mut child = Command::new(std::env::current_exe().unwrap());
        assert!(
            child.args(std::env::args().skip(1)).env("MODE", "child").status().unwrap().success()
        );
    }
    steps(mode, 1, 1);
    if mode == "killed" {
        raise(libc::SIGKILL);
    }
}

/// The name of the file whose scope is `scope`, of which there must be one.
#[track_caller]
fn recording_of(program: &Program, scope: &str) -> String {
    let mut names = program.files();
    names.retain(|name| program.read(name).contains(&format!(r#""{scope}""#)));
    assert_eq!(names.len(), 1, "{scope}: {names:?}");
    names.remove(0)
}

#[test]
fn an_earlier_recording_is_moved_aside_however_its_run_ended() {
    let mut program = Program::new(job);
    assert!(!program.run("first").stderr.contains("memtrace:"));
    let second = program.run("killed");
    let third = program.run("third");
    assert_eq!(recording_of(&program, "third"), "run.jsonl");
    second.assert_says(&recording_of(&program, "first"));
    third.assert_says(&recording_of(&program, "killed"));
}

#[test]
fn a_child_that_starts_before_the_first_scope_takes_another_name_and_says_so() {
    let mut program = Program::new(job);
    let ran = program.run("parent").succeeded();
    assert_eq!(recording_of(&program, "parent"), "run.jsonl");
    ran.assert_says(&recording_of(&program, "child"));
}

#[test]
fn a_file_that_is_no_recording_stays_where_it_is() {
    let mut program = Program::new(job);
    fs::write(program.path("run.jsonl"), "{\"prompt\":\"hello\"}\n").unwrap();
    program.run("first").succeeded().assert_says(&recording_of(&program, "first"));
    assert_eq!(program.read("run.jsonl"), "{\"prompt\":\"hello\"}\n");
}

#[test]
fn ranks_that_start_together_each_get_a_file() {
    let mut program = Program::new(job);
    program.run("earlier").succeeded();
    program.command.stdout(std::process::Stdio::null()).stderr(std::process::Stdio::null());
    let ranks = ["a", "b", "c", "d", "e", "f"];
    for mut rank in ranks.map(|mode| program.command.env("MODE", mode).spawn().unwrap()) {
        assert!(rank.wait().unwrap().success());
    }
    let mut names: Vec<_> =
        ranks.iter().chain(&["earlier"]).map(|scope| recording_of(&program, scope)).collect();
    names.sort();
    assert_eq!(names, program.files());
    assert_ne!(recording_of(&program, "earlier"), "run.jsonl");
}
