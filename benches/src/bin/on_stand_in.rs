//! memtrace's CUDA listener, on a simulated driver that keeps no books and only makes callbacks.

use std::cell::OnceCell;
use std::time::Instant;

use cuda_tests::client::stream::Stream;
use cuda_tests::client::{context, memory};
use cuda_tests::cupti::{DRIVER, Subscriber};
use memtrace::{ScopeGuard, measure, resource_scope};
use memtrace_benches::{case, listen_idly, time_a_call};
use nix::sys::resource::{UsageWho, getrusage};

#[global_allocator]
static ALLOC: memtrace::Allocator = memtrace::Allocator::system();

const BLOCK_BYTES: u64 = 4096;
const MILLION: u32 = 1_000_000;
/// CUPTI's ids for `cuMemAllocAsync` and `cuMemFreeAsync`.
const POOL_CALLS: [u32; 2] = [598, 600];

fn allocate(bytes: u64) -> u64 {
    memory::alloc_async(bytes, Stream::PER_THREAD).unwrap()
}

fn spike(bytes: u64) {
    memory::free_async(allocate(bytes), Stream::PER_THREAD).unwrap();
}

/// Starts the listener and a context, and makes sure that blocks are heard and owned.
fn listen() {
    listen_idly();
    measure("start", || ());
    context::open_primary(0).unwrap();
    let ((), report) = measure("check", || spike(BLOCK_BYTES));
    assert_eq!(report.vram_own_peak_bytes, Some(BLOCK_BYTES), "the listener is off");
}

fn listen_with_an_empty_callback() {
    listen_idly();
    let subscriber = Subscriber::idle().unwrap();
    for id in POOL_CALLS {
        subscriber.enable(DRIVER, id).unwrap();
    }
}

fn spike_ten_scopes_deep() {
    thread_local!(static OPEN: OnceCell<[ScopeGuard; 10]> = const { OnceCell::new() });
    OPEN.with(|open| {
        open.get_or_init(|| {
            context::open_primary(0).unwrap();
            std::array::from_fn(|level| resource_scope!(level.to_string(), fast))
        });
    });
    spike(BLOCK_BYTES);
}

/// How far a million live blocks raise the process's highest RSS, in bytes.
fn room_for_a_million_blocks() -> f64 {
    let highest_rss = || getrusage(UsageWho::RUSAGE_SELF).unwrap().max_rss() as f64 * 1024.0;
    let before = highest_rss();
    let ((), report) = measure("hold", || (0..MILLION).for_each(|_| _ = allocate(BLOCK_BYTES)));
    assert_eq!(report.vram_allocs, Some(MILLION.into()));
    highest_rss() - before
}

/// Each owner holds a block. They take turns to set a new peak, which is left again at once.
fn time_a_new_peak(owners: usize) -> f64 {
    let names: Vec<_> = (0..owners).map(|owner| format!("owner {owner:04}")).collect();
    for name in &names {
        resource_scope!(name, fast, { allocate(BLOCK_BYTES) });
    }
    let start = Instant::now();
    for (rise, name) in (1..=MILLION).zip(names.iter().cycle()) {
        resource_scope!(name, fast, { spike(BLOCK_BYTES + u64::from(rise)) });
    }
    start.elapsed().as_nanos() as f64 / f64::from(MILLION)
}

fn main() {
    let case = case();
    if case == "empty" {
        listen_with_an_empty_callback();
    } else {
        listen();
    }
    let figure = match case.split_once(':').unwrap_or((&case, "")) {
        ("empty", _) => time_a_call(1, spike_ten_scopes_deep),
        ("heard", threads) => time_a_call(threads.parse().unwrap(), spike_ten_scopes_deep),
        ("million", _) => room_for_a_million_blocks(),
        ("peak", owners) => time_a_new_peak(owners.parse().unwrap()),
        _ => panic!("there is no case {case:?}"),
    };
    println!("{figure}");
}
