//! memtrace, with its allocator on in every case.

use std::cell::{Cell, OnceCell};
use std::future::pending;
use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::{Context, Waker};
use std::time::{Duration, Instant};

use memtrace::layer::{Recorder, Spans, Summary};
use memtrace::{ScopeGuard, resource_scope, track_resources};
use memtrace_benches::{
    allocate, allocation_case, case, cpu_time_a_call, listen_idly, listen_to_warnings, time_a_call,
};
use nix::libc;
use nix::time::ClockId;
use tracing_subscriber::prelude::*;

#[global_allocator]
static ALLOC: memtrace::Allocator = memtrace::Allocator::system();

#[inline(never)]
#[track_resources(fast)]
fn fast(value: u64) -> u64 {
    black_box(value)
}

#[inline(never)]
#[track_resources]
fn default(value: u64) -> u64 {
    black_box(value)
}

fn call_fast() {
    black_box(fast(1));
}

fn call_default() {
    black_box(default(1));
}

fn summarise() -> Summary {
    let summary = Summary::new();
    tracing_subscriber::registry().with(summary.clone()).init();
    summary
}

fn allocate_ten_scopes_deep() {
    thread_local!(static OPEN: OnceCell<[ScopeGuard; 10]> = const { OnceCell::new() });
    OPEN.with(|open| {
        open.get_or_init(|| std::array::from_fn(|level| resource_scope!(level.to_string(), fast)));
    });
    allocate(256 << 10);
}

/// A call that moves the process's high-water mark, while async scopes that each began under a
/// different mark stay open: the most that open scopes can have to do with one another.
fn beside_open_scopes(count: usize) -> f64 {
    summarise();
    let mut context = Context::from_waker(Waker::noop());
    let open = |index| {
        allocate((32 << 10) + (count - index) * 4096);
        let mut future = Box::pin(resource_scope!("open", fast, async { pending::<()>().await }));
        assert!(future.as_mut().poll(&mut context).is_pending());
        future
    };
    let _open: Vec<_> = (0..count).map(open).collect();
    time_a_call(1, || resource_scope!("call", fast, { allocate(32 << 10) }))
}

#[track_resources(fast)]
fn descend(levels: u32) {
    let block = black_box(Vec::<u8>::with_capacity(40 << 10));
    if levels > 1 {
        descend(levels - 1);
    }
    drop(block);
}

/// The time a level of a recursion that holds a large block at each.
fn time_a_level(levels: u32) -> f64 {
    summarise();
    let time = move || {
        descend(1);
        let start = Instant::now();
        descend(levels);
        start.elapsed().as_nanos() as f64 / f64::from(levels)
    };
    std::thread::Builder::new().stack_size(256 << 20).spawn(time).unwrap().join().unwrap()
}

/// What the first scope takes in all, and what it is billed.
fn first_scope() -> (f64, f64) {
    let summary = summarise();
    let start = Instant::now();
    call_default();
    let took = start.elapsed().as_nanos() as f64;
    (took, summary.overview().scopes[0].total_ns.unwrap() as f64)
}

/// An entry of a span that is kept, or the whole life of a `-fresh` one.
fn time_a_span(how: &str) -> f64 {
    let (how, is_fresh) = how.strip_suffix("-fresh").map_or((how, false), |how| (how, true));
    match how {
        "alone" => {}
        "by-hand" => drop(summarise()),
        "chosen" => {
            tracing_subscriber::registry().with(Spans::new("model")).with(Summary::new()).init();
        }
        _ => std::mem::forget(memtrace::builder().spans(Spans::new("another_model")).init()),
    }
    let is_by_hand = how == "by-hand";
    let call = |span: &tracing::Span| black_box(span).in_scope(|| is_by_hand.then(call_fast));
    let kept = tracing::trace_span!(target: "model", "layer");
    if is_fresh {
        time_a_call(1, || _ = call(&tracing::info_span!(target: "model", "request")))
    } else {
        time_a_call(1, || _ = call(&kept))
    }
}

/// The time for a step of a model of 250 layers, each of which keeps some `bytes`.
fn time_a_step(bytes: usize) -> f64 {
    const STEPS: u32 = 300;
    summarise();
    let start = Instant::now();
    for _ in 0..STEPS {
        let _step = resource_scope!("step");
        for layer in 0..250 {
            let _layer = resource_scope!(format!("layer {layer}"));
            resource_scope!("attn", { black_box(vec![1_u8; 40 << 10]) });
            resource_scope!("mlp", { std::mem::forget(black_box(vec![1_u8; bytes])) });
            resource_scope!("norm", {});
        }
    }
    (start.elapsed() / STEPS).as_nanos() as f64
}

/// One block of a space that has a million, from a scope. Each thread goes round so many `addresses`.
fn time_a_block_of_a_space(threads: u32, addresses: u64) -> f64 {
    static ADDRESSES: AtomicU64 = AtomicU64::new(1 << 40);
    thread_local! {
        static SCOPE: ScopeGuard = resource_scope!("work", fast);
        static FIRST: u64 = ADDRESSES.fetch_add(1 << 40, Relaxed);
        static COUNT: Cell<u64> = const { Cell::new(0) };
    }
    listen_idly();
    let space = memtrace::Space::new("pages");
    (0..1_000_000).for_each(|page| space.allocated(page * 4096, 4096));
    space.allocated(1, 1 << 30);
    space.freed(1);
    time_a_call(threads, || {
        let index = SCOPE.with(|_| COUNT.replace((COUNT.get() + 1) & (addresses - 1)));
        let address = FIRST.with(|first| first + index * 4096);
        space.allocated(address, 4096);
        space.freed(address);
    })
}

/// The CPU time of memtrace's thread for each second, while a process with 10,000 mappings grows.
#[expect(unsafe_code, reason = "maps memory")]
fn cpu_time_a_second_among_mappings() -> f64 {
    const SECONDS: u32 = 60;
    let map = |index: u32| {
        // Neighbours that differ in their access stay apart.
        let access = libc::PROT_READ | if index.is_multiple_of(2) { libc::PROT_WRITE } else { 0 };
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_POPULATE;
        // SAFETY: the kernel chooses the address, and the mapping is never used.
        unsafe { libc::mmap(std::ptr::null_mut(), 16 << 10, access, flags, -1, 0) };
    };
    (0..10_000).for_each(map);
    let _summary = summarise();
    let of_others = || {
        let [all, own] = [ClockId::CLOCK_PROCESS_CPUTIME_ID, ClockId::CLOCK_THREAD_CPUTIME_ID];
        Duration::from(all.now().unwrap()).saturating_sub(own.now().unwrap().into())
    };
    let before = of_others();
    for _ in 0..SECONDS * 10 {
        std::mem::forget(black_box(vec![1_u8; 1 << 20]));
        std::thread::sleep(Duration::from_millis(100));
    }
    (of_others().saturating_sub(before) / SECONDS).as_nanos() as f64
}

/// Runs `work` into a recorder, and gives its result and the size of the file.
fn recorded(work: impl FnOnce() -> f64) -> (f64, f64) {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("run.jsonl");
    tracing_subscriber::registry().with(Recorder::new(&path)).with(Summary::new()).init();
    (work(), path.metadata().unwrap().len() as f64)
}

fn bytes_a_call(call: fn()) -> f64 {
    let (calls, bytes) = recorded(|| (0..100_000).map(|_| call()).count() as f64);
    bytes / calls
}

/// The longest call among enough to pass the default cap.
fn longest_pause() -> f64 {
    let time = |_| {
        let start = Instant::now();
        call_default();
        start.elapsed()
    };
    (0..1_200_000).map(time).max().unwrap_or(Duration::ZERO).as_nanos() as f64
}

fn main() {
    let case = case();
    let nanos = match case.split_once(':').unwrap_or((&case, "")) {
        ("off", _) => {
            listen_to_warnings();
            time_a_call(1, call_default)
        }
        ("idle", _) => {
            listen_idly();
            time_a_call(1, call_fast)
        }
        ("default", _) => {
            listen_idly();
            time_a_call(1, call_default)
        }
        ("summary-cpu", _) => {
            let summary = summarise();
            cpu_time_a_call(call_fast, || drop(summary.overview()))
        }
        ("summary", threads) => {
            summarise();
            time_a_call(threads.parse().unwrap(), call_fast)
        }
        ("after", calls) => {
            summarise();
            (0..calls.parse().unwrap()).for_each(|_: u32| call_fast());
            time_a_call(1, call_fast)
        }
        ("recorded", "fast") => recorded(|| time_a_call(1, call_fast)).0,
        ("recorded", _) => recorded(|| time_a_call(1, call_default)).0,
        ("bytes", "fast") => bytes_a_call(call_fast),
        ("bytes", _) => bytes_a_call(call_default),
        ("pause", _) => recorded(longest_pause).0,
        ("layers", bytes) => time_a_step(bytes.parse().unwrap()),
        ("large" | "large-2", _) => {
            listen_idly();
            time_a_call(if case == "large" { 1 } else { 2 }, allocate_ten_scopes_deep)
        }
        ("space", threads) => time_a_block_of_a_space(threads.parse().unwrap(), 256),
        ("space-cold", _) => time_a_block_of_a_space(1, 1 << 28),
        ("mappings", _) => cpu_time_a_second_among_mappings(),
        ("open", count) => beside_open_scopes(count.parse().unwrap()),
        ("recursion", levels) => time_a_level(levels.parse().unwrap()),
        ("span", how) => time_a_span(how),
        ("first", _) => first_scope().0,
        ("first-billed", _) => first_scope().1,
        _ => allocation_case(&case),
    };
    println!("{nanos}");
}
