//! Spans as scopes, and the builder's settings for the device.

use cuda_tests::StandIn;
use cuda_tests::client::Gpu;
use cuda_tests::driver::Counters;
use memtrace::layer::{Collector, Spans, Summary};
use memtrace::{VramSource, Waiting, measure};
use test_support::MIB;
use tracing::trace_span;
use tracing_subscriber::prelude::*;

use crate::{assert_heard, assert_no_warning, assert_one_warning, device, listening, waits};

#[test]
fn a_span_has_its_own_vram_and_calls_no_driver() {
    listening("", || {
        let summary = Summary::new();
        tracing_subscriber::registry().with(Spans::new("trace")).with(summary.clone()).init();
        let (gpu, layer, idle) = (Gpu::open(0), trace_span!("layer"), trace_span!("idle"));
        let _held = [70, 30].map(|mib| {
            let _entered = layer.enter();
            gpu.spike(mib);
            gpu.alloc(10)
        });
        assert_eq!(Counters::during(|| idle.in_scope(|| ())), Counters::default());

        let overview = summary.overview();
        let row = overview.scope("layer").unwrap();
        assert_eq!(
            (row.vram_own_delta_bytes, row.vram_own_peak_bytes),
            (Some(10 << 20), Some(70 * MIB))
        );
        let text = overview.to_string();
        assert!(text.contains("own VRAM") && text.contains("+10.0 MiB  70.0 MiB"), "{text}");
    });
}

#[test]
fn a_span_waits_when_the_variable_asks_it_to() {
    let stand_in = StandIn::new("").with_cupti();
    let stand_in = stand_in.env("MEMTRACE_SPANS", "trace").env("MEMTRACE_SPANS_SYNC", "on");
    assert_no_warning(&stand_in.run(|| {
        let collector = Collector::new();
        let _memtrace = memtrace::builder().init_with(collector.clone());
        let gpu = Gpu::open(0);
        let counters = Counters::during(|| trace_span!("layer").in_scope(|| gpu.spike(70)));
        assert_eq!(waits(&counters, 0), 2);
        assert_heard(device(&collector.reports()[0]), 0, 0, 70);
    }));
}

#[test]
fn the_builder_turns_off_the_wait_and_the_listener() {
    assert_no_warning(&StandIn::new("").with_cupti().run(|| {
        let _memtrace =
            memtrace::builder().console("off").sync(Waiting::Never).listener(false).init();
        let gpu = Gpu::open(0);
        let ((), report) = measure("work", || gpu.spike(70));
        assert_eq!(
            (device(&report).vram_source, device(&report).synced),
            (VramSource::Pool, false)
        );
    }));
}

#[test]
fn a_choice_of_listener_that_cannot_be_followed_gets_a_warning() {
    let late = StandIn::new("").with_cupti().run(|| {
        measure("early", || ());
        drop(memtrace::builder().listener(false).init());
    });
    let missing = StandIn::new("").run(|| drop(memtrace::builder().cupti("/no/such/file").init()));
    assert_one_warning(&late, "must come before any scope");
    assert_one_warning(&missing, "/no/such/file");
}
