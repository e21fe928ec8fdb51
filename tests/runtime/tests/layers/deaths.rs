//! What is printed and recorded when memory runs out, and between scopes.

#![cfg(target_os = "linux")]
#![allow(unsafe_code)]

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::{fs, thread};

use memtrace::layer::{Recorder, Summary};
use memtrace::resource_scope;
use runtime_tests::{MIB, block, limit_address_space};
use serde_json::{Value, json};
use test_support::{Isolated, isolated, wait_until};
use tracing_subscriber::prelude::*;

use crate::recorder::{lines, scratch};

/// How a recorded child ended.
struct Ending {
    signal: Option<i32>,
    stderr: String,
    lines: Vec<Value>,
}

impl Ending {
    /// `None` in a child that is there for a later call.
    fn of(scenario: impl FnOnce()) -> Option<Self> {
        let (_directory, path) = scratch();
        let Isolated(mut child) = Isolated::prepare(scenario)?;
        let output = child.env("MEMTRACE_RECORD", &path).output().unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        Some(Self { signal: output.status.signal(), stderr, lines: lines(&path) })
    }

    #[track_caller]
    fn last(&self, kind: &str) -> &Value {
        let found = self.lines.iter().rfind(|line| line["type"] == kind);
        found.unwrap_or_else(|| panic!("no {kind} line\n{}", self.stderr))
    }
}

fn is_refused(bytes: i64) -> bool {
    std::hint::black_box(&mut Vec::<u8>::new()).try_reserve_exact(bytes as usize).is_err()
}

fn abort_handler() -> libc::sighandler_t {
    // SAFETY: all zeros is a valid `sigaction`, and without a new one the call only reads.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGABRT, std::ptr::null(), &raw mut action);
        action.sa_sigaction
    }
}

#[test]
fn a_fatal_refusal_is_printed_and_recorded_with_its_size_scope_owners_and_limit() {
    let ending = Ending::of(|| {
        let _memtrace = memtrace::init();
        let _weights = resource_scope!("load", { block(100 * MIB) });
        limit_address_space(200 << 20);
        let _step = resource_scope!("step", fields(batch = 24));
        resource_scope!("forward", { drop(block(900 * MIB)) });
    });
    let ending = ending.unwrap();
    assert_eq!(ending.signal, Some(libc::SIGABRT));
    let block = ending.stderr.split_once("OUT OF MEMORY").expect(&ending.stderr).1;
    for text in ["900 MiB", "step/forward", "batch=24", "100 MiB", "load", "ulimit -v"] {
        assert!(block.contains(text), "no {text:?} in {block}");
    }
    let refusal = ending.last("out_of_memory");
    assert_eq!(
        (&refusal["requested_bytes"], &refusal["path"]),
        (&json!(900 * MIB), &json!("step/forward"))
    );
    assert_eq!((&refusal["fields"], &refusal["recovered"]), (&json!({"batch": 24}), &Value::Null));
    assert_eq!(refusal["holdings"]["limit"]["kind"], "address_space");
    let largest = &refusal["holdings"]["owners"][0];
    assert_eq!((&largest["path"], &largest["bytes"]), (&json!("load"), &json!(100 * MIB)));
}

#[test]
fn a_death_by_the_very_last_byte_is_printed_and_recorded_too() {
    let ending = Ending::of(|| {
        let _memtrace = memtrace::init();
        let _hoard = resource_scope!("hoard");
        limit_address_space(20 << 20);
        loop {
            std::mem::forget(block(24));
        }
    });
    let ending = ending.unwrap();
    assert_eq!(ending.signal, Some(libc::SIGABRT));
    assert!(ending.stderr.contains("OUT OF MEMORY"), "{}", ending.stderr);
    let refusal = ending.last("out_of_memory");
    assert_eq!(refusal["requested_bytes"], 24);
    assert_eq!(refusal["holdings"]["owners"][0]["path"], "hoard");
}

#[test]
fn a_refusal_that_the_program_gets_over_is_no_alarm() {
    let by_a_later_scope = Ending::of(|| {
        let _memtrace = memtrace::init();
        assert!(resource_scope!("try", { is_refused(1 << 60) }));
        resource_scope!("smaller", {});
        std::process::abort();
    });
    let by_ending_in_order = Ending::of(|| {
        let _memtrace = memtrace::init();
        assert!(resource_scope!("try", { is_refused(1 << 60) }));
    });
    for ending in [by_a_later_scope, by_ending_in_order].map(Option::unwrap) {
        assert!(
            !ending.stderr.contains("OUT OF MEMORY") && !ending.stderr.contains("panicked"),
            "{}",
            ending.stderr
        );
        assert_eq!(ending.last("out_of_memory")["recovered"], true);
    }
}

#[test]
fn other_threads_scopes_do_not_pass_a_death_off_as_a_recovery() {
    let ending = Ending::of(|| {
        let _memtrace = memtrace::init();
        assert!(resource_scope!("try", { is_refused(1 << 60) }));
        thread::spawn(|| resource_scope!("elsewhere", {})).join().unwrap();
        std::process::abort();
    });
    let ending = ending.unwrap();
    assert!(ending.stderr.contains("OUT OF MEMORY"), "{}", ending.stderr);
    assert_eq!(ending.last("out_of_memory")["recovered"], Value::Null);
}

#[test]
fn a_refusal_that_ends_in_a_panic_or_a_failing_exit_is_printed_once() {
    let panicked = Ending::of(|| {
        let _memtrace = memtrace::init();
        assert!(!resource_scope!("try", { is_refused(1 << 60) }), "as planned");
    });
    let exited = Ending::of(|| {
        let _memtrace = memtrace::init();
        std::process::exit(resource_scope!("try", { is_refused(1 << 60) }).into());
    });
    for ending in [panicked, exited].map(Option::unwrap) {
        assert_eq!(ending.stderr.matches("OUT OF MEMORY").count(), 1, "{}", ending.stderr);
        assert_eq!(ending.last("out_of_memory")["recovered"], Value::Null);
    }
}

#[test]
fn a_programs_own_abort_handler_stays_and_the_refusal_is_printed_at_once() {
    let child = isolated(|| {
        // SAFETY: ignoring a signal is always valid.
        unsafe { libc::signal(libc::SIGABRT, libc::SIG_IGN) };
        tracing_subscriber::registry().with(Summary::new()).init();
        (0..10).for_each(|_| assert!(is_refused(1 << 60)));
        assert_eq!(abort_handler(), libc::SIG_IGN);
    });
    assert_eq!(child.lines_with("OUT OF MEMORY").len(), 3);
}

fn has_a_sample_with(recording: &Path, owner: &str) -> bool {
    let text = fs::read_to_string(recording).unwrap_or_default();
    test_support::lines_of(&text)
        .iter()
        .any(|line| line["type"] == "sample" && line.to_string().contains(owner))
}

#[test]
fn a_kill_inside_one_long_scope_leaves_a_reading_and_the_peak_with_their_owners() {
    let ending = Ending::of(|| {
        let _memtrace = memtrace::init();
        let _load = resource_scope!("load");
        resource_scope!("convert", { drop(block(200 * MIB)) });
        let _weights = block(80 * MIB);
        wait_until(|| has_a_sample_with(&scratch().1, "83886080"));
        // SAFETY: `raise` has no precondition.
        unsafe { libc::raise(libc::SIGKILL) };
    });
    let ending = ending.unwrap();
    assert_eq!(ending.signal, Some(libc::SIGKILL));
    assert_eq!(ending.last("sample")["holdings"][0]["owners"][0]["path"], "load");
    let peak = ending.last("peak");
    assert_eq!(peak["path"], "load/convert");
    assert_eq!(peak["holdings"]["owners"][0]["bytes"], 200 * MIB);
}

/// The status of memtrace's thread and of its opener.
fn own_threads() -> Vec<String> {
    let threads = fs::read_dir("/proc/self/task").unwrap();
    let statuses = threads.filter_map(|it| fs::read_to_string(it.ok()?.path().join("status")).ok());
    statuses.filter(|status| status.starts_with("Name:\tmemtrace")).collect()
}

#[test]
fn the_threads_exist_only_while_recording_and_take_no_signal() {
    isolated(|| {
        let directory = tempfile::tempdir().unwrap();
        let recorder = Recorder::new(directory.path().join("run.jsonl"));
        tracing_subscriber::registry().with(recorder.clone()).init();
        resource_scope!("step", {});
        wait_until(|| own_threads().len() == 2);
        for status in own_threads() {
            let blocked = status.lines().find_map(|line| line.strip_prefix("SigBlk:\t")).unwrap();
            assert_ne!(u64::from_str_radix(blocked, 16).unwrap() & 1 << (libc::SIGTERM - 1), 0);
        }
        recorder.finish();
        wait_until(|| own_threads().is_empty());
    });
}

#[test]
fn a_forked_child_has_its_own_readings_and_finishes_without_its_parents_thread() {
    isolated(|| {
        let directory = tempfile::tempdir().unwrap();
        let recorder = Recorder::new(directory.path().join("run.jsonl"));
        tracing_subscriber::registry().with(recorder.clone()).init();
        let _weights = resource_scope!("in_the_parent", { block(8 * MIB) });
        // SAFETY: the child uses only memtrace and files, and exits without unwinding.
        let child = unsafe { libc::fork() };
        let own = |pid| directory.path().join(format!("run.rank0.{pid}.jsonl"));
        if child == 0 {
            let _held = resource_scope!("in_the_child", { block(MIB) });
            wait_until(|| has_a_sample_with(&own(std::process::id()), "in_the_child"));
            recorder.finish();
            // SAFETY: `_exit` has no precondition.
            unsafe { libc::_exit(0) };
        }
        let mut status = -1;
        // SAFETY: `status` is valid for the write.
        unsafe { libc::waitpid(child, &raw mut status, 0) };
        assert_eq!(status, 0);
        assert!(has_a_sample_with(&own(child as u32), "in_the_parent"), "it inherited the block");
        assert!(!has_a_sample_with(&directory.path().join("run.jsonl"), "in_the_child"));
    });
}
