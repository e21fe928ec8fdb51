//! Recordings that the library wrote past their cap, or with a gap.

use std::hint::black_box;

use memtrace::layer::{Recorder, Summary};
use memtrace::resource_scope;
use serde_json::{Value, json};
use test_support::{KIB, MIB, isolated, isolated_with};
use tracing_subscriber::prelude::*;

use crate::html::chart;
use crate::real_runs::set_the_peaks;
use crate::support::{Folder, assert_contains, pluck};

const STEPS: u64 = 1500;
const SPIKE: u64 = 300 * MIB;

fn block(bytes: u64) -> Vec<u8> {
    black_box(Vec::with_capacity(bytes as usize))
}

/// A spike and a refusal that the cap will remove, then steps that leak, all inside one scope.
fn job(threads: usize) {
    let _job = resource_scope!("job");
    resource_scope!("load", fields(shard = 7), {
        drop(block(SPIKE));
        assert!(Vec::<u8>::new().try_reserve_exact(1 << 60).is_err());
    });
    let work = || {
        for step in 0..STEPS {
            let _step = resource_scope!("step", fast);
            resource_scope!("forward", fast, { std::mem::forget(block((40 + step % 13) * KIB)) });
        }
    };
    std::thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));
}

/// Records the job on one thread, and gives the recording. For a process of its own.
fn record(folder: &Folder, max_bytes: u64) -> String {
    let recorder = Recorder::new(folder.path("run.jsonl")).with_max_bytes(max_bytes);
    tracing_subscriber::registry().with(recorder.clone()).init();
    job(1);
    recorder.finish();
    let recording = folder.read("run.jsonl");
    assert!(recording.len() as u64 <= max_bytes && reports_of("load", &recording).is_empty());
    recording
}

fn reports_of(path: &str, recording: &str) -> Vec<Value> {
    let lines = test_support::lines_of(recording).into_iter();
    lines.filter(|line| line["type"] == "scope" && line["path"] == path).collect()
}

fn steps_in(run: &Value) -> u64 {
    let step = run["scopes"].as_array().unwrap().iter().find(|row| row["path"] == "step");
    step.map_or(0, |row| row["calls"].as_u64().unwrap())
}

fn is_checkpoint(line: &str) -> bool {
    line.starts_with(r#"{"type":"checkpoint""#)
}

#[test]
fn the_report_of_a_capped_recording_equals_the_summary_of_several_threads() {
    isolated(|| {
        let folder = Folder::new();
        let recorder = Recorder::new(folder.path("run.jsonl")).with_max_bytes(MIB);
        let summary = Summary::new();
        tracing_subscriber::registry().with(summary.clone()).with(recorder.clone()).init();
        set_the_peaks(&summary, 128);
        job(4);
        recorder.finish();

        let (live, report) = (serde_json::to_value(summary.overview()).unwrap(), folder.summary());
        assert!(report["dropped_bytes"].as_u64() > Some(2 * MIB) && report["partial"] == false);
        assert_eq!(steps_in(&report), 4 * STEPS);
        assert!(live["leaks"] != json!([]) && live["out_of_memory"] != json!([]), "{live}");
        // The summary reads the process a moment later, when it may have touched a few more pages.
        for (key, live) in live.as_object().unwrap().iter().filter(|(key, _)| *key != "peaks") {
            assert_eq!(live, &report[key], "{key}");
        }
        assert_eq!(live["peaks"][0], report["peaks"][0]);
        assert!(report["peaks"][0]["bytes"].as_u64() > Some(SPIKE));
    });
}

#[test]
fn the_report_of_a_capped_recording_repeats_what_the_program_printed() {
    let folder = Folder::new();
    let path = folder.path("run.jsonl");
    let variables = [
        ("MEMTRACE_RECORD", path.to_str().unwrap()),
        ("MEMTRACE_RECORD_MAX_MIB", "1"),
        ("RUST_LOG", "warn"),
    ];
    let program = isolated_with(&variables, || {
        let _memtrace = memtrace::init();
        job(2);
    });
    let report = folder.run("report run.jsonl").quiet().stdout;
    let (summary, notes) =
        report.split_once("\n\n").unwrap().1.split_once("\nnote: older").unwrap();
    assert_contains(&program.stderr, summary.trim_end());
    assert_contains(summary, "LEAK");
    assert_contains(notes, "a checkpoint keeps them in the figures");
}

#[test]
fn the_chart_and_the_trace_show_the_past_that_the_cap_removed() {
    isolated(|| {
        let folder = Folder::new();
        let recording = record(&folder, 400 * KIB);
        let kept_from_ns = reports_of("step", &recording)[0]["at"].as_u64().unwrap();

        let (_, chart) = chart(&folder, "run.jsonl");
        let points = chart["lines"][0]["points"].as_array().unwrap();
        let past = points.iter().filter(|point| point[0].as_u64() < Some(kept_from_ns));
        let spikes: Vec<_> = points.iter().filter(|it| it[1].as_u64() > Some(SPIKE)).collect();
        assert!(chart["start_ns"] == 0 && past.count() > 1, "{chart}");
        assert!(spikes.len() == 1 && spikes[0][0].as_u64() < Some(kept_from_ns), "{spikes:?}");
        let lane = chart["lanes"].as_array().unwrap().iter().find(|lane| lane["path"] == "step");
        let bars = lane.unwrap()["bars"].as_array().unwrap();
        assert_eq!(bars.iter().filter_map(|bar| bar[2].as_u64()).sum::<u64>(), STEPS);

        let ran = folder.run("trace run.jsonl -o -");
        assert_contains(&ran.stderr, "are shown thinned");
        let events = ran.json()["traceEvents"].take();
        let named = |name| events.as_array().unwrap().iter().filter(move |it| it["name"] == name);
        assert_eq!(
            named("heap").filter(|it| it["args"]["bytes"].as_u64() > Some(SPIKE)).count(),
            1
        );
        assert_eq!(named("allocation refused").count(), 1);
        let merged: u64 =
            named("step (merged)").filter_map(|it| it["args"]["calls"].as_u64()).sum();
        let alone = named("step").filter(|event| event["ph"] != "e").count() as u64;
        assert!(merged < STEPS && merged + alone >= STEPS, "{merged} merged, {alone} alone");
    });
}

#[test]
fn a_checkpoint_that_cannot_be_used_is_a_warning_and_leaves_the_newest_records() {
    isolated(|| {
        let folder = Folder::new();
        let whole = record(&folder, 400 * KIB);
        let steps_on_record = reports_of("step", &whole).len() as u64;
        let head = whole.lines().find(|line| is_checkpoint(line)).unwrap();
        let fact =
            whole.lines().find(|line| line.starts_with(r#"{"type":"fact","scope""#)).unwrap();
        let damages = [
            (
                fact,
                fact.replacen(r#""reports":"#, r#""reports":9"#, 1),
                "not a state that a run can be in",
            ),
            (head, head.replacen(r#""version":2"#, r#""version":7"#, 1), "version 7"),
            (fact, String::new(), "a part of it is missing"),
        ];
        for (line, damaged, warning) in damages {
            folder.write("run.jsonl", whole.replacen(line, &damaged, 1));
            let ran = folder.run("report --json run.jsonl");
            assert_eq!((ran.code, ran.stderr.lines().count()), (0, 1), "{}", ran.stderr);
            assert_contains(&ran.stderr, warning);
            let run = &ran.json()["runs"][0];
            assert_eq!((steps_in(run), &run["partial"]), (steps_on_record, &json!(true)));
        }
    });
}

#[test]
fn a_cap_too_small_for_a_checkpoint_says_what_the_figures_cover() {
    isolated(|| {
        let folder = Folder::new();
        assert!(!record(&folder, 16 * KIB).lines().any(is_checkpoint));
        assert_eq!(folder.summary()["partial"], true);
        let report = folder.run("report run.jsonl").quiet().stdout;
        assert_contains(&report, "the figures cover only the newest");
    });
}

#[test]
#[cfg(unix)]
#[expect(unsafe_code, reason = "fills the disk, as far as this process can tell")]
fn the_calls_of_a_full_disk_are_counted_once_there_is_room() {
    let limit_files_to = |bytes| {
        let limit = libc::rlimit { rlim_cur: bytes, rlim_max: libc::RLIM_INFINITY };
        // SAFETY: `limit` is valid for the read, and `signal` has no precondition.
        unsafe {
            libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
            assert_eq!(libc::setrlimit(libc::RLIMIT_FSIZE, &raw const limit), 0);
        }
    };
    isolated(|| {
        let folder = Folder::new();
        let recorder = Recorder::new(folder.path("run.jsonl"));
        tracing_subscriber::registry().with(recorder.clone()).init();
        let steps = || (0..100).for_each(|_| resource_scope!("step", {}));
        steps();
        let ends_in_the_gap = resource_scope!("load");
        limit_files_to(folder.read("run.jsonl").len() as u64 + 10);
        drop(ends_in_the_gap);
        steps();
        let _stays_open = resource_scope!("train");
        limit_files_to(libc::RLIM_INFINITY);
        recorder.finish();

        let run = folder.summary();
        assert_eq!((steps_in(&run), pluck(&run["open"], "path")), (200, json!(["train"])));
        assert_eq!(
            json!([run["ended"], run["partial"], run["damaged_lines"]]),
            json!([true, false, 0])
        );
        let report = folder.run("report run.jsonl").stdout;
        assert_contains(&report, "calls could not be written: a checkpoint keeps them");

        // A kill during that checkpoint leaves all that was there before it.
        let whole = folder.read("run.jsonl");
        folder.write("run.jsonl", &whole[..whole.find(r#"{"type":"checkpoint""#).unwrap() + 500]);
        let run = folder.summary();
        assert_eq!((steps_in(&run), &run["partial"]), (100, &json!(true)));
    });
}
