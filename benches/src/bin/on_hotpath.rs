//! hotpath, with its `hotpath-alloc` feature.

use std::hint::black_box;

use memtrace_benches::cpu_time_a_call;

#[global_allocator]
static ALLOC: hotpath::CountingAllocator = hotpath::CountingAllocator::new();

#[inline(never)]
#[hotpath::measure]
fn measured(value: u64) -> u64 {
    black_box(value)
}

fn main() {
    let directory = tempfile::tempdir().unwrap();
    let report = directory.path().join("report.txt");
    let guard = hotpath::HotpathGuardBuilder::new("main").output_path(&report).build();
    let call = || {
        black_box(measured(1));
    };
    let nanos = cpu_time_a_call(call, || drop(guard));
    assert!(std::fs::read_to_string(report).unwrap().contains("measured"), "hotpath was on");
    println!("{nanos}");
}
