//! Where the pool is the source, memory beside it makes its peak a lower bound.

use cuda_tests::client::graph::{self, Mode};
use cuda_tests::client::stream::{self, Stream};
use cuda_tests::client::{Gpu, memory};
use cuda_tests::{StandIn, driver, simulated};
use test_support::MIB;

use crate::{assert_exact, assert_lower_bound, measured};

#[test]
fn plain_memory_from_before_the_first_scope_is_noticed_with_nvml_and_without() {
    for stand_in in [StandIn::new(""), StandIn::new("").with_nvml()] {
        stand_in.run(|| {
            let gpu = Gpu::open(0);
            let _beside = gpu.alloc_plain(2048);
            assert_lower_bound(&measured(|| gpu.alloc(100)), 100, 100, 100);
        });
    }
}

#[test]
fn a_smaller_block_is_noticed_as_it_arrives_and_not_forgotten_when_it_goes() {
    simulated("", || {
        let gpu = Gpu::open(0);
        assert_exact(&measured(|| gpu.spike(100)), 0, 0, 100);
        assert_lower_bound(&measured(|| (gpu.alloc(100), gpu.alloc_plain(64))), 100, 100, 100);
        assert_lower_bound(&measured(|| gpu.spike(100)), 0, 0, 100);
    });
}

#[test]
fn a_second_pool_is_noticed() {
    simulated("", || {
        let _held = Gpu::open(0).alloc(100);
        let second = memory::create_pool(0).unwrap();
        let device = measured(|| memory::alloc_from(second, 512 * MIB, Stream::LEGACY).unwrap());
        assert_lower_bound(&device, 0, 100, 100);
    });
}

#[test]
fn a_graphs_memory_is_noticed_however_small() {
    simulated("", || {
        let _held = Gpu::open(0).alloc(100);
        let stream = stream::create_non_blocking().unwrap();
        let allocate = || assert!(memory::alloc_async(MIB, stream).is_ok());
        graph::launch(graph::capture(stream, Mode::Global, allocate).unwrap(), stream).unwrap();
        assert_lower_bound(&measured(|| ()), 0, 100, 100);
    });
}

#[test]
fn a_listener_that_started_late_notices_a_block_that_the_card_never_showed() {
    StandIn::new("").with_cupti().run(|| {
        let gpu = Gpu::open(0);
        assert_exact(&measured(|| gpu.spike(100)), 0, 0, 100);
        assert_lower_bound(&measured(|| drop(gpu.alloc_plain(2048))), 0, 0, 0);
    });
}

#[test]
fn a_real_sized_context_and_a_tenant_that_nvml_tells_apart_leave_the_peak_exact() {
    StandIn::new("context=528MiB,tenant=3GiB").with_nvml().run(|| {
        let gpu = Gpu::open(0);
        assert_exact(&measured(|| gpu.spike(100)), 0, 0, 100);
        assert_exact(&measured(|| driver::set("tenant=5GiB")), 0, 0, 0);
    });
}

#[test]
fn the_line_and_the_summary_mark_the_peak() {
    let child = simulated("", || {
        let _memtrace = memtrace::init();
        let gpu = Gpu::open(0);
        let _held = memtrace::resource_scope!("step", { (gpu.alloc(100), gpu.alloc_plain(2048)) });
    });
    let rows = child.lines_with("step");
    assert!(rows.iter().filter(|row| row.contains("≥0.61%")).count() >= 2, "{}", child.stderr);
}
