//! Call stacks, from a real run to their names.

#![cfg(target_os = "linux")]

use std::backtrace::Backtrace;
use std::hint::black_box;
use std::process::Command;

use memtrace::resource_scope;
use serde_json::{Value, json};
use test_support::{Isolated, MIB, isolated_with, skip};

use crate::support::{Folder, assert_contains, on_path};

#[inline(never)]
fn weights() -> Vec<u8> {
    black_box(Vec::with_capacity(64 * MIB as usize))
}

#[inline(never)]
fn activation() -> Vec<u8> {
    black_box(Vec::with_capacity(MIB as usize))
}

#[inline(never)]
fn tokens() -> Vec<Vec<u8>> {
    (0..16 << 10).map(|_| black_box(Vec::with_capacity(1024))).collect()
}

fn training() {
    let _outside = activation();
    let _weights = resource_scope!("load", { weights() });
    let _tokens = resource_scope!("tokenize", { tokens() });
    for _ in 0..5 {
        let _step = resource_scope!("step");
        let _kept: Vec<_> = resource_scope!("forward", { (0..32).map(|_| activation()).collect() });
    }
}

/// The child's command, which records `program` to the folder's `run.jsonl`.
fn command(folder: &Folder, stacks: &str, program: impl FnOnce()) -> Option<Command> {
    let Isolated(mut command) = Isolated::prepare(|| {
        let _memtrace = memtrace::init();
        program();
    })?;
    command.env("MEMTRACE_RECORD", folder.path("run.jsonl")).env("MEMTRACE_STACKS", stacks);
    Some(command)
}

fn recorded(stacks: &str, program: impl FnOnce()) -> Folder {
    let folder = Folder::new();
    let output = command(&folder, stacks, program).unwrap().output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    folder
}

/// The bytes of the folded stacks that start with `scopes` and have `function` in them.
fn bytes(graph: &str, scopes: &str, function: &str) -> u64 {
    let stacks = graph.lines().map(|line| line.rsplit_once(' ').unwrap());
    let wanted = stacks.filter(|(stack, _)| stack.starts_with(scopes) && stack.contains(function));
    wanted.map(|(_, bytes)| bytes.parse::<u64>().unwrap()).sum()
}

fn heap_peak(folder: &Folder) -> Value {
    let peaks = folder.summary()["peaks"].take();
    peaks.as_array().unwrap().iter().find(|peak| peak["resource"] == "heap").unwrap().clone()
}

#[test]
fn the_peak_is_followed_into_the_functions_that_allocated_it() {
    let folder = recorded("on", training);
    let graph = folder.run("flame run.jsonl -o -").quiet().stdout;
    assert_eq!(bytes(&graph, "load;", "flame_stacks::weights"), 64 * MIB, "{graph}");
    assert_eq!(bytes(&graph, "step;forward;", "flame_stacks::activation"), 32 * MIB, "{graph}");
    assert_eq!(bytes(&graph, "(thread ", "flame_stacks::activation"), MIB, "{graph}");
    let small = bytes(&graph, "tokenize;", "flame_stacks::tokens");
    assert!((13 * MIB..19 * MIB).contains(&small), "{graph}");
    for plumbing in ["memtrace::", "__rust_", "raw_vec", ";alloc::alloc::", "libc.so"] {
        assert!(!graph.contains(plumbing), "{plumbing} in {graph}");
    }

    let peak = heap_peak(&folder);
    assert_eq!(peak["bytes"], bytes(&graph, "", ""));
    assert_eq!(peak["owners"][0]["path"], "load");
    assert_eq!(peak["owners"][0]["bytes"], 64 * MIB);
}

#[test]
#[cfg(feature = "cuda")]
fn a_device_block_is_followed_through_the_driver() {
    #[inline(never)]
    fn tensor(gpu: &cuda_tests::client::Gpu) -> impl Sized + use<> {
        black_box(gpu.alloc(48))
    }
    let folder = Folder::new();
    let program = || {
        resource_scope!("start", {});
        let gpu = cuda_tests::client::Gpu::open(0);
        let _step = resource_scope!("step");
        let _tensors = resource_scope!("forward", { [tensor(&gpu), tensor(&gpu)] });
    };
    let mut child = command(&folder, "on", program).unwrap();
    let driver = cuda_tests::StandIn::new("").with_cupti();
    let output = driver.apply(&mut child).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let graph = folder.run("flame run.jsonl -o - --device cuda:0").quiet().stdout;
    assert_eq!(bytes(&graph, "step;forward;", "::tensor"), 96 * MIB, "{graph}");
    assert_eq!(bytes(&graph, "step;forward;", "cuMemAllocAsync"), 96 * MIB, "{graph}");
    assert!(!graph.contains("memtrace::"), "{graph}");
}

#[test]
fn stacks_without_a_recording_get_a_warning() {
    let child = isolated_with(&[("MEMTRACE_STACKS", "on")], || drop(memtrace::init()));
    assert_eq!(child.lines_with("MEMTRACE_RECORD").len(), 1, "{}", child.stderr);
}

#[test]
fn without_the_variable_there_are_scopes_alone() {
    let folder = recorded("", training);
    assert!(!folder.read("run.jsonl").contains("\"addresses\""));
    assert_contains(&folder.run("flame run.jsonl -o -").quiet().stdout, "\nload 67108864\n");
}

#[test]
fn a_leak_has_its_stack_and_keeps_its_verdict() {
    let folder = recorded("on", || {
        let (_weights, mut kept) = (resource_scope!("load", { weights() }), Vec::with_capacity(60));
        for _ in 0..60 {
            let _step = resource_scope!("step");
            resource_scope!("forward", { kept.push(activation()) });
        }
    });
    assert_eq!(folder.summary()["leaks"][0]["still_live"][0]["path"], "step/forward");
    let graph = folder.run("flame run.jsonl -o - --leak").quiet().stdout;
    assert!(bytes(&graph, "step;forward;", "flame_stacks::activation") >= 45 * MIB, "{graph}");
    assert_eq!(bytes(&graph, "load", ""), 0);
}

#[test]
fn an_abort_for_want_of_memory_has_its_stacks() {
    let folder = Folder::new();
    let program = || {
        let _weights = resource_scope!("load", { weights() });
        resource_scope!("step", { black_box(Vec::<u8>::with_capacity(1 << 60)) });
    };
    let mut child = command(&folder, "on", program).unwrap();
    assert!(!child.current_dir(folder.path("")).output().unwrap().status.success());
    let graph = folder.run("flame run.jsonl -o - --death").quiet().stdout;
    assert_eq!(bytes(&graph, "load;", "flame_stacks::weights"), 64 * MIB, "{graph}");
}

#[test]
#[expect(unsafe_code, reason = "sets a limit")]
fn a_death_with_no_byte_to_spare_has_its_stacks() {
    let folder = Folder::new();
    let program = || {
        let (_weights, mut kept) = (resource_scope!("load", { weights() }), Vec::new());
        resource_scope!("wide", { (0..1024).for_each(|choices| branch(choices, 10, &mut kept)) });
        let _step = resource_scope!("step");
        let limit = libc::rlimit { rlim_cur: MIB, rlim_max: MIB };
        // SAFETY: `limit` is valid for the read.
        assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_AS, &raw const limit) }, 0);
        loop {
            Box::leak(black_box(Box::new([0_u8; 100])));
        }
    };
    let mut child = command(&folder, "on", program).unwrap();
    child.current_dir(folder.path("")).env("RUST_BACKTRACE", "0");
    assert!(!child.output().unwrap().status.success());
    assert_eq!(folder.summary()["out_of_memory"][0]["requested_bytes"], 100);
    let graph = folder.run("flame run.jsonl -o - --death").quiet().stdout;
    assert_eq!(bytes(&graph, "load;", "flame_stacks::weights"), 64 * MIB, "{graph}");
}

#[test]
fn a_stripped_rebuilt_or_missing_program_gives_addresses_until_its_copy_is_named() {
    let folder = recorded("on", training);
    let Some(strip) = on_path("strip") else { return skip("strip is not on PATH") };
    let program = std::env::current_exe().unwrap();
    let moved = json!(folder.path("train")).to_string();
    folder
        .write("run.jsonl", folder.read("run.jsonl").replace(&json!(program).to_string(), &moved));
    let assert_addresses = |cause: &str| {
        let ran = folder.run("flame run.jsonl -o -");
        assert_eq!((ran.code, ran.stderr.lines().count()), (0, 1), "{}", ran.stderr);
        assert_contains(&ran.stderr, cause);
        assert_eq!(bytes(&ran.stdout, "load;", "train+0x"), 64 * MIB, "{}", ran.stdout);
    };

    assert_addresses("train is not where it ran from");
    std::fs::copy(&strip, folder.path("train")).unwrap();
    assert_addresses("train has been rebuilt");
    let stripped = Command::new(strip).arg(&program).arg("-o").arg(folder.path("train")).status();
    assert!(stripped.unwrap().success());
    assert_addresses("train is stripped");

    std::os::unix::fs::symlink(&program, folder.path("copy")).unwrap();
    let graph = folder.run("flame run.jsonl -o - --binary copy").quiet().stdout;
    assert_eq!(bytes(&graph, "load;", "flame_stacks::weights"), 64 * MIB, "{graph}");
}

/// Allocates through one of 2^`depth` stacks.
#[inline(never)]
fn branch(choices: u32, depth: u32, kept: &mut Vec<Vec<u8>>) {
    match depth {
        0 => kept.push(Vec::with_capacity(32 << 10)),
        _ if choices.is_multiple_of(2) => branch(black_box(choices / 2), depth - 1, kept),
        _ => branch(choices / 2, black_box(depth - 1), kept),
    }
    black_box(kept);
}

#[test]
fn any_number_and_depth_of_stacks_leaves_totals_exact_and_lines_short() {
    const STACKS: u32 = 1 << 14;
    // Where a line has no room for all, a stack that has risen lately counts 16 times.
    const DEEP: u32 = 17;
    let folder = recorded("on", || {
        let mut kept = Vec::with_capacity(STACKS as usize + 1);
        resource_scope!("deep", { (0..DEEP).for_each(|_| branch(0, 1000, &mut kept)) });
        resource_scope!("wide", {
            (DEEP..STACKS).for_each(|choices| branch(choices, 14, &mut kept));
        });
        std::thread::sleep(std::time::Duration::from_secs(2));
    });
    let graph = folder.run("flame run.jsonl -o -").quiet().stdout;
    assert_eq!(bytes(&graph, "deep;(outer calls);", "branch"), u64::from(DEEP) << 15);
    assert_eq!(bytes(&graph, "wide;", ""), u64::from(STACKS - DEEP) << 15);
    assert!(bytes(&graph, "wide;", "branch") > 0 && bytes(&graph, "wide;", "(no call") > 0);

    let recording = folder.read("run.jsonl");
    let first_sample = recording.lines().find(|line| line.starts_with(r#"{"type":"sample""#));
    assert!(first_sample.unwrap().len() < 10 << 10);
    assert!(recording.lines().all(|line| line.len() < 300 << 10));
}

#[test]
#[expect(unsafe_code, reason = "loads a library, and forks")]
fn stacks_are_taken_beside_panics_backtraces_loading_and_forks() {
    fn fork() {
        // SAFETY: the child only allocates, which the C library allows after a fork, and exits.
        unsafe {
            let (child, mut status) = (libc::fork(), -1);
            if child == 0 {
                libc::alarm(60);
                drop(weights());
                libc::_exit(0);
            }
            assert_eq!((libc::waitpid(child, &raw mut status, 0), status), (child, 0));
        }
    }
    fn load() {
        // SAFETY: the name is a C string, and the handle is closed once.
        unsafe {
            let library = libc::dlopen(c"libresolv.so.2".as_ptr(), libc::RTLD_NOW);
            assert!(library.is_null() || libc::dlclose(library) == 0);
        }
    }
    fn unwind() {
        struct Allocates;
        impl Drop for Allocates {
            fn drop(&mut self) {
                activation();
            }
        }
        let _allocates = Allocates;
        std::panic::resume_unwind(Box::new(()));
    }

    let folder = recorded("on", || {
        // SAFETY: it only sets a timer, which turns a deadlock into a failure.
        unsafe { libc::alarm(120) };
        let _weights = resource_scope!("load", { weights() });
        let jobs: [fn(); 4] = [
            fork,
            load,
            || assert!(std::panic::catch_unwind(unwind).is_err()),
            || drop(black_box(Backtrace::force_capture().to_string())),
        ];
        std::thread::scope(|threads| {
            for job in jobs {
                threads.spawn(move || {
                    for _ in 0..50 {
                        resource_scope!("job", { drop((activation(), job())) });
                    }
                });
            }
        });
    });
    let graph = folder.run("flame run.jsonl -o -").stdout;
    assert_eq!(bytes(&graph, "load;", "flame_stacks::weights"), 64 * MIB, "{graph}");
}
