//! Recordings that the library itself wrote.

use std::collections::{BTreeMap, BTreeSet};
use std::hint::black_box;
use std::process::Command;

use memtrace::layer::{Recorder, Summary};
use memtrace::resource_scope;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};
use test_support::{Isolated, MIB, isolated, isolated_with, seeded, skip, wait_until};
use tracing_subscriber::layer::SubscriberExt;

use crate::support::{FIXTURE, Folder, HOSTILE, assert_contains, on_path, pluck};

fn megabytes(count: u64) -> Vec<u8> {
    black_box(vec![1; (count * MIB) as usize])
}

/// Raises the heap and the resident set for a moment. Or else they would still be at their peaks when
/// an overview is made after the recording's end, and that would raise them.
pub fn set_the_peaks(summary: &Summary, by_mib: u64) {
    let highest = || summary.overview().rss_parts.map(|parts| parts.total());
    let (before, _block) = (highest().unwrap_or(0), megabytes(by_mib));
    wait_until(|| !cfg!(target_os = "linux") || highest() > Some(before + by_mib * MIB / 2));
}

#[test]
fn the_version_1_fixture_is_read_whole() {
    let lines: Vec<Value> =
        FIXTURE.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let types: BTreeSet<_> = lines.iter().map(|line| line["type"].as_str().unwrap()).collect();
    assert_eq!(Vec::from_iter(types), ["close", "dropped", "end", "header", "open", "scope"]);

    let folder = Folder::with(FIXTURE);
    let run = folder.summary();
    let reports = pluck(&run["scopes"], "reports");
    let reports: u64 = reports.as_array().unwrap().iter().filter_map(Value::as_u64).sum();
    assert_eq!(reports, lines.iter().filter(|line| line["type"] == "scope").count() as u64);
    assert_eq!(json!([run["rank"], run["ended"], run["damaged_lines"]]), json!([3, true, 0]));
    assert_eq!(pluck(&run["open"], "path"), json!(["job"]));
    assert_eq!(pluck(&run["memory"], "resource"), json!(["vram", "heap", "rss"]));
    assert_eq!(run["memory"][0]["peak_bytes"], 768 * MIB);
    assert_contains(&folder.run("report run.jsonl").stdout, "note: older records were dropped");
}

#[test]
fn the_report_repeats_what_the_program_printed() {
    let folder = Folder::new();
    let program =
        isolated_with(&[("MEMTRACE_RECORD", folder.path("run.jsonl").to_str().unwrap())], || {
            let _memtrace = memtrace::init();
            for _ in 0..60 {
                let _step = resource_scope!("step");
                resource_scope!("forward", { std::mem::forget(megabytes(1)) });
                resource_scope!("backward", { drop(megabytes(2)) });
            }
        });

    let report = folder.run("report run.jsonl").quiet().stdout;
    assert_contains(&report, "LEAK step: heap +1.00 MiB a call");
    let (_heading, summary) = report.split_once("\n\n").unwrap();
    assert_contains(&program.stderr, summary);
}

/// Runs hot scopes that leak unevenly, and more names than a line of source has rows, on each of `threads` threads. The summary is also read along the way.
fn assert_summary_equals_report(threads: usize) {
    let folder = Folder::new();
    let (summary, recorder) = (Summary::new(), Recorder::new(folder.path("run.jsonl")));
    let layers = tracing_subscriber::registry().with(summary.clone()).with(recorder.clone());
    tracing::subscriber::set_global_default(layers).unwrap();

    let work = || {
        for name in 0..300 {
            resource_scope!(format!("name {}", char::from_u32(0x4e00 + name).unwrap()), fast, {});
        }
        for step in 0..6000 {
            let _step = resource_scope!("step", fast);
            let kept = Vec::<u8>::with_capacity(1024 * (1 + step % 13));
            resource_scope!("forward", fast, { black_box(step) });
            std::mem::forget(black_box(kept));
            if step % 1500 == 700 {
                assert!(summary.overview().scope("step").unwrap().calls >= step as u64);
            }
        }
    };
    std::thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));
    set_the_peaks(&summary, 64);
    recorder.finish();

    let overview = summary.overview();
    assert_eq!(overview.scope("step").unwrap().calls, 6000 * threads as u64);
    assert!(overview.overflow_reports > 0 && !overview.leaks.is_empty(), "{overview}");
    let (mut live, mut report) = (serde_json::to_value(overview).unwrap(), folder.summary());
    // The kernel's mark is read anew for an overview, whose own making may have raised it.
    let [live_rss, recorded_rss] =
        [&mut live, &mut report].map(|run| run["peaks"].as_array_mut().unwrap().pop().unwrap());
    assert_eq!(json!([live_rss["resource"], recorded_rss["resource"]]), json!(["rss", "rss"]));
    let [live_rss, recorded_rss] = [live_rss, recorded_rss].map(|it| it["bytes"].as_u64().unwrap());
    assert!(live_rss.abs_diff(recorded_rss) < 32 * MIB, "{live_rss} and {recorded_rss}");
    for (key, live) in live.as_object().unwrap() {
        assert_eq!(live, &report[key], "{key}");
    }
}

#[test]
fn a_summary_of_hot_scopes_equals_the_report_of_its_recording() {
    isolated(|| assert_summary_equals_report(1));
}

#[test]
fn a_summary_of_several_threads_equals_the_report_of_its_recording() {
    isolated(|| assert_summary_equals_report(4));
}

#[test]
fn a_killed_process_is_reported_where_it_stood() {
    let Some(Isolated(mut command)) = Isolated::prepare(|| {
        let _memtrace = memtrace::init();
        let _step = resource_scope!("train_step");
        let _activations = resource_scope!("forward", { megabytes(64) });
        let _backward = resource_scope!("backward");
        std::process::abort();
    }) else {
        return;
    };
    let folder = Folder::new();
    command.env("MEMTRACE_RECORD", "run.jsonl").current_dir(folder.path(""));
    assert!(!command.output().unwrap().status.success());

    let ran = folder.run("report run.jsonl").quiet();
    ran.assert_line("open when the run ended: train_step/backward");
    let heap = folder.summary()["memory"][0]["last_bytes"].as_u64().unwrap();
    assert!((64 * MIB..65 * MIB).contains(&heap), "{heap}");
    assert_contains(&ran.stdout, ": heap 64.");
}

#[test]
fn the_fullest_rank_of_an_mpirun_job_is_named() {
    let Some(Isolated(rank)) = Isolated::prepare(|| {
        let _memtrace = memtrace::init();
        resource_scope!("step", { drop(megabytes(if memtrace::rank() == 1 { 200 } else { 20 })) });
    }) else {
        return;
    };
    let is_open_mpi = |mpirun: &_| {
        let version = Command::new(mpirun).arg("--version").output();
        version.is_ok_and(|version| String::from_utf8_lossy(&version.stdout).contains("Open MPI"))
    };
    let Some(mpirun) = on_path("mpirun").filter(is_open_mpi) else {
        return skip("Open MPI's mpirun is not on PATH");
    };

    let folder = Folder::new();
    let mut job = Command::new(mpirun);
    job.args(["--allow-run-as-root", "--oversubscribe", "--host", "localhost:3", "-n", "3"]);
    job.arg(rank.get_program()).args(rank.get_args()).current_dir(folder.path(""));
    for (name, value) in rank.get_envs() {
        match value {
            Some(value) => job.env(name, value),
            None => job.env_remove(name),
        };
    }
    let output = job.env("MEMTRACE_RECORD", "run.jsonl").output().unwrap();
    assert!(output.status.success(), "{output:?}");

    let files = std::fs::read_dir(folder.path("")).unwrap().map(|file| file.unwrap().file_name());
    let files = files.map(|name| name.into_string().unwrap()).collect::<Vec<_>>().join(" ");
    assert_eq!(
        pluck(&folder.run(&format!("report --json {files}")).json()["runs"], "rank"),
        json!([0, 1, 2])
    );
    assert_contains(&folder.run(&format!("report {files}")).quiet().stdout, "fullest: rank 1, ");
}

/// Opens a scope for each name, and closes the innermost for each `None`.
fn record(folder: &Folder, program: &[Option<String>]) -> Vec<u8> {
    let path = folder.path("whole.jsonl");
    tracing::subscriber::with_default(
        tracing_subscriber::registry().with(Recorder::new(&path)),
        || {
            let mut open = vec![resource_scope!("main")];
            for step in program {
                match step {
                    Some(name) => open.push(resource_scope!(name.clone(), fields(note = %name))),
                    None => drop(open.pop()),
                }
            }
            while open.pop().is_some() {}
        },
    );
    std::fs::read(path).unwrap()
}

/// From the complete lines alone: the reports for each path, and the paths of the open calls.
fn expected(complete: &[Value]) -> (BTreeMap<&str, u64>, Value) {
    let mut reports = BTreeMap::new();
    let mut open: Vec<&Value> = Vec::new();
    for line in complete {
        if line["type"] == "open" {
            open.push(line);
        } else if line["type"] == "scope" {
            open.retain(|opening| opening["id"] != line["id"]);
            *reports.entry(line["path"].as_str().unwrap()).or_default() += 1;
        }
    }
    (reports, open.iter().map(|opening| opening["path"].clone()).collect())
}

#[test]
fn a_recording_cut_anywhere_gives_exactly_its_complete_lines() {
    isolated(|| {
        let name = prop_oneof!["[ab]", "\\PC{1,6}", Just(HOSTILE.to_owned())];
        let program = prop::collection::vec(prop::option::weighted(0.5, name), 0..24);
        let cuts = prop::collection::vec(any::<Index>(), 4);
        let property = |(program, cuts): (Vec<_>, Vec<Index>)| {
            let folder = Folder::new();
            let whole = record(&folder, &program);
            let newlines: Vec<_> = memchr::memchr_iter(b'\n', &whole).collect();
            // Chance alone would rarely cut right beside a newline.
            let beside = [*cuts[0].get(&newlines), cuts[1].get(&newlines) + 1];

            for cut in cuts.iter().map(|cut| cut.index(whole.len() + 1)).chain(beside) {
                folder.write("run.jsonl", &whole[..cut]);
                let complete = test_support::lines_of(&String::from_utf8_lossy(&whole[..cut]));
                if complete.is_empty() {
                    prop_assert_eq!(folder.run("report run.jsonl").code, 2);
                    continue;
                }

                let run = folder.summary();
                let rows = run["scopes"].as_array().unwrap().iter();
                let rows = rows
                    .map(|row| (row["path"].as_str().unwrap(), row["reports"].as_u64().unwrap()));
                let reports = rows.filter(|&(_, reports)| reports > 0).collect();
                prop_assert_eq!((reports, pluck(&run["open"], "path")), expected(&complete));
                prop_assert_eq!(&run["ended"], complete.last().unwrap()["type"] == "end");
            }
            Ok(())
        };
        TestRunner::new(seeded(32)).run(&(program, cuts), property).unwrap();
    });
}
