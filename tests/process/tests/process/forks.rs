//! A forked child has a run of its own.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use crate::support::{Program, forked, give_up_after, raise, steps};

#[test]
fn a_child_reports_its_own_calls_and_its_own_peak() {
    let mut program = Program::new(|_| {
        let _memtrace = memtrace::init();
        steps("parent_only", 10, 200);
        assert_eq!(forked(|| steps("work", 7, 4)), 0);
    });
    let ran = program.run("").succeeded();
    assert_eq!((ran.calls("work"), ran.calls("parent_only")), (vec!["7"], vec!["10"]));
    let peaks: Vec<_> = ran.stderr.lines().filter(|line| line.starts_with("PEAK heap")).collect();
    assert!(peaks[0].starts_with("PEAK heap: 4.") && peaks[0].ends_with("in work"), "{peaks:?}");
    assert!(peaks[1].starts_with("PEAK heap: 200 MiB"), "{peaks:?}");
    assert_eq!(program.files().len(), 2);
}

#[test]
fn a_child_that_runs_no_scope_says_nothing_and_dies_of_its_signal() {
    let mut program = Program::new(|_| {
        give_up_after(30);
        let _memtrace = memtrace::init();
        steps("step", 2, 1);
        assert_eq!(forked(|| ()), 0);
        let status = ExitStatus::from_raw(forked(|| raise(libc::SIGTERM)));
        assert_eq!(status.signal(), Some(libc::SIGTERM));
    });
    assert_eq!(program.run("").succeeded().calls("step"), ["2"]);
    assert_eq!(program.files(), ["run.jsonl"]);
}

#[test]
fn children_forked_among_busy_threads_all_exit() {
    let mut program = Program::new(|_| {
        give_up_after(120);
        let _memtrace = memtrace::init();
        for _ in 0..2 {
            std::thread::spawn(|| steps("busy", usize::MAX, 1));
        }
        for _ in 0..40 {
            assert_eq!(forked(|| steps("child", 3, 1)), 0);
        }
    });
    assert_eq!(program.run("").succeeded().calls("child"), ["3"; 40]);
}
