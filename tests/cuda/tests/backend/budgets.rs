//! VRAM budgets.

use cuda_tests::client::Gpu;
use cuda_tests::simulated;
use memtrace::{Budget, measure, resource_scope, track_resources};
use test_support::{Events, GIB, MIB};
use tracing::Level;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::layer::SubscriberExt;

/// The one budget warning's message.
#[track_caller]
fn warning(events: &Events) -> String {
    let warnings = events.with_target("memtrace::budget");
    let [only] = &warnings[..] else { panic!("expected one warning in {warnings:#?}") };
    assert_eq!(only.level, Level::WARN);
    only.fields["message"].clone()
}

#[track_caller]
fn assert_mentions(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "{text:?} lacks one of {parts:?}");
}

#[track_resources(budget(vram = "1 GiB"))]
fn attention(gpu: &Gpu, spike: u64) {
    gpu.spike(spike);
}

#[test]
fn a_peak_past_the_budget_warns_with_the_scope_the_figure_and_the_limit() {
    simulated("", || {
        let gpu = Gpu::open(0);
        let events = Events::during(|| [1024, 1536].into_iter().for_each(|it| attention(&gpu, it)));
        assert_mentions(&warning(&events), &["attention", "1.50 GiB", "1.00 GiB"]);
    });
}

#[test]
fn a_budget_warns_when_only_warnings_are_logged() {
    simulated("", || {
        let (gpu, events) = (Gpu::open(0), Events::default());
        let subscriber =
            tracing_subscriber::registry().with(LevelFilter::WARN).with(events.clone());
        tracing::subscriber::with_default(subscriber, || attention(&gpu, 1536));
        assert_mentions(&warning(&events), &["attention"]);
        assert_eq!(events.with_target("memtrace").len(), 0);
    });
}

#[test]
fn a_percentage_is_of_each_devices_own_total() {
    simulated("devices=2,total.0=80GiB,total.1=4GiB", || {
        let gpus = [Gpu::open(0), Gpu::open(1)];
        let events = Events::during(|| {
            let _scope = resource_scope!("shard", budget(vram = "50%"));
            gpus[0].spike(30 * 1024);
            gpus[1].spike(3 * 1024);
        });
        assert_mentions(&warning(&events), &["shard", "cuda:1", "75", "50"]);
    });
}

#[test]
fn a_check_passes_at_the_limit_and_fails_one_byte_under_it() {
    simulated("", || {
        let gpu = Gpu::open(0);
        let ((), report) = measure("decode", || gpu.spike(4096));
        report.check(&Budget::new().vram(4 * GIB).vram_pct(25.0)).unwrap();
        report.check(&Budget::new().vram(4 * GIB - 1)).unwrap_err();
        report.check(&Budget::new().vram_pct(24.9)).unwrap_err();
        let error = report.check(&Budget::new().vram(3 * GIB)).unwrap_err();
        assert_mentions(&error.to_string(), &["decode", "4.00 GiB", "3.00 GiB"]);
    });
}

#[test]
fn a_limit_in_bytes_holds_on_every_device_and_not_only_the_fullest() {
    simulated("devices=2,total.0=80GiB,total.1=4GiB", || {
        let gpus = [Gpu::open(0), Gpu::open(1)];
        let ((), report) = measure("shard", || {
            gpus[0].spike(8192);
            gpus[1].spike(2048);
        });
        let error = report.check(&Budget::new().vram(4 * GIB)).unwrap_err();
        assert_mentions(&error.to_string(), &["cuda:0"]);
    });
}

#[test]
fn a_lower_bound_passes_only_a_budget_that_accepts_those() {
    simulated("", || {
        let gpu = Gpu::open(0);
        let (_held, report) = measure("cached", || gpu.alloc_plain(100));
        let error = report.check(&Budget::new().vram(GIB)).unwrap_err();
        assert_mentions(&error.to_string(), &["cached", "lower bound"]);
        report.check(&Budget::new().vram(GIB).accept_lower_bounds()).unwrap();
        report.check(&Budget::new().vram(100 * MIB).accept_lower_bounds()).unwrap_err();
    });
}

#[test]
fn a_check_with_no_device_in_use_is_an_error() {
    simulated("", || {
        let ((), report) = measure("idle", || ());
        report.check(&Budget::new().vram(GIB).accept_lower_bounds()).unwrap_err();
    });
}
