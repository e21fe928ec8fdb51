//! `track_malloc!` over libtorch, under threads.

use memtrace::measure;
use tch::Tensor;
use tch::kind::FLOAT_CPU;
use test_support::{KIB, MIB};

#[global_allocator]
static ALLOC: memtrace::Allocator = memtrace::Allocator::system();
memtrace::track_malloc!();

#[test]
fn racing_threads_each_count_their_own_tensors_once() {
    // It must not count them a second time.
    memtrace_tch::track_cpu_tensors();
    let work = |mebibytes: u64| {
        let make = || Tensor::ones([mebibytes as i64 * 256, 1024], FLOAT_CPU).neg();
        drop(make());
        for _ in 0..100 {
            let (_kept, report) = measure("work", make);
            let net = report.heap_delta_bytes.unwrap() as u64;
            assert!(net.abs_diff(mebibytes * MIB) < 4 * KIB, "{report}");
        }
    };
    std::thread::scope(|threads| (1..=3).for_each(|size| _ = threads.spawn(move || work(size))));
}
