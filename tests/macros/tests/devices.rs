//! The options that concern a device, on the simulated CUDA driver.

#![cfg(target_os = "linux")]

use cuda_tests::client::Gpu;
use cuda_tests::simulated;
use memtrace::{resource_scope, track_resources};
use test_support::{Events, collect};

#[test]
fn sync_is_on_by_default_except_in_a_future() {
    #[track_resources]
    fn function() {}
    #[track_resources(sync = false)]
    fn function_off() {}
    #[track_resources]
    async fn future() {}
    #[track_resources(sync = true)]
    async fn future_on() {}
    #[track_resources]
    fn returned() -> impl Future<Output = ()> {
        async {}
    }

    simulated("", || {
        let _gpu = Gpu::open(0);
        let reports = collect(|| {
            function();
            function_off();
            resource_scope!("block", {});
            drop(resource_scope!("guard"));
            tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
                future().await;
                future_on().await;
                returned().await;
                resource_scope!("async block", async {}).await;
            });
        });
        let synced = reports.iter().filter(|report| report.devices[0].synced);
        let synced: Vec<_> = synced.map(|report| &report.scope).collect();
        assert_eq!(synced, ["function", "block", "guard", "future_on"]);
        assert_eq!(reports.len(), 8);
    });
}

#[test]
fn device_picks_one_of_those_in_use_and_fast_reads_none() {
    #[track_resources(device = ordinal)]
    fn on(ordinal: usize) {}

    simulated("devices=2", || {
        let _gpus = [Gpu::open(0), Gpu::open(1)];
        let reports = collect(|| {
            resource_scope!("all", {});
            on(0);
            on(1);
            resource_scope!("none", fast, {});
        });
        let devices: Vec<Vec<_>> =
            reports.iter().map(|it| it.devices.iter().map(|it| &*it.device).collect()).collect();
        assert_eq!(devices, [&["cuda:0", "cuda:1"][..], &["cuda:0"], &["cuda:1"], &[]]);
    });
}

#[test]
fn a_vram_budget_is_a_size_or_a_share_of_the_card() {
    simulated("total=1GiB", || {
        let gpu = Gpu::open(0);
        let events = Events::during(|| {
            for mib in [255, 257] {
                resource_scope!(format!("size {mib}"), budget(vram = "256 MiB"), {
                    gpu.spike(mib);
                });
                resource_scope!(format!("share {mib}"), budget(vram = "25%"), { gpu.spike(mib) });
            }
        });
        let warnings = events.with_target("memtrace::budget");
        assert_eq!(warnings.len(), 2, "{warnings:?}");
        for (warning, scope) in warnings.iter().zip(["size 257", "share 257"]) {
            let message = &warning.fields["message"];
            assert!(message.contains(scope) && message.contains("VRAM"), "{message}");
        }
    });
}
