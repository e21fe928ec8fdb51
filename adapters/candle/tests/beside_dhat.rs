//! The heap's owners at the example's peak, beside dhat's account of the same steps.
//!
//! dhat keeps a backtrace for every block, and memtrace knows only scopes. Each has a process of its
//! own, since each would count the other's books.

#[path = "../examples/train/model.rs"]
mod model;
#[path = "../examples/train/step.rs"]
mod step;
#[path = "../examples/train/trainer.rs"]
mod trainer;

use std::alloc::{GlobalAlloc, Layout};
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{env, fs};

use candle_core::Device;
use candle_nn::VarMap;
use memtrace::layer::Summary;
use memtrace::resource_scope;
use memtrace::summary::Resource;
use serde_json::Value;
use test_support::{KIB, MIB, isolated_with};
use tracing_subscriber::layer::SubscriberExt;

use self::trainer::Trainer;

static USES_DHAT: AtomicBool = AtomicBool::new(false);
static MEMTRACE: memtrace::Allocator = memtrace::Allocator::system();

/// One profiler or the other. Stacked, each would allocate while the other counts.
struct Either;

#[global_allocator]
static ALLOC: Either = Either;

#[expect(unsafe_code, reason = "an allocator")]
// SAFETY: both pass their calls on to the system's allocator, so either can free the other's blocks.
unsafe impl GlobalAlloc for Either {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the contract of `alloc`.
        unsafe { chosen().alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller keeps the contract of `dealloc`.
        unsafe { chosen().dealloc(block, layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        // SAFETY: the caller keeps the contract of `realloc`.
        unsafe { chosen().realloc(block, layout, bytes) }
    }
}

fn chosen() -> &'static dyn GlobalAlloc {
    if USES_DHAT.load(Relaxed) { &dhat::Alloc } else { &MEMTRACE }
}

const STEPS: usize = 3;
/// Each scope, and what the name of the function that it is around ends with.
const SCOPES: [(&str, &str); 4] = [
    ("load", "Trainer::new"),
    ("train_step/forward", "Trainer::loss"),
    ("train_step/backward", "Tensor::backward"),
    ("train_step/optimizer", "Trainer::update"),
];
/// Blocks below this size are sampled, once in as many bytes on average.
const SMALL_BYTES: u64 = 32 * KIB;

#[derive(Clone, Copy, Debug, Default)]
struct Held {
    bytes: u64,
    in_small_blocks: u64,
}

impl Held {
    /// Five standard errors of the sample, whose picks are a Poisson count. Three picks more allow
    /// for the skew of a small count, and for a peak that small blocks have moved.
    fn tolerance(self) -> u64 {
        5 * (self.in_small_blocks * SMALL_BYTES).isqrt() + 3 * SMALL_BYTES
    }
}

fn train() {
    let mut trainer =
        resource_scope!("load", { Trainer::new(&VarMap::new(), &Device::Cpu).unwrap() });
    for step in 0..STEPS {
        let batch = trainer.batch(step).unwrap();
        step::train_step(&mut trainer, &batch).unwrap();
    }
}

/// Runs `profile` in a child, and reads the JSON that it writes to the file that it is given.
fn json_from(profile: fn(&str)) -> Value {
    let path = format!("{}/beside-dhat-{}.json", env!("CARGO_TARGET_TMPDIR"), std::process::id());
    // With one thread, all of a scope's work is in its backtraces.
    let variables = [("PROFILE_FILE", &*path), ("RAYON_NUM_THREADS", "1")];
    isolated_with(&variables, || profile(&env::var("PROFILE_FILE").unwrap()));
    // A child that is there for a later profile finds no file.
    let Ok(json) = fs::read(&path) else { return Value::Null };
    fs::remove_file(path).unwrap();
    serde_json::from_slice(&json).unwrap()
}

fn by_memtrace(file: &str) {
    let summary = Summary::new();
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(summary.clone()))
        .unwrap();
    train();
    let peak = serde_json::to_vec(summary.overview().peak(Resource::Heap).unwrap());
    fs::write(file, peak.unwrap()).unwrap();
}

fn by_dhat(file: &str) {
    USES_DHAT.store(true, Relaxed);
    let _profiler = dhat::Profiler::builder().file_name(file).trim_backtraces(None).build();
    train();
}

/// dhat's bytes at its global maximum, by scope.
fn dhats_owners(profile: &Value) -> BTreeMap<&'static str, Held> {
    let mut owners = BTreeMap::<_, Held>::new();
    for point in profile["pps"].as_array().unwrap() {
        let [bytes, blocks] = ["gb", "gbk"].map(|key| point[key].as_u64().unwrap());
        let name = |frame: &Value| {
            profile["ftbl"][frame.as_u64().unwrap() as usize].as_str().unwrap().replace('>', "")
        };
        let frames: Vec<_> = point["fs"].as_array().unwrap().iter().map(name).collect();
        let is_in =
            |function: &str| frames.iter().any(|frame| frame.contains(&format!("{function} ")));
        let scope = SCOPES.iter().find(|(_, function)| is_in(function));
        let held = owners.entry(scope.map_or("", |&(path, _)| path)).or_default();
        held.bytes += bytes;
        // One backtrace's blocks are nearly always of one size.
        held.in_small_blocks += if bytes < blocks * SMALL_BYTES { bytes } else { 0 };
    }
    owners
}

#[test]
fn the_owners_of_the_peak_are_dhats_within_what_sampling_allows() {
    let (ours, theirs) = (json_from(by_memtrace), json_from(by_dhat));
    let theirs = dhats_owners(&theirs);
    for (path, _) in SCOPES {
        let owner = ours["owners"].as_array().unwrap().iter().find(|owner| owner["path"] == path);
        let bytes = owner.map_or(0, |owner| owner["bytes"].as_u64().unwrap());
        let held = theirs.get(path).copied().unwrap_or_default();
        let line =
            format!("{path}: memtrace {bytes}, dhat {held:?}, tolerance {}", held.tolerance());
        println!("{line}");
        assert!(bytes.abs_diff(held.bytes) <= held.tolerance(), "{line}");
    }
    assert!(theirs["train_step/forward"].bytes > 10 * MIB, "{theirs:#?}");

    // memtrace also counts its own books, and what the process held before dhat began.
    let (peak, dhats) = (ours["bytes"].as_u64().unwrap(), theirs.values().map(|it| it.bytes).sum());
    println!("peak: memtrace {peak}, dhat {dhats}");
    assert!(peak.abs_diff(dhats) < dhats / 100, "memtrace {peak}, dhat {dhats}");
}
