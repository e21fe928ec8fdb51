//! The system allocator, `#[tracing::instrument]`, and a guard made of sysinfo.

use std::cell::RefCell;
use std::hint::black_box;
use std::io::Write;
use std::time::Instant;

use memtrace_benches::{allocation_case, case, listen_idly, listen_to_warnings, time_a_call};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

#[inline(never)]
#[tracing::instrument(skip_all)]
fn instrumented(value: u64) -> u64 {
    black_box(value)
}

/// As cheaply as sysinfo can: one `System`, this process only, and only its memory.
fn rss() -> u64 {
    thread_local!(static SYSTEM: RefCell<System> = RefCell::new(System::new().unwrap()));
    let pid = sysinfo::get_current_pid().unwrap();
    SYSTEM.with_borrow_mut(|system| {
        let memory = ProcessRefreshKind::nothing().without_tasks().with_memory();
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, memory);
        system.process(pid).unwrap().memory()
    })
}

fn guarded_by_sysinfo() {
    let (before, start) = (rss(), Instant::now());
    let (elapsed, after) = (start.elapsed(), rss());
    tracing::info!(?elapsed, before, after);
}

fn main() {
    let call = || {
        black_box(instrumented(1));
    };
    let nanos = match &*case() {
        "off" => {
            listen_to_warnings();
            time_a_call(1, call)
        }
        "idle" => {
            listen_idly();
            time_a_call(1, call)
        }
        "default" => {
            listen_idly();
            time_a_call(1, guarded_by_sysinfo)
        }
        "writes" => {
            let file = tempfile::tempfile().unwrap();
            // The sizes of a `fast` call's two lines.
            time_a_call(1, || {
                for line in [&[b'x'; 72][..], &[b'x'; 96]] {
                    (&file).write_all(line).unwrap();
                }
            })
        }
        other => allocation_case(other),
    };
    println!("{nanos}");
}
