//! The listener when the host has no memory left for its tables.

#![cfg(target_os = "linux")]
#![expect(unsafe_code, reason = "an allocator that fails")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use cuda_tests::StandIn;
use cuda_tests::client::stream::Stream;
use cuda_tests::client::{context, memory};
use memtrace::{VramSource, measure};
use test_support::MIB;

thread_local!(static IS_EXHAUSTED: Cell<bool> = const { Cell::new(false) });

/// The simulated driver is a library of its own, and does not allocate here.
struct Exhaustible;

// SAFETY: it is the system's allocator, but for refusing at times.
unsafe impl GlobalAlloc for Exhaustible {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise is passed on.
        if IS_EXHAUSTED.get() { std::ptr::null_mut() } else { unsafe { System.alloc(layout) } }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: every block came from the system's allocator.
        unsafe { System.dealloc(block, layout) };
    }
}

#[global_allocator]
static ALLOC: Exhaustible = Exhaustible;

#[test]
fn a_table_that_cannot_grow_aborts_nothing_and_leaves_the_pools_figures() {
    let child = StandIn::new("").with_cupti().run(|| {
        let allocate = || memory::alloc_async(MIB, Stream::LEGACY).unwrap();
        let (_, first) = measure("first", || context::open_primary(0).map(|_| allocate()));
        assert_eq!(first.devices[0].vram_source, VramSource::Process);

        let ((), during) = measure("during", || {
            IS_EXHAUSTED.set(true);
            (0..99).for_each(|_| _ = allocate());
            IS_EXHAUSTED.set(false);
        });
        let device = &during.devices[0];
        assert_eq!(
            (device.vram_source, device.vram_current_bytes),
            (VramSource::Pool, Some(100 * MIB))
        );
        assert_eq!((device.vram_delta_bytes, device.vram_peak_exact), (None, false));
        assert_eq!(during.vram_allocs, None);

        let (_, after) = measure("after", allocate);
        assert_eq!(after.devices[0].vram_delta_bytes, Some(MIB as i64));
    });
    assert_eq!(child.lines_with("lost track").len(), 1, "{}", child.stderr);
}
