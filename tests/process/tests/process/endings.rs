//! However a run ends, it has its summary, and then the status that it would have had.

use std::hint::black_box;
use std::os::unix::process::ExitStatusExt;

use libc::{SIGABRT, SIGHUP, SIGINT, SIGKILL, SIGTERM};
use memtrace::track_resources;
use serde_json::json;

use crate::support::{Program, give_up_after, raise, steps};

/// Makes three calls, and ends inside a fourth.
fn ends_by(mode: &str) {
    // A shell leaves some of these ignored in what it starts in the background.
    for signal in [SIGINT, SIGHUP] {
        // SAFETY: the default action is always valid.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
    let _memtrace = memtrace::init();
    steps("step", 3, 8);
    let _open = memtrace::resource_scope!("last");
    match mode.split_once(' ') {
        Some(("exit", status)) => std::process::exit(status.parse().unwrap()),
        Some(("signal", number)) => raise(number.parse().unwrap()),
        _ if mode == "panic" => panic!("out of memory"),
        _ => {}
    }
}

#[test]
fn an_exit_has_its_summary_and_its_status() {
    let mut program = Program::new(ends_by);
    for status in [0, 3] {
        let ran = program.run(&format!("exit {status}"));
        assert_eq!((ran.status.code(), ran.calls("step")), (Some(status), vec!["3"]));
        assert_eq!(ran.stderr.contains("the run exited with status 3"), status == 3);
        let end = program.last_record();
        assert_eq!(json!([end["ending"], end["exit_status"]]), json!(["exit", status]));
    }
}

#[test]
fn a_fatal_signal_has_its_summary_and_still_kills() {
    let mut program = Program::new(ends_by);
    for (signal, name) in
        [(SIGTERM, "SIGTERM"), (SIGINT, "SIGINT"), (SIGHUP, "SIGHUP"), (SIGABRT, "SIGABRT")]
    {
        let ran = program.run(&format!("signal {signal}"));
        assert_eq!((ran.status.signal(), ran.calls("step")), (Some(signal), vec!["3"]));
        ran.assert_says(&format!("the run was ended by {name}"));
        let end = program.last_record();
        assert_eq!(json!([end["ending"], end["signal"]]), json!(["signal", signal]));
    }
    assert_eq!(program.run("signal 9").status.signal(), Some(SIGKILL));
    assert_eq!(program.last_record()["type"], "open");
}

#[test]
fn a_panic_is_no_orderly_end_whether_it_unwinds_or_aborts() {
    let mut program = Program::new(|mode| {
        if mode == "abort" {
            std::panic::set_hook(Box::new(|_| std::process::abort()));
        }
        ends_by("panic");
    });
    for (mode, code, signal) in [("unwind", Some(101), None), ("abort", None, Some(SIGABRT))] {
        let ran = program.run(mode);
        assert_eq!((ran.status.code(), ran.status.signal()), (code, signal));
        assert_eq!(ran.calls("step"), ["3"]);
        assert_eq!(program.last_record()["ending"], "panic", "{mode}");
    }
}

#[test]
fn an_orderly_run_has_one_summary() {
    let mut program = Program::new(ends_by);
    assert_eq!(program.run("return").succeeded().calls("step"), ["3"]);
    assert_eq!(program.last_record()["ending"], "orderly");
}

#[test]
fn a_signal_ends_a_program_whose_threads_are_all_in_scopes_and_the_allocator() {
    let mut program = Program::new(|_| {
        give_up_after(30);
        let _memtrace = memtrace::init();
        steps("first", 1, 1);
        for _ in 0..3 {
            std::thread::spawn(|| steps("busy", usize::MAX, 1));
        }
        steps("step", 200, 1);
        // SAFETY: it has no precondition. Any of the threads may get the signal.
        unsafe { libc::kill(libc::getpid(), SIGTERM) };
        steps("step", usize::MAX, 1);
    });
    for _ in 0..10 {
        let ran = program.run("");
        assert_eq!((ran.status.signal(), ran.calls("first")), (Some(SIGTERM), vec!["1"]));
    }
}

#[test]
fn a_stack_overflow_still_aborts_with_its_message() {
    fn recurse(depth: u64) -> u64 {
        if black_box(depth) == u64::MAX { 0 } else { black_box([recurse(depth + 1); 64])[1] }
    }
    let mut program = Program::new(|_| {
        let _memtrace = memtrace::init();
        steps("step", 3, 1);
        black_box(recurse(0));
    });
    let ran = program.run("");
    assert_eq!(ran.status.signal(), Some(SIGABRT));
    ran.assert_says("overflowed its stack");
}

#[test]
fn a_tracked_main_is_told_what_to_write() {
    #[track_resources]
    fn main() {
        let _memtrace = memtrace::init();
    }
    let ran = Program::new(|_| main()).run("");
    ran.assert_says(r#"write `let _scope = memtrace::resource_scope!("main");`"#);
}
