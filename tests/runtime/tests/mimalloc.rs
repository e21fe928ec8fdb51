//! The allocator over mimalloc, and its cost in resident memory over either allocator.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};

use memtrace::{Allocator, measure};
use mimalloc::MiMalloc;
use runtime_tests::{MIB, block};
use test_support::isolated;

#[global_allocator]
static ALLOC: Allocator<MiMalloc> = Allocator::new(MiMalloc);

#[test]
fn figures_are_exact_over_mimalloc() {
    let (_held, outer) = measure("outer", || {
        drop(block(100 * MIB));
        let held = [block(30 * MIB), block(24)];
        let ((), inner) = measure("inner", || drop(block(10 * MIB)));
        assert_eq!(inner.heap_peak_delta_bytes, Some(10 << 20));
        held
    });
    assert_eq!(outer.heap_peak_delta_bytes, Some(100 << 20));
    assert_eq!(
        (outer.heap_delta_bytes, outer.heap_live_bytes),
        (Some(30 * MIB + 24), Some(30 << 20))
    );
}

/// What 2,000 written blocks add to the resident set of a new process.
fn resident_bytes(allocator: &impl GlobalAlloc, size: usize) -> Option<f64> {
    let child = isolated(|| {
        let layout = Layout::from_size_align(size, 16).unwrap();
        let ((), report) = measure("blocks", || {
            for _ in 0..2000 {
                // SAFETY: the layout is not empty, and the write stays within the new block.
                unsafe {
                    std::ptr::NonNull::new(allocator.alloc(layout)).unwrap().write_bytes(1, size);
                };
            }
        });
        eprint!("{}", report.rss_delta_bytes.unwrap());
    });
    child.stderr.parse().ok()
}

#[test]
fn owners_add_under_five_percent_to_the_resident_set() {
    let measured = [32 << 10, 64 << 10, 256 << 10].map(|size| {
        let system = [resident_bytes(&System, size), resident_bytes(&Allocator::system(), size)];
        let mimalloc = [resident_bytes(&MiMalloc, size), resident_bytes(&ALLOC, size)];
        (size, [system, mimalloc])
    });
    for (size, pairs) in measured {
        for [plain, wrapped] in pairs.map(|pair| pair.map(Option::unwrap)) {
            assert!(plain > (1900 * size) as f64, "the blocks were written");
            assert!((wrapped / plain - 1.0).abs() < 0.05, "{size}: {wrapped} beside {plain}");
        }
    }
}
