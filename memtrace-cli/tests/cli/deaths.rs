//! Real processes that peak, run out of memory or are killed: what each prints, and its report.

#![cfg(target_os = "linux")]
#![allow(unsafe_code)]

use std::hint::black_box;
use std::os::unix::process::ExitStatusExt;
use std::time::{Duration, Instant};
use std::{fs, thread};

use memtrace::resource_scope;
use serde_json::{Value, json};
use test_support::{Isolated, MIB};

use crate::support::{Folder, assert_contains};

/// A recorded child, once it has ended.
struct Ended {
    signal: Option<i32>,
    printed: String,
    report: String,
    run: Value,
}

impl Ended {
    fn of(Isolated(mut child): Isolated) -> Self {
        let folder = Folder::new();
        child.env("MEMTRACE_RECORD", folder.path("run.jsonl")).env("RUST_LOG", "warn");
        let output = child.output().unwrap();
        let printed = String::from_utf8(output.stderr).unwrap();
        assert!(!printed.contains("panicked"), "{printed}");
        let report = folder.run("report run.jsonl").quiet().stdout;
        Self { signal: output.status.signal(), printed, report, run: folder.summary() }
    }

    #[track_caller]
    fn assert_summary_is_the_report(&self) {
        assert_contains(&self.printed, self.report.split_once("\n\n").unwrap().1);
    }

    fn peak(&self, resource: &str) -> &Value {
        let peaks = self.run["peaks"].as_array().unwrap();
        peaks.iter().find(|peak| peak["resource"] == resource).expect(&self.report)
    }
}

fn megabytes(count: u64) -> Vec<u8> {
    black_box(vec![1; (count * MIB) as usize])
}

fn mib(bytes: &Value) -> u64 {
    bytes.as_u64().unwrap() / MIB
}

fn sum(owners: &Value) -> u64 {
    owners.as_array().unwrap().iter().map(|owner| owner["bytes"].as_u64().unwrap()).sum()
}

/// Lets the address space grow by no more than `bytes`, as `ulimit -v` does.
fn limit_address_space(bytes: u64) {
    let statm = fs::read_to_string("/proc/self/statm").unwrap();
    // SAFETY: `sysconf` has no preconditions.
    let page_bytes = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as u64;
    let mapped = statm.split(' ').next().unwrap().parse::<u64>().unwrap() * page_bytes;
    let limit = libc::rlimit { rlim_cur: mapped + bytes, rlim_max: mapped + bytes };
    // SAFETY: `limit` is valid for the read.
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_AS, &raw const limit) }, 0);
}

#[test]
fn the_owners_of_the_heaps_peak_add_up_to_it() {
    let ended = Ended::of(
        Isolated::prepare(|| {
            let _memtrace = memtrace::init();
            let _weights = resource_scope!("load", { megabytes(30) });
            for step in 0..3 {
                let _step = resource_scope!("step", fields(step));
                let _activations =
                    resource_scope!("forward", { megabytes(if step == 1 { 60 } else { 5 }) });
                resource_scope!("backward", { drop(megabytes(10)) });
            }
        })
        .unwrap(),
    );
    ended.assert_summary_is_the_report();
    assert_contains(&ended.report, "in step/backward, step=1\n      60.0 MiB  60%  step/forward (");
    let peak = ended.peak("heap");
    assert_eq!((mib(&peak["bytes"]), &peak["exact"]), (100, &json!(true)));
    assert_eq!(peak["bytes"], sum(&peak["owners"]));
}

#[test]
fn a_native_arena_heads_the_summary_though_the_heap_is_tiny() {
    let ended = Ended::of(
        Isolated::prepare(|| {
            let _memtrace = memtrace::init();
            for region in [0, 100, 0, 200, 0, 0] {
                let _embed = resource_scope!("embed");
                resource_scope!("tokenize", { black_box(vec![1_u32; 256]) });
                let _run = resource_scope!("session_run", fields(region));
                let bytes = (region * MIB) as usize + 1;
                // SAFETY: the block is as long as what is written, and a failure ends the test anyway.
                unsafe { black_box(libc::malloc(bytes)).write_bytes(1, bytes) };
            }
        })
        .unwrap(),
    );
    ended.assert_summary_is_the_report();
    let rss = ended.peak("rss");
    assert!((300..340).contains(&mib(&rss["bytes"])), "{rss}");
    assert_eq!(json!([rss["exact"], rss["owners"]]), json!([true, []]));
    let (head, _) = ended.printed.split_once("\nscope").unwrap();
    assert_contains(head, "peak RSS");
    assert_contains(head, "seen in embed/session_run, region=200");
    assert_eq!(mib(&ended.peak("heap")["bytes"]), 0);
}

#[test]
fn a_job_killed_inside_one_long_scope_shows_how_far_it_got() {
    let ended = Ended::of(
        Isolated::prepare(|| {
            let _memtrace = memtrace::init();
            resource_scope!("read_config", {});
            let _open = resource_scope!("open_model");
            let _layers: Vec<_> = (0..10).map(|_| megabytes(8)).collect();
            // Waits for a reading rather than for a time, which a busy machine would stretch.
            let (recording, start) = (std::env::var("MEMTRACE_RECORD").unwrap(), Instant::now());
            let samples = || fs::read_to_string(&recording).unwrap().matches("\"sample\"").count();
            let before = samples();
            while samples() < before + 2 && start.elapsed() < Duration::from_mins(1) {
                thread::sleep(Duration::from_millis(20));
            }
            // SAFETY: `raise` has no preconditions.
            unsafe { libc::raise(libc::SIGKILL) };
        })
        .unwrap(),
    );
    assert_eq!(ended.signal, Some(libc::SIGKILL));
    let (_, ending) = ended.report.split_once("open when the run ended: open_model\n").unwrap();
    assert_contains(ending, ": heap 80.");
    assert_contains(ending, "%  open_model (");
    let heap = &ended.run["memory"][0];
    for owner in [&heap["last_owners"][0], &ended.peak("heap")["owners"][0]] {
        assert_eq!((&owner["path"], mib(&owner["bytes"])), (&json!("open_model"), 80));
    }
}

#[test]
fn a_refusal_under_ulimit_is_reported_as_the_dying_process_printed_it() {
    let ended = Ended::of(
        Isolated::prepare(|| {
            let _memtrace = memtrace::init();
            let _weights = resource_scope!("load", { megabytes(100) });
            limit_address_space(200 * MIB);
            let _step = resource_scope!("step", fields(batch = 24));
            resource_scope!("forward", { drop(megabytes(250)) });
        })
        .unwrap(),
    );
    assert_eq!(ended.signal, Some(libc::SIGABRT));
    let lead = "OUT OF MEMORY on the heap in step/forward, batch=24: 250 MiB was refused,";
    let block =
        ended.report.split("\n\n").find(|block| block.starts_with(lead)).expect(&ended.report);
    assert_contains(block, "set by ulimit -v\n");
    assert_contains(block, "%  load (");
    assert_contains(&ended.printed, block);
    assert!(!ended.report.contains("last known owners"), "{}", ended.report);
    let failure = &ended.run["out_of_memory"][0];
    assert_eq!(
        json!([failure["requested_bytes"], failure["recovered"]]),
        json!([250 * MIB, false])
    );
    assert_eq!(failure["in_use_bytes"], sum(&failure["owners"]));
    assert_eq!(mib(&ended.peak("heap")["owners"][0]["bytes"]), 100);
}

#[test]
fn a_program_that_backs_off_gets_a_note_and_no_alarm() {
    let ended = Ended::of(
        Isolated::prepare(|| {
            let _memtrace = memtrace::init();
            limit_address_space(200 * MIB);
            let _try = resource_scope!("try");
            assert!(black_box(&mut Vec::<u8>::new()).try_reserve_exact(900 << 20).is_err());
            resource_scope!("smaller", { drop(megabytes(1)) });
        })
        .unwrap(),
    );
    ended.assert_summary_is_the_report();
    assert_contains(
        &ended.report,
        "note: 900 MiB was refused on the heap in try, and the program recovered",
    );
    assert!(!ended.printed.contains("OUT OF MEMORY"), "{}", ended.printed);
}

#[cfg(feature = "cuda")]
mod on_a_card {
    use cuda_tests::StandIn;
    use cuda_tests::client::{context, stream};
    use cuda_tests::trace::{self, Line};

    use super::*;

    fn on_the_stand_in(scenario: impl FnOnce()) -> Ended {
        let mut child = Isolated::prepare(scenario).unwrap();
        let stand_in = StandIn::new("").with_cupti();
        stand_in.apply(&mut child.0);
        Ended::of(child)
    }

    #[test]
    fn candle_running_out_of_vram_is_told_to_the_byte() {
        let ended = on_the_stand_in(|| {
            let _memtrace = memtrace::init();
            context::open_primary(0).unwrap();
            let mut open = Vec::new();
            trace::play(&trace::load("candle-oom"), |line| match line {
                Line::Open { name } => open.push(resource_scope!(name.clone())),
                Line::Close { .. } => drop(open.pop()),
                Line::Call(_) | Line::Mark { .. } => {}
            });
        });
        ended.assert_summary_is_the_report();
        let lead = "OUT OF MEMORY on cuda:0 in train_step/backward: 1.50 GiB was refused";
        assert_contains(&ended.report, lead);
        let (peak, failure) = (ended.peak("vram"), &ended.run["out_of_memory"][0]);
        assert_eq!(peak["bytes"], 147_431_925_824_u64);
        assert_eq!(peak["bytes"], sum(&peak["owners"]));
        assert_eq!(failure["requested_bytes"], 1_610_612_736);
        let largest = json!([peak["owners"][0]["path"], peak["owners"][0]["bytes"]]);
        assert_eq!(largest, json!(["train_step/forward/attention", 71_691_141_120_u64]));
    }

    #[test]
    fn a_deferred_scopes_device_time_is_in_the_summary_and_the_report() {
        const WORK: Duration = Duration::from_millis(20);
        let ended = on_the_stand_in(|| {
            let _memtrace = memtrace::init();
            context::open_primary(0).unwrap();
            let queue = stream::create_non_blocking().unwrap();
            for _ in 0..3 {
                let _forward = resource_scope!("forward", sync = deferred);
                stream::queue(queue, || thread::sleep(WORK)).unwrap();
            }
            stream::synchronize(queue).unwrap();
        });
        ended.assert_summary_is_the_report();
        assert_contains(&ended.report, "* device time");
        let row = &ended.run["scopes"][0];
        assert_eq!(row["device_timed_reports"], 3);
        assert!(
            Duration::from_nanos(row["device_total_ns"].as_u64().unwrap()) >= 2 * WORK,
            "{row}"
        );
    }
}
