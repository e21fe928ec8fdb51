//! The allocator passes every call on, and counts what happened.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::hint::black_box;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::thread;

use memtrace::{Allocator, Snapshot, measure};
use runtime_tests::{MIB, assert_mib, block};
use test_support::isolated;

#[test]
fn growing_a_block_does_not_count_both_sizes() {
    let ((), report) = measure("realloc", || block(100 * MIB).reserve_exact(101 << 20));
    assert_eq!(report.heap_peak_delta_bytes, Some(101 << 20));
    assert_eq!((report.heap_delta_bytes, report.heap_allocs), (Some(0), Some(2)));
}

#[test]
fn reallocation_across_the_threshold_is_exact_both_ways() {
    let (_kept, report) = measure("crossing", || {
        let mut buffer = block(100);
        buffer.reserve_exact(1 << 20);
        buffer.shrink_to(7);
        buffer
    });
    assert_eq!((report.heap_delta_bytes, report.heap_peak_delta_bytes), (Some(7), Some(1 << 20)));
    assert_eq!(report.heap_live_bytes, Some(0));
}

#[test]
fn an_untouched_zeroed_block_does_not_become_resident() {
    isolated(|| {
        let (_zeroes, report) = measure("zeroed", || black_box(vec![0_u8; 500 << 20]));
        assert_eq!(report.heap_delta_bytes, Some(500 * MIB));
        assert!(report.rss_delta_bytes.unwrap() < 8 * MIB, "{report}");
    });
}

#[test]
fn freeing_an_older_block_is_a_negative_delta() {
    let older = [block(5 * MIB), block(64)];
    let ((), report) = measure("free", || drop(older));
    assert_eq!(report.heap_delta_bytes, Some(-5 * MIB - 64));
    assert_eq!(report.heap_peak_delta_bytes, Some(0));
}

/// Counts the calls of each method, and fails any for more than 4 MiB.
struct Picky<'a>(&'a [AtomicU32; 4]);

impl Picky<'_> {
    fn allows(&self, method: usize, bytes: usize) -> bool {
        self.0[method].fetch_add(1, Relaxed);
        bytes <= 4 << 20
    }
}

// SAFETY: each method fails or hands its arguments to `System`.
unsafe impl GlobalAlloc for Picky<'_> {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the contract.
        let block = self.allows(0, layout.size()).then(|| unsafe { System.alloc(layout) });
        block.unwrap_or_default()
    }
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the contract.
        let block = self.allows(1, layout.size()).then(|| unsafe { System.alloc_zeroed(layout) });
        block.unwrap_or_default()
    }
    unsafe fn realloc(&self, old: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        // SAFETY: the caller keeps the contract.
        let block = self.allows(2, bytes).then(|| unsafe { System.realloc(old, layout, bytes) });
        block.unwrap_or_default()
    }
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        self.allows(3, 0);
        // SAFETY: the caller keeps the contract.
        unsafe { System.dealloc(block, layout) }
    }
}

#[test]
fn all_four_methods_are_forwarded_and_failures_are_not_counted() {
    let calls = [const { AtomicU32::new(0) }; 4];
    let allocator = Allocator::new(Picky(&calls));
    let [fits, too_large] =
        [1 << 20, 8 << 20].map(|size| Layout::from_size_align(size, 8).unwrap());

    // SAFETY: the layouts are not empty, and the one block is used with its own layout.
    let (held, report) = measure("picky", || unsafe {
        assert!(allocator.alloc(too_large).is_null());
        assert!(allocator.alloc_zeroed(too_large).is_null());
        let held = allocator.alloc(fits);
        assert!(allocator.realloc(held, fits, too_large.size()).is_null());
        held
    });
    assert_eq!((report.heap_peak_delta_bytes, report.heap_allocs), (Some(1 << 20), Some(1)));

    // SAFETY: the failed reallocation left the block as it was.
    unsafe { allocator.dealloc(held, fits) };
    assert_eq!(measure("picky", || ()).1.heap_live_bytes, Some(0), "it kept its owner");
    assert_eq!(calls.map(AtomicU32::into_inner), [2, 1, 1, 1]);
}

#[test]
fn ten_thousand_short_threads_leave_the_process_total_right() {
    isolated(|| {
        let mut left = Vec::with_capacity(10_240);
        let before = Snapshot::capture();
        left.extend((0..10_240).map(|_| thread::spawn(|| block(1024)).join().unwrap()));
        assert_mib((Snapshot::capture() - before.clone()).heap_delta_bytes(), 10);

        // And again when each block is freed by a thread that allocates nothing.
        for block in left.drain(..) {
            thread::spawn(|| drop(block)).join().unwrap();
        }
        assert_mib((Snapshot::capture() - before).heap_delta_bytes(), 0);
    });
}
