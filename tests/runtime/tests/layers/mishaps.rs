//! A recording whose file is renamed, or that runs out of descriptors, disk or memory for a time.

#![cfg(target_os = "linux")]
#![allow(unsafe_code)]

use std::fs;
use std::ops::Range;
use std::path::Path;

use memtrace::layer::Recorder;
use memtrace::resource_scope;
use test_support::{Finished, isolated};
use tracing_subscriber::prelude::*;

use crate::recorder::{lines, outline};

const CAP: u64 = 200_000;

fn recorded(max_bytes: u64, program: impl FnOnce(&Path, Recorder)) -> Finished {
    isolated(|| {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("run.jsonl");
        let recorder = Recorder::new(&path).with_max_bytes(max_bytes);
        let _default = tracing_subscriber::registry().with(recorder.clone()).set_default();
        program(&path, recorder);
    })
}

fn steps(steps: Range<u64>) {
    steps.for_each(|step| resource_scope!("step", fields(step), {}));
}

fn recorded_steps(path: &Path) -> Vec<u64> {
    let reports = lines(path).into_iter().filter(|line| line["type"] == "scope");
    reports.filter_map(|line| line["fields"]["step"].as_u64()).collect()
}

/// Runs `work` under a lower soft limit.
macro_rules! with_limit {
    ($resource:expr, $limit:expr, $work:expr) => {{
        let mut usual = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: `usual` is valid for the write.
        assert_eq!(unsafe { libc::getrlimit($resource, &raw mut usual) }, 0);
        // SAFETY: `limit` is valid for the read.
        let set = |limit| assert_eq!(unsafe { libc::setrlimit($resource, &raw const limit) }, 0);
        set(libc::rlimit { rlim_cur: $limit, ..usual });
        $work;
        set(usual);
    }};
}

#[test]
fn a_renamed_recording_stays_whole_and_spares_the_file_that_took_its_name() {
    let child = recorded(CAP, |path, recorder| {
        steps(0..10);
        let renamed = path.with_file_name("first.jsonl");
        fs::rename(path, &renamed).unwrap();
        fs::write(path, "the second job's").unwrap();
        steps(10..1000);
        recorder.finish();

        assert_eq!(fs::read_to_string(path).unwrap(), "the second job's");
        assert!(fs::metadata(&renamed).unwrap().len() <= CAP);
        assert_eq!(recorded_steps(&renamed).last(), Some(&999));
        assert_eq!(path.parent().unwrap().read_dir().unwrap().count(), 2);
    });
    assert_eq!(child.stderr, "");
}

#[test]
fn a_deleted_recording_comes_back_at_its_cap_under_a_name_that_is_free() {
    recorded(CAP, |path, _| {
        steps(0..10);
        fs::remove_file(path).unwrap();
        fs::write(path, "the second job's").unwrap();
        steps(10..1000);

        assert_eq!(fs::read_to_string(path).unwrap(), "the second job's");
        let other = path.with_file_name(format!("run.rank0.{}.jsonl", std::process::id()));
        assert_eq!(recorded_steps(&other).last(), Some(&999));
    });
}

#[test]
fn a_moment_without_a_descriptor_at_the_cap_loses_nothing() {
    let child = recorded(CAP, |path, recorder| {
        let length = || fs::metadata(path).map_or(0, |file| file.len());
        let mut next = 0..;
        let mut fill_to = |bytes| {
            while length() < bytes {
                next.next().inspect(|&step| steps(step..step + 1));
            }
        };
        fill_to(CAP / 2);
        with_limit!(libc::RLIMIT_NOFILE, 0, fill_to(CAP - CAP / 32));
        recorder.finish();
        let steps = recorded_steps(path);
        assert_eq!(steps, (steps[0]..next.start).collect::<Vec<_>>());
        assert!(lines(path).iter().all(|line| line["unwritten_bytes"].is_null()));
    });
    assert_eq!(child.stderr, "");
}

#[test]
fn recording_resumes_after_a_long_time_without_a_descriptor() {
    let child = recorded(CAP, |path, recorder| {
        steps(0..10);
        with_limit!(libc::RLIMIT_NOFILE, 0, steps(10..1000));
        assert!(fs::metadata(path).unwrap().len() <= CAP);
        resume(path, 1000);
        recorder.finish();
        assert_eq!(outline(path).last().unwrap(), "end");
    });
    assert_eq!(child.lines_with("memtrace: ").len(), 1, "{}", child.stderr);
    assert!(child.stderr.contains("Too many open files"), "{}", child.stderr);
}

#[test]
fn a_file_that_cannot_be_created_at_first_is_created_later() {
    isolated(|| {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("later/run.jsonl");
        tracing_subscriber::registry().with(Recorder::new(&path)).init();
        steps(0..10);
        fs::create_dir(path.parent().unwrap()).unwrap();
        resume(&path, 10);
        assert_eq!(outline(&path)[..3], ["header", "dropped", "checkpoint"]);
    });
}

/// Takes steps until one is on record. After a failure that took long, that is not the first.
fn resume(path: &Path, first: u64) {
    let is_recorded = |step| {
        steps(step..step + 1);
        std::thread::sleep(std::time::Duration::from_millis(5));
        path.exists() && recorded_steps(path).last() == Some(&step)
    };
    assert!((first..first + 2000).any(is_recorded));
}

#[test]
fn after_a_full_disk_every_line_is_whole_and_the_open_calls_are_listed_anew() {
    let child = recorded(u64::MAX, |path, recorder| {
        let (_job, ends_in_the_gap) = (resource_scope!("job"), resource_scope!("load"));
        steps(0..10);
        // A write past this limit is cut short and then refused, as one on a full disk is.
        // SAFETY: `signal` has no precondition.
        unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
        let (full, _begins_in_the_gap);
        full = fs::metadata(path).unwrap().len() + 50;
        with_limit!(libc::RLIMIT_FSIZE, full, {
            drop(ends_in_the_gap);
            _begins_in_the_gap = resource_scope!("train");
            steps(10..100);
            assert_eq!(recorded_steps(path), (0..10).collect::<Vec<_>>());
        });
        resume(path, 100);
        recorder.finish();

        let outline = outline(path);
        let gap = outline.iter().position(|line| line == "dropped").unwrap();
        assert_eq!(outline[gap + 1..gap + 3], ["open job", "open job/train"]);
        assert!(outline[gap..].contains(&"checkpoint".to_owned()));
        let notice = lines(path).into_iter().find(|line| line["type"] == "dropped").unwrap();
        assert!(notice["bytes"] == 0 && notice["unwritten_bytes"].as_u64() > Some(90 * 100));
    });
    assert_eq!(child.lines_with("memtrace: cannot record").len(), 1, "{}", child.stderr);
}

#[test]
fn a_refusal_at_the_cap_with_no_memory_left_does_not_abort_the_program() {
    recorded(4096, |path, recorder| {
        let mut blocks = Vec::<Vec<u8>>::with_capacity(1 << 20);
        let _fill = resource_scope!("fill");
        steps(0..10);
        let statm = fs::read_to_string("/proc/self/statm").unwrap();
        let in_use = statm.split(' ').next().unwrap().parse::<u64>().unwrap() * 4096;
        with_limit!(libc::RLIMIT_AS, in_use + (8 << 20), {
            for bytes in [33_000, 4096, 512, 128] {
                blocks.extend(std::iter::from_fn(|| {
                    let mut block = Vec::new();
                    block.try_reserve_exact(bytes).ok().map(|()| block)
                }));
            }
            blocks.clear();
        });
        resume(path, 10);
        recorder.finish();
        assert_eq!(outline(path).last().unwrap(), "end");
    });
}
