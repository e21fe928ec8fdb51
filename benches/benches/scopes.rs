//! memtrace alone, under divan: the place to profile and tune. `table` compares it with its peers.

use std::hint::black_box;

use memtrace::layer::Summary;
use memtrace::{ScopeHandle, resource_scope};
use memtrace_benches::allocate;
use tracing_subscriber::prelude::*;

#[global_allocator]
static ALLOC: memtrace::Allocator = memtrace::Allocator::system();

fn main() {
    tracing_subscriber::registry().with(Summary::new()).init();
    divan::main();
}

#[divan::bench(threads = [1, 2])]
fn fast() {
    resource_scope!("fast", fast, {});
}

#[divan::bench]
fn with_fields_and_a_run_time_name() {
    resource_scope!(black_box("named"), fast, fields(epoch = 1, lr = 0.5), {});
}

#[divan::bench(threads = [1, 2])]
fn default() {
    resource_scope!("default", {});
}

#[divan::bench]
fn passed_over_by_every() {
    resource_scope!("every", fast, every = 1000, {});
}

#[divan::bench]
fn future() -> bool {
    let future = std::pin::pin!(resource_scope!("future", fast, async {}));
    future.poll(&mut std::task::Context::from_waker(std::task::Waker::noop())).is_ready()
}

#[divan::bench]
fn entering_a_handle(bencher: divan::Bencher) {
    let _scope = resource_scope!("shared", fast);
    let handle = ScopeHandle::current();
    bencher.bench_local(|| drop(handle.enter()));
}

#[divan::bench(args = [64, 256 << 10])]
fn allocation_in_a_scope(bencher: divan::Bencher, bytes: usize) {
    let _scope = resource_scope!("allocating", fast);
    bencher.bench_local(|| allocate(bytes));
}
