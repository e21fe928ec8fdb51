//! Work that is handed to another thread.

use std::thread;

use memtrace::{carry, carry_each, measure, resource_scope};
use rayon::prelude::*;
use runtime_tests::{MIB, assert_mib, block};

/// Allocates in a scope of its own, and gives that scope's path.
fn decode(mib: i64) -> (Vec<u8>, String) {
    let (block, report) = measure("decode", || block(mib * MIB));
    (block, report.path.into_owned())
}

#[test]
fn a_thread_counts_toward_the_scope_that_spawned_it() {
    let ((_block, path), report) =
        measure("load", || thread::spawn(carry(|| decode(8))).join().unwrap());
    assert_mib(report.heap_delta_bytes, 8);
    assert_eq!(path, "load/decode");

    let (_block, alone) = measure("load", || thread::spawn(|| decode(8)).join().unwrap());
    assert_mib(alone.heap_delta_bytes, 0);
}

#[test]
fn each_of_rayons_items_counts_once_on_whichever_thread_it_runs() {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(4).build().unwrap();
    let load = || measure("load", || (1..9).into_par_iter().map(carry_each(decode)).collect());
    let (decoded, report): (Vec<_>, _) = pool.install(load);
    assert_mib(report.heap_delta_bytes, 36);
    assert!(decoded.iter().all(|(_, path)| path == "load/decode"));

    let (_both, report) = measure("load", || pool.join(carry(|| decode(3)), carry(|| decode(4))));
    assert_mib(report.heap_delta_bytes, 7);
}

#[test]
fn a_blocking_task_counts_toward_the_future_that_awaits_it() {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let reports = test_support::collect(|| {
        let (_block, path) = runtime.block_on(resource_scope!("request", async {
            tokio::task::spawn_blocking(carry(|| decode(5))).await.unwrap()
        }));
        assert_eq!(path, "request/decode");
    });
    assert_mib(test_support::only(&reports, "request").heap_delta_bytes, 5);
}
