//! What these tests share.

use std::collections::BTreeMap;

use cuda_tests::StandIn;
use memtrace::layer::{Collector, Summary};
use memtrace::summary::Owner;
use memtrace::{DeviceReport, VramSource, measure};
use tracing_subscriber::layer::SubscriberExt;

pub const OUT_OF_MEMORY: i32 = 2;

/// Runs a scenario with the listener on from the start and with every scope summarised and
/// collected. It must give no warning but that of a leak.
pub fn observed(settings: &str, scenario: impl FnOnce(&Summary, &Collector)) {
    let child = StandIn::new(settings).with_cupti().with_nvml().run(|| {
        measure("start", || ());
        let (summary, collector) = (Summary::new(), Collector::new());
        let layers = tracing_subscriber::registry().with(summary.clone()).with(collector.clone());
        tracing::subscriber::set_global_default(layers).unwrap();
        scenario(&summary, &collector);
    });
    let warnings = child.lines_with("memtrace: ");
    assert!(warnings.iter().all(|line| line.contains("memory keeps rising")), "{warnings:#?}");
}

/// What a scope says that the listener has in use on the one device.
#[track_caller]
pub fn level() -> u64 {
    let ((), report) = measure("look", || ());
    heard(&report.devices).vram_current_bytes.unwrap()
}

#[track_caller]
pub fn heard(devices: &[DeviceReport]) -> &DeviceReport {
    let [device] = devices else { panic!("expected one device in {devices:#?}") };
    assert!(device.vram_source == VramSource::Process && device.vram_peak_exact, "{device:#?}");
    device
}

/// Also checks that they are exact, and that the largest comes first.
#[track_caller]
pub fn by_path(owners: &[Owner]) -> BTreeMap<String, u64> {
    assert!(owners.is_sorted_by(|a, b| a.bytes >= b.bytes), "{owners:#?}");
    assert!(owners.iter().all(|owner| !owner.estimated), "{owners:#?}");
    owners.iter().map(|owner| (owner.path.clone(), owner.bytes)).collect()
}
