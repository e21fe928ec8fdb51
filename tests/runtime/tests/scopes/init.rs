//! `init()` and the environment variables.

use std::io::Write;
use std::process::Stdio;

use memtrace::resource_scope;
use test_support::{Finished, Isolated, isolated, isolated_with};

fn job() {
    let _memtrace = memtrace::init();
    for epoch in 0..2 {
        resource_scope!("step", fields(epoch), { resource_scope!("detail", level = "debug", {}) });
    }
    tracing::info!(target: "app", "an ordinary line");
}

/// How many lines there are for steps, details and the program, and whether there is a summary.
fn printed(child: &Finished) -> [usize; 4] {
    ["step  RSS", "step/detail  RSS", "an ordinary line", "median"]
        .map(|text| child.lines_with(text).len())
}

#[test]
fn it_prints_scopes_other_events_and_a_plain_summary() {
    let child = isolated(job);
    assert_eq!(printed(&child), [2, 0, 1, 1], "{}", child.stderr);
    assert_eq!(child.lines_with("  epoch=1").len(), 1);
    assert_eq!(
        child.lines_with("#[global_allocator]").len(),
        1,
        "it says once how to get heap figures"
    );
    assert!(!child.stderr.contains('\x1b') && !child.stderr.contains("elapsed_ns"));
    assert!(!child.lines_with("median")[0].contains("heap"), "empty columns are left out");
}

#[test]
fn rust_log_filters_the_console_and_not_the_summary() {
    let children = ["warn", " DEBUG ", "warn, app=info,", "memtrace=debug"]
        .map(|filter| isolated_with(&[("RUST_LOG", filter)], job));
    assert_eq!(
        children.each_ref().map(printed),
        [[0, 0, 0, 1], [2, 2, 1, 1], [0, 0, 1, 1], [2, 2, 0, 1]]
    );
    assert_eq!(children[0].lines_with("  detail").len(), 1);
}

#[test]
fn a_bad_directive_in_rust_log_drops_only_itself() {
    let bad = ["app=loud", "app[request{id=1,user}]=debug"];
    let children = bad.map(|it| isolated_with(&[("RUST_LOG", &format!("{it},debug"))], job));
    let clean = isolated_with(&[("RUST_LOG", "debug")], job);
    for (child, bad) in children.iter().zip(bad) {
        assert_eq!(printed(child), printed(&clean));
        let [warning] = child.lines_with("ignoring")[..] else { panic!("{}", child.stderr) };
        assert!(warning.contains(&format!("RUST_LOG that is {bad:?}:")), "{warning}");
    }
}

#[test]
fn memtrace_off_leaves_only_the_programs_own_log() {
    let child = isolated_with(&[("MEMTRACE", " Off ")], job);
    assert_eq!(child.stderr.lines().count(), 1);
    assert_eq!(printed(&child), [0, 0, 1, 0]);
}

#[test]
fn a_bad_value_gets_one_warning_that_names_it() {
    let bad = [
        ("MEMTRACE", "of"),
        ("MEMTRACE_SYNC", "never"),
        ("MEMTRACE_RANK", "-1"),
        ("MEMTRACE_PRINT_RANKS", "0;3"),
        ("RUST_LOG", "app=loud"),
    ];
    let child = isolated_with(&bad, job);
    for (name, value) in bad {
        assert_eq!(
            child.lines_with(&format!("memtrace: ignoring {name}=\"{value}\"")).len(),
            1,
            "{name}"
        );
    }
    assert_eq!(printed(&child), [2, 0, 1, 1]);
}

#[test]
fn a_second_subscriber_gets_one_warning_and_no_recording() {
    let directory = tempfile::tempdir().unwrap();
    let recording = directory.path().join("run.jsonl");
    let child = isolated_with(&[("MEMTRACE_RECORD", recording.to_str().unwrap())], || {
        tracing_subscriber::fmt().with_writer(std::io::sink).init();
        job();
        job();
    });
    assert_eq!(child.stderr.lines().count(), 1, "{}", child.stderr);
    assert!(child.stderr.contains("found a global subscriber"));
    assert!(!recording.exists());
}

#[test]
fn names_and_fields_cannot_steer_the_terminal() {
    let child = isolated(|| {
        let _memtrace = memtrace::init();
        resource_scope!("a\nb\x1b[2J", fields(note = "c\r\x07"), {});
    });
    assert!(!child.stderr.contains(['\x1b', '\r', '\x07']), "{:?}", child.stderr);
    let escaped = r"a\nb\u{1b}[2J";
    // The call's line and its row. A peak may name it as well.
    assert_eq!(child.stderr.lines().filter(|line| line.starts_with(escaped)).count(), 2);
}

#[test]
fn the_program_goes_on_when_standard_error_is_closed_or_full() {
    let Some(Isolated(mut command)) = Isolated::prepare(|| {
        job();
        writeln!(std::io::stdout(), "still running").unwrap();
    }) else {
        return;
    };
    let (reader, closed_pipe) = std::io::pipe().unwrap();
    drop(reader);
    let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
    for stderr in [Stdio::from(closed_pipe), Stdio::from(full)] {
        let output = command.stderr(stderr).output().unwrap();
        assert!(output.status.success());
        assert!(String::from_utf8_lossy(&output.stdout).contains("still running"));
    }
}
