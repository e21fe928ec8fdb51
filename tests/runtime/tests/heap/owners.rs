//! Large blocks remember who allocated them.

use memtrace::{measure, resource_scope};
use runtime_tests::{MIB, block};
use test_support::{collect, only};

const LARGE: i64 = 32 << 10;

#[test]
fn a_report_knows_what_its_path_still_has_live() {
    let call = || measure("cache", || measure("fill", || block(2 * MIB)));
    let ((first, _), _) = call();
    let ((second, fill), cache) = call();
    assert_eq!((fill.heap_live_bytes, cache.heap_live_bytes), (Some(4 << 20), Some(4 << 20)));

    std::thread::spawn(|| drop([first, second])).join().unwrap();
    assert_eq!(call().1.heap_live_bytes, Some(2 << 20));
}

#[test]
fn a_free_lowers_each_enclosing_scope_once() {
    let reports = collect(|| {
        let _step = resource_scope!("step");
        let activations = resource_scope!("forward", { block(8 * MIB) });
        resource_scope!("backward", { drop(activations) });
    });
    let delta = |path| only(&reports, path).heap_delta_bytes;
    assert_eq!(delta("step/forward"), Some(8 * MIB));
    assert_eq!(delta("step/backward"), Some(-8 * MIB));
    assert_eq!(delta("step"), Some(0));
}

#[test]
fn only_blocks_from_the_threshold_up_are_owned() {
    let (_kept, report) = measure("threshold", || [block(LARGE - 1), block(LARGE)]);
    assert_eq!(report.heap_live_bytes, Some(LARGE as u64));
    assert_eq!(report.heap_delta_bytes, Some(2 * LARGE - 1));
}

#[test]
fn a_reallocation_passes_a_block_to_the_scope_that_grew_it() {
    let (mut buffer, _) = measure("made", || block(MIB));
    let ((), grown) = measure("grown", || buffer.reserve_exact(3 << 20));
    assert_eq!((grown.heap_delta_bytes, grown.heap_live_bytes), (Some(2 * MIB), Some(3 << 20)));
    assert_eq!(measure("made", || ()).1.heap_live_bytes, Some(0));
}
