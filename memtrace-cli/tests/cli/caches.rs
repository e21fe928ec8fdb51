//! Frameworks' caches, and calls that are refused memory.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use memtrace::{Probe, ProbeError, Reading, resource_scope};
use serde_json::json;
use test_support::{GIB, MIB, isolated_with};

use crate::support::{Folder, assert_contains};

static RESERVED: AtomicU64 = AtomicU64::new(GIB);

/// A framework with 1 GiB in use.
struct Framework(&'static str);

impl Probe for Framework {
    fn name(&self) -> &str {
        self.0
    }

    fn read(&self) -> Result<Reading, ProbeError> {
        Ok(Reading::new(GIB).with_reserved(RESERVED.load(Relaxed)).with_total(16 * GIB))
    }
}

/// Runs a program in a process of its own, which records to this file.
pub fn record(folder: &Folder, name: &str, program: impl FnOnce()) {
    isolated_with(&[("MEMTRACE_RECORD", folder.path(name).to_str().unwrap())], || {
        let _memtrace = memtrace::init();
        program();
    });
}

/// 300 calls with ever more tokens, each of which adds to the cache what `growth` says.
pub fn serve(device: &'static str, growth: impl Fn(u64) -> u64) {
    memtrace::register_probe(Framework(device));
    for tokens in 100..400_u64 {
        resource_scope!("forward", fields(tokens), { RESERVED.fetch_add(growth(tokens), Relaxed) });
    }
}

/// One batch in seven is padded to a long input, and is refused.
pub fn pad_some_batches() {
    for batch in 0..280_usize {
        let is_padded = batch % 7 == 3;
        let tokens = if is_padded { 4000 + batch } else { 100 + batch };
        let _embed = resource_scope!("embed", fields(tokens));
        let mut scores = Vec::<u8>::new();
        // No machine has room for a padded one.
        let bytes = tokens * tokens * if is_padded { 1 << 30 } else { 256 };
        assert_eq!(scores.try_reserve_exact(bytes).is_err(), is_padded);
        std::hint::black_box(scores);
    }
}

#[test]
fn a_cache_that_grows_behind_flat_use_gets_a_verdict_in_every_command() {
    let folder = Folder::new();
    record(&folder, "base.jsonl", || serve("gpu:0", |_| 0));
    record(&folder, "run.jsonl", || serve("gpu:0", |tokens| tokens * 200_000));
    let leak = &folder.summary()["leaks"][0];
    assert_eq!(json!([leak["cause"], leak["device"]]), json!(["cache", "gpu:0"]));

    let report = folder.run("report run.jsonl").quiet().stdout;
    assert_contains(&report, "6.2% of 16.0 GiB, 14.9 GiB reserved (93.4%)");
    assert_contains(&report.replace("\n     ", " "), "tokens grew with it, from 100 to 399");
    assert_contains(&folder.run("watch run.jsonl").quiet().stdout, "14.9 GiB reserved");
    let diff = folder.run("diff base.jsonl run.jsonl");
    assert_contains(&diff.stdout, "reserved");
    assert_eq!(diff.code, 1);
}

#[test]
fn an_arena_that_grew_once_gets_a_note_and_on_the_host_goes_by_its_own_name() {
    let folder = Folder::new();
    record(&folder, "run.jsonl", || serve("cpu:ort", |tokens| u64::from(tokens == 150) * 3 * GIB));
    let report = folder.run("report run.jsonl").quiet().stdout;
    assert_contains(&report, "note: cpu:ort keeps 4.00 GiB reserved, with 1.00 GiB in use");
    assert!(!report.contains("LEAK") && !report.contains("VRAM"), "{report}");
}

#[test]
fn refusals_are_counted_with_the_field_that_sets_them_apart() {
    let folder = Folder::new();
    record(&folder, "run.jsonl", pad_some_batches);
    let refusals = &folder.summary()["out_of_memory"][0];
    assert_eq!(json!([refusals["count"], refusals["recovered"]]), json!([40, true]));
    assert_contains(
        &folder.run("report run.jsonl").quiet().stdout.replace("\n     ", " "),
        "in 40 of 280 calls of embed, all with tokens 4003 to 4276 (others: 100 to 379)",
    );
}

#[test]
fn a_refusal_says_whether_the_memory_was_in_use_or_only_cached() {
    let folder = Folder::new();
    for (name, in_use) in [("cached", 100 * MIB), ("in_use", 990 * MIB)] {
        record(&folder, name, || {
            let pool = memtrace::Space::new("pool").with_total(1000 * MIB);
            pool.set_reserved(1000 * MIB);
            pool.allocated(0, in_use);
            resource_scope!("step", { pool.refused(50 * MIB) });
        });
    }
    assert_contains(
        &folder.run("report cached").stdout,
        "900 MiB was free, but cached or in pieces",
    );
    assert_contains(
        &folder.run("report in_use").stdout,
        "the memory was in use: only 10.0 MiB was cached",
    );
}

/// An arena on the host that doubles when it must, and takes its regions from the heap.
struct Arena;

static IN_USE: AtomicU64 = AtomicU64::new(0);

impl Probe for Arena {
    fn name(&self) -> &'static str {
        "cpu:arena"
    }

    fn read(&self) -> Result<Reading, ProbeError> {
        Ok(Reading::new(IN_USE.load(Relaxed)).with_reserved(RESERVED.load(Relaxed)))
    }
}

/// Each call needs 4 MiB for each of its batch, and the arena grows to what `reserve_for` says.
fn sweep_an_arena(reserve_for: impl Fn(u64) -> u64) {
    RESERVED.store(0, Relaxed);
    memtrace::register_probe(Arena);
    for batch in 1..=16_u64 {
        let _request = resource_scope!("request", fields(batch));
        let reserved = reserve_for(batch * 4 * MIB);
        let region =
            Vec::<u8>::with_capacity((reserved - RESERVED.swap(reserved, Relaxed)) as usize);
        std::mem::forget(std::hint::black_box(region));
        IN_USE.store(batch * 4 * MIB, Relaxed);
        resource_scope!("run", {});
        IN_USE.store(0, Relaxed);
    }
}

fn largest_batch(folder: &Folder, options: &str) -> u64 {
    let command = format!("fit run.jsonl --scope request --by batch --json {options}");
    folder.run(command.trim_end()).json()["largest"].as_u64().unwrap()
}

#[test]
fn an_arena_that_grows_to_fit_its_calls_is_no_leak_of_the_heap() {
    let folder = Folder::new();
    record(&folder, "run.jsonl", || sweep_an_arena(|needed| needed));
    assert_eq!(folder.summary()["leaks"], json!([]));
    assert!((245..=256).contains(&largest_batch(&folder, "--limit 1GiB")));
}

#[test]
fn fit_leaves_an_arena_as_much_room_as_it_was_seen_to_waste() {
    let folder = Folder::new();
    record(&folder, "run.jsonl", || sweep_an_arena(u64::next_power_of_two));
    // At worst it used 36 MiB of 64.
    assert!((120..=141).contains(&largest_batch(&folder, "--limit 1000MiB --device cpu:arena")));
}

#[test]
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "sets a limit")]
fn fit_keeps_a_pool_on_the_host_within_a_ulimit() {
    let folder = Folder::new();
    isolated_with(&[("MEMTRACE_RECORD", folder.path("run.jsonl").to_str().unwrap())], || {
        // SAFETY: the pointer is to a limit.
        unsafe {
            libc::setrlimit(libc::RLIMIT_DATA, &libc::rlimit { rlim_cur: GIB, rlim_max: GIB })
        };
        let _memtrace = memtrace::init();
        sweep_an_arena(|needed| needed);
    });
    assert!((230..256).contains(&largest_batch(&folder, "--device cpu:arena")));
}

#[test]
fn a_few_slow_calls_that_each_keep_a_block_are_no_leak() {
    let folder = Folder::new();
    record(&folder, "run.jsonl", || {
        for _ in 0..7 {
            let _load = resource_scope!("load");
            for _ in 0..2 {
                std::mem::forget(std::hint::black_box(Vec::<u8>::with_capacity(4 << 20)));
                std::thread::sleep(std::time::Duration::from_millis(110));
            }
        }
    });
    assert_eq!(folder.summary()["leaks"], json!([]));
}

#[test]
fn a_slow_first_call_does_not_hide_that_the_calls_keep_a_probes_memory() {
    let folder = Folder::new();
    record(&folder, "run.jsonl", || {
        RESERVED.store(GIB, Relaxed);
        memtrace::register_probe(Arena);
        for pause in [300].into_iter().chain([1; 19]) {
            let _step = resource_scope!("step");
            IN_USE.fetch_add(MIB, Relaxed);
            std::thread::sleep(std::time::Duration::from_millis(pause));
        }
    });
    assert_eq!(folder.summary()["leaks"][0]["bytes_per_call"], MIB);
}
