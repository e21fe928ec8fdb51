//! Recordings, under real kills and on disks that fail.

#![allow(unsafe_code)]

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};

use memtrace::layer::Recorder;
use memtrace::resource_scope;
use runtime_tests::{MIB, block};
use serde_json::{Value, json};
use tempfile::TempDir;
use test_support::{Isolated, isolated, isolated_with};
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::prelude::*;

/// A path in a new directory. A child is told its parent's, and makes none to leave behind.
pub fn scratch() -> (Option<TempDir>, PathBuf) {
    if let Some(path) =
        std::env::var_os("MEMTRACE_RECORD").filter(|_| std::env::args().any(|arg| arg == "--exact"))
    {
        return (None, path.into());
    }
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("run.jsonl");
    (Some(directory), path)
}

fn record(recorder: Recorder, work: impl FnOnce()) {
    tracing::subscriber::with_default(tracing_subscriber::registry().with(recorder), work);
}

pub fn lines(path: &Path) -> Vec<Value> {
    let text = fs::read_to_string(path).unwrap();
    assert!(text.lines().all(|line| serde_json::from_str::<Value>(line).is_ok()), "{text}");
    test_support::lines_of(&text)
}

/// The lines that are not readings of the whole process.
fn calls(path: &Path) -> Vec<Value> {
    let mut lines = lines(path);
    lines.retain(|line| {
        !["sample", "peak", "history", "fact"].iter().any(|kind| line["type"] == *kind)
    });
    lines
}

/// Each line as its type and path, but for the readings, which come when they will.
pub fn outline(path: &Path) -> Vec<String> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let outline = |line: &Value| format!("{} {}", text(&line["type"]), text(&line["path"]));
    calls(path).iter().map(|line| outline(line).trim().to_owned()).collect()
}

#[test]
fn a_recording_has_a_header_each_opening_and_report_and_an_end() {
    let (_directory, path) = scratch();
    let mut kept = None;
    record(Recorder::new(&path), || {
        kept = Some(resource_scope!("recorded", fields(epoch = 1), { block(MIB) }));
    });

    assert!(fs::read_to_string(&path).unwrap().starts_with(r#"{"type":"header","format":3,"#));
    assert_eq!(outline(&path), ["header", "open recorded", "scope recorded", "end"]);
    let [header, open, scope, end] = &calls(&path)[..] else { unreachable!() };
    assert_eq!((&header["pid"], &header["rank"]), (&json!(std::process::id()), &json!(0)));
    assert!(
        header["host"].is_string() && header["start_unix_ms"].as_u64() > Some(1_700_000_000_000)
    );
    assert!(
        open["id"] == scope["id"] && open["rss"]["now"].is_u64() && open["heap"]["now"].is_u64()
    );
    assert_eq!((&scope["fields"], &scope["own"]["delta"]), (&json!({"epoch": 1}), &json!(MIB)));
    assert_eq!(end["heap_live_bytes"]["recorded"], MIB);
}

#[test]
fn finished_and_open_scopes_survive_a_kill_an_abort_and_an_exit() {
    type Death = (fn(), Option<i32>);
    let deaths: [Death; 3] = [
        // SAFETY: `raise` has no precondition.
        (|| assert_eq!(unsafe { libc::raise(libc::SIGKILL) }, 0), Some(libc::SIGKILL)),
        (|| std::process::abort(), Some(libc::SIGABRT)),
        (|| std::process::exit(3), None),
    ];
    for (die, signal) in deaths {
        let (_directory, path) = scratch();
        let Some(Isolated(mut child)) = Isolated::prepare(|| {
            let _memtrace = memtrace::init();
            let _step = resource_scope!("step");
            resource_scope!("forward", {});
            resource_scope!("backward", { die() });
        }) else {
            continue;
        };
        assert_eq!(child.env("MEMTRACE_RECORD", &path).output().unwrap().status.signal(), signal);
        let expected = [
            "header",
            "open step",
            "open step/forward",
            "scope step/forward",
            "open step/backward",
        ];
        let end = (signal != Some(libc::SIGKILL)).then_some("end");
        assert_eq!(outline(&path), expected.into_iter().chain(end).collect::<Vec<_>>());
    }
}

#[test]
fn openings_are_recorded_whatever_the_level_and_every() {
    let (_directory, path) = scratch();
    isolated_with(&[("MEMTRACE_RECORD", path.to_str().unwrap())], || {
        let subscriber =
            tracing_subscriber::registry().with(LevelFilter::INFO).with(Recorder::new(&path));
        let _default = subscriber.set_default();
        for _ in 0..2 {
            resource_scope!("step", every = 2, { resource_scope!("quiet", level = "trace", {}) });
        }
    });
    let call = |end| ["open step", "open step/quiet", "close", end];
    assert_eq!(
        outline(&path),
        [&["header"], &call("close")[..], &call("scope step"), &["end"]].concat()
    );
}

#[test]
fn a_name_that_is_taken_is_never_overwritten() {
    let (_directory, path) = scratch();
    fs::write(&path, "evidence").unwrap();
    for _ in 0..2 {
        record(Recorder::new(&path), || resource_scope!("again", {}));
    }
    assert_eq!(fs::read_to_string(&path).unwrap(), "evidence");
    for counter in ["", ".2"] {
        let name = format!("run.rank0.{}{counter}.jsonl", std::process::id());
        assert_eq!(outline(&path.with_file_name(name)).len(), 4);
    }
}

#[test]
fn the_cap_keeps_the_header_the_open_scopes_and_the_newest_records() {
    const CAP: u64 = 32_000;
    let (_directory, path) = scratch();
    record(Recorder::new(&path).with_max_bytes(CAP), || {
        let mut open = Vec::new();
        for step in 0..600_u64 {
            if step % 200 == 0 {
                open.push(resource_scope!("phase"));
            }
            resource_scope!("step", fields(step), {});
            assert!(fs::metadata(&path).unwrap().len() <= CAP);

            let lines = lines(&path);
            let phases = lines.iter().filter(|line| line["scope"] == "phase").count();
            let steps: Vec<_> =
                lines.iter().filter_map(|line| line["fields"]["step"].as_u64()).collect();
            assert_eq!((&lines[0]["type"], phases), (&json!("header"), open.len()));
            assert_eq!(steps, (steps[0]..=step).collect::<Vec<_>>(), "the newest, with no gap");
            assert!(steps[0] == 0 || fs::metadata(&path).unwrap().len() > CAP / 8, "much is kept");
            assert_eq!(lines.iter().any(|line| line["type"] == "dropped"), steps[0] > 0);
        }
    });
    assert_eq!(path.parent().unwrap().read_dir().unwrap().count(), 1, "no temporary file is left");
}

#[test]
fn open_scopes_are_kept_even_when_they_alone_pass_the_cap() {
    let (_directory, path) = scratch();
    record(Recorder::new(&path).with_max_bytes(0), || {
        let _open: Vec<_> = (0..200).map(|_| resource_scope!("held")).collect();
        (0..500).for_each(|_| resource_scope!("step", {}));
        assert_eq!(outline(&path).iter().filter(|line| *line == "open held").count(), 200);
    });
}

#[test]
fn a_huge_field_is_shortened_to_keep_its_line_readable() {
    let (_directory, path) = scratch();
    record(Recorder::new(&path), || {
        resource_scope!("big", fields(text = "\u{1}".repeat(3 << 20), n = 1), {})
    });
    assert!(fs::metadata(&path).unwrap().len() < 1 << 20);
    let fields = &calls(&path)[2]["fields"];
    assert!(fields["text"].as_str().unwrap().ends_with('…') && fields["n"] == 1);
}

fn job() {
    let _memtrace = memtrace::init();
    (0..5000).for_each(|_| resource_scope!("step", level = "debug", {}));
}

#[test]
fn a_full_disk_or_an_unwritable_path_gives_one_warning_and_the_job_goes_on() {
    let cases = [
        ("/dev/full", "No space left"),
        ("/dev/null/run.jsonl", "Not a directory"),
        ("/", "Is a directory"),
    ];
    let children = cases.map(|(path, _)| isolated_with(&[("MEMTRACE_RECORD", path)], job));
    for (child, (path, cause)) in children.iter().zip(cases) {
        let [warning] = child.lines_with("memtrace: ")[..] else { panic!("{}", child.stderr) };
        assert!(warning.contains(path) && warning.contains(cause), "{warning}");
        assert_eq!(child.lines_with(" 5000 ").len(), 1, "the summary counts every call");
    }
}

#[test]
fn the_cap_comes_from_the_environment_or_the_limit_on_file_size() {
    let (_directory, path) = scratch();
    let limited = path.with_extension("limited");
    isolated_with(
        &[("MEMTRACE_RECORD", path.to_str().unwrap()), ("MEMTRACE_RECORD_MAX_MIB", "1")],
        job,
    );
    isolated_with(&[("MEMTRACE_RECORD", limited.to_str().unwrap())], || {
        let limit = libc::rlimit { rlim_cur: 100_000, rlim_max: 100_000 };
        // SAFETY: `limit` is valid for the read.
        assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_FSIZE, &raw const limit) }, 0);
        job();
    });
    for (path, cap) in [(path, 1 << 20), (limited, 100_000)] {
        assert!((cap / 3..=cap).contains(&fs::metadata(&path).unwrap().len()));
        assert_eq!(outline(&path).last().unwrap(), "end");
    }
}

#[test]
fn a_recorder_hears_only_of_its_own_subscribers_scopes() {
    isolated(|| {
        let (_directory, path) = scratch();
        record(Recorder::new(&path), || {
            std::thread::spawn(|| resource_scope!("elsewhere", {})).join().unwrap();
        });
        assert_eq!(outline(&path), ["header", "end"]);
    });
}
