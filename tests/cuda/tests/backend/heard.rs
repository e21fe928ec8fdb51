//! The process's figures, from every kind of allocation that the listener hears.

use std::thread;

use cuda_tests::client::graph::{self, Mode};
use cuda_tests::client::stream::{self, Stream};
use cuda_tests::client::virtual_memory::{self, Location};
use cuda_tests::client::{Gpu, context, holds_after_fork, memory};
use cuda_tests::driver::{self, Counters};
use memtrace::{Probe, ProbeError, Reading, Snapshot, VramSource, measure};
use memtrace_cuda::pool_bytes;
use test_support::{GIB, MIB};

use crate::{assert_heard, listening, measured};

#[test]
fn plain_pitched_and_any_pools_memory_add_up_and_pinned_memory_does_not() {
    listening("", || {
        context::open_primary(0).unwrap();
        let device = measured(|| {
            memory::alloc_async(100 * MIB, Stream::LEGACY).unwrap();
            memory::alloc_from(memory::create_pool(0).unwrap(), 512 * MIB, Stream::PER_THREAD)
                .unwrap();
            // Each row is padded to 1 KiB.
            memory::alloc_pitched(1000, 1024).unwrap();
            memory::alloc_pinned(64 * MIB).unwrap();
            memory::free(memory::alloc(2 * GIB).unwrap()).unwrap();
            memory::free(0).unwrap();
        });
        assert_heard(&device, 613, 613, 613 + 2048);
        assert_eq!(device.vram_reserved_bytes, Some((613 + 28) * MIB), "the pool caches 28 MiB");
        assert_eq!(pool_bytes(0), 612 * MIB);
        assert_eq!(Snapshot::capture().devices[0].allocated_bytes, Some(613 * MIB));
    });
}

#[test]
fn peaks_are_right_under_nesting_with_no_sampler_and_no_reset_of_the_pool() {
    listening("", || {
        let gpu = Gpu::open(0);
        let counters = Counters::during(|| {
            let outer = measured(|| {
                drop(gpu.alloc_plain(500));
                let held = gpu.alloc(10);
                assert_heard(&measured(|| gpu.spike(50)), 0, 10, 60);
                thread::scope(|threads| drop(threads.spawn(|| measured(|| ()))));
                held
            });
            assert_heard(&outer, 10, 10, 500);
        });
        assert_eq!(counters.calls("cuMemPoolSetAttribute"), 0);
        assert_eq!(counters.get("elsewhere.cuMemGetInfo_v2"), 1, "only the other scope's exit");
    });
}

#[test]
fn managed_memory_is_shown_apart() {
    listening("", || {
        context::open_primary(0).unwrap();
        let mut address = 0;
        let device = measured(|| address = memory::alloc_managed(GIB).unwrap());
        assert_heard(&device, 0, 0, 0);
        assert_eq!(device.vram_managed_bytes, Some(GIB));
        assert_eq!(measured(|| memory::free(address).unwrap()).vram_managed_bytes, None);
    });
}

#[test]
fn virtual_memory_lasts_until_its_handles_and_its_mappings_are_gone() {
    listening("", || {
        context::open_primary(0).unwrap();
        let start = virtual_memory::reserve(96 * MIB).unwrap();
        let create = |location| virtual_memory::create(32 * MIB, location).unwrap();
        let mapped = measured(|| {
            for (index, location) in
                (0..).zip([Location::Device(0), Location::Host, Location::Device(0)])
            {
                // Each is given the handle that the last has released.
                let handle = create(location);
                virtual_memory::map(start + index * 32 * MIB, 32 * MIB, handle).unwrap();
                virtual_memory::release(handle).unwrap();
            }
        });
        assert_heard(&mapped, 64, 64, 64);

        let retained = virtual_memory::retain(start + MIB).unwrap();
        assert_heard(&measured(|| virtual_memory::unmap(start, 96 * MIB).unwrap()), -32, 32, 64);
        assert_heard(&measured(|| virtual_memory::release(retained).unwrap()), -32, 0, 32);
    });
}

#[test]
fn a_free_that_fails_leaves_the_block_as_it_was() {
    listening("", || {
        context::open_primary(0).unwrap();
        let block = memory::alloc(10 * MIB).unwrap();
        let handle = virtual_memory::create(2 * MIB, Location::Device(0)).unwrap();
        let free = || (memory::free(block), virtual_memory::release(handle));
        driver::set("fail.cuMemFree_v2=999,fail.cuMemRelease=999");
        let (results, report) = measure("work", free);
        assert_eq!(results, (Err(999), Err(999)));
        assert_heard(&report.devices[0], 0, 12, 12);
        assert_eq!(report.vram_own_delta_bytes, Some(0));
        driver::set("fail.cuMemFree_v2=0,fail.cuMemRelease=0");
        assert_heard(&measured(free), -12, 0, 12);
    });
}

#[test]
fn a_contexts_end_strikes_off_its_own_blocks_and_leaves_the_pools() {
    listening("", || {
        context::open_primary(0).unwrap();
        memory::alloc(MIB).unwrap();
        let second = context::create(0).unwrap();
        memory::alloc(100 * MIB).unwrap();
        memory::alloc_managed(7 * MIB).unwrap();
        memory::alloc_async(20 * MIB, Stream::LEGACY).unwrap();
        let device = measured(|| context::destroy(second).unwrap());
        assert_heard(&device, -100, 21, 121);
        assert_eq!(device.vram_managed_bytes, None);
        assert_heard(&measured(|| context::release_primary(0).unwrap()), -1, 20, 21);
    });
}

#[test]
fn a_context_that_came_and_went_inside_the_scope_has_an_exact_peak() {
    listening("", || {
        let device = measured(|| Gpu::open(0).spike(300));
        assert_heard(&device, 0, 0, 300);
        assert_eq!(device.vram_total_bytes, Some(16 * GIB));
        assert_eq!(measure("later", || ()).1.devices, []);
    });
}

#[test]
fn each_device_has_its_own_blocks_whichever_context_is_current() {
    listening("devices=2", || {
        context::open_primary(1).unwrap();
        let pool = memory::create_pool(1).unwrap();
        memory::alloc(MIB).unwrap();
        context::open_primary(0).unwrap();
        let ((), report) = measure("work", || {
            memory::alloc(4 * MIB).unwrap();
            memory::alloc_from(pool, 8 * MIB, Stream::LEGACY).unwrap();
            virtual_memory::create(16 * MIB, Location::Device(1)).unwrap();
        });
        assert_heard(&report.devices[0], 4, 4, 4);
        assert_heard(&report.devices[1], 24, 25, 25);
    });
}

#[test]
fn another_threads_own_context_is_heard() {
    listening("", || {
        context::init().unwrap();
        let worker = || context::create(0).and_then(|_| memory::alloc(40 * MIB)).unwrap();
        let device = measured(|| thread::spawn(worker).join().unwrap());
        assert_heard(&device, 40, 40, 40);
        assert!(!device.synced);
    });
}

#[test]
fn graphs_memory_counts_from_the_launch_to_the_trim() {
    listening("", || {
        context::open_primary(0).unwrap();
        let stream = stream::create_non_blocking().unwrap();
        memory::alloc_async(100 * MIB, stream).unwrap();
        let spike =
            |mib| memory::free_async(memory::alloc_async(mib * MIB, stream).unwrap(), stream);
        let capture = || graph::capture(stream, Mode::Global, || spike(512).unwrap()).unwrap();
        let (graph, captured) = measure("capture", capture);
        assert_heard(&captured.devices[0], 0, 100, 100);
        assert_heard(&measured(|| graph::launch(graph, stream).unwrap()), 512, 612, 612);

        // Whether the spike stood on top of the graph's memory is not known.
        let trimmed = measured(|| graph::trim(0).and_then(|()| spike(50)).unwrap());
        assert_eq!(trimmed.vram_delta_bytes, Some(-512 * MIB as i64));
        assert_eq!((trimmed.vram_peak_bytes, trimmed.vram_peak_exact), (612 * MIB, false));
        let launched = measured(|| graph::launch(graph, stream).and_then(|()| spike(50)).unwrap());
        assert_eq!((launched.vram_peak_bytes, launched.vram_peak_exact), (612 * MIB, false));
    });
}

#[test]
fn a_refusal_of_device_memory_is_noted_with_its_device_and_size() {
    listening("devices=2", || {
        let summary = memtrace::layer::Summary::new();
        let refused_on = |device| {
            let failures = summary.overview().out_of_memory;
            failures
                .iter()
                .find(|it| it.device.as_deref() == Some(device))
                .map(|it| it.requested_bytes)
        };
        memtrace::measure("start", || context::open_primary(1).unwrap());
        assert_eq!(memory::alloc(20 * GIB), Err(2));
        assert_eq!(refused_on("cuda:1"), Some(20 * GIB));
        assert_eq!(memory::alloc_async(21 * GIB, Stream::LEGACY), Err(2));
        assert_eq!(refused_on("cuda:1"), Some(21 * GIB));
        assert_eq!(virtual_memory::create(22 * GIB, Location::Device(0)), Err(2));
        assert_eq!(refused_on("cuda:0"), Some(22 * GIB));
        assert_heard(&measured(|| ()), 0, 0, 0);
    });
}

#[test]
fn a_registered_probe_still_wins() {
    struct Framework;
    impl Probe for Framework {
        fn name(&self) -> &'static str {
            "cuda:0"
        }

        fn read(&self) -> Result<Reading, ProbeError> {
            Ok(Reading::new(7))
        }
    }

    listening("", || {
        let gpu = Gpu::open(0);
        memtrace::register_probe(Framework);
        let device = measured(|| gpu.alloc_plain(64));
        assert_eq!((device.vram_source, device.vram_peak_bytes), (VramSource::Probe, 7));
        assert_eq!(device.vram_total_bytes, Some(16 * GIB));
    });
}

#[test]
fn a_child_forked_before_the_driver_starts_is_heard_and_one_forked_after_has_no_figures() {
    listening("", || {
        assert!(holds_after_fork(|| {
            let device = measured(|| drop(Gpu::open(0).alloc_plain(5)));
            (device.vram_source, device.vram_peak_bytes) == (VramSource::Process, 5 * MIB)
        }));
        let _held = Gpu::open(0).alloc(10);
        measured(|| ());
        assert!(holds_after_fork(|| measure("child", || ()).1.devices.is_empty()));
    });
}
