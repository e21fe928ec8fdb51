//! A card that is shared: with other processes, or with the system.

use cuda_tests::StandIn;
use cuda_tests::client::Gpu;
use cuda_tests::driver::Counters;
use test_support::MIB;

use crate::{CONTEXT, assert_no_warning, measured};

#[test]
fn this_processes_share_is_told_from_another_tenants() {
    StandIn::new("devices=2,tenant.1=3GiB").with_nvml().run(|| {
        let gpu = Gpu::open(1);
        let device = measured(|| gpu.alloc(64));
        assert_eq!(device.vram_device_process_bytes, Some((CONTEXT + 64) * MIB));
        assert_eq!(device.vram_device_used_bytes, Some((CONTEXT + 64 + 3072) * MIB));
    });
}

#[test]
fn the_share_is_right_on_a_mig_instance_and_on_a_driver_whose_newest_list_has_longer_entries() {
    for settings in ["mig", "nvml_long_entries"] {
        StandIn::new("tenant=3GiB").and(settings).with_nvml().run(|| {
            let device = measured(|| Gpu::open(0).alloc(64));
            assert_eq!(device.vram_device_process_bytes, Some((CONTEXT + 64) * MIB));
        });
    }
}

#[test]
fn a_share_that_is_not_known_is_absent_and_not_worth_a_warning() {
    for stand_in in [
        StandIn::new(""),
        StandIn::new("container").with_nvml(),
        StandIn::new("fail.nvmlInit_v2=9").with_nvml(),
        StandIn::without("nvmlDeviceGetComputeRunningProcesses_v2"),
    ] {
        assert_no_warning(&stand_in.run(|| {
            let device = measured(|| Gpu::open(0).alloc(64));
            assert!(device.vram_device_used_bytes.is_some());
            assert_eq!(device.vram_device_process_bytes, None);
        }));
    }
}

#[test]
fn nvml_is_not_asked_again_while_the_card_is_unchanged() {
    StandIn::new("").with_nvml().run(|| {
        let _held = Gpu::open(0).alloc(64);
        (0..5).for_each(|_| drop(measured(|| ())));
        assert_eq!(Counters::now().calls("nvmlDeviceGetComputeRunningProcesses_v2"), 1);
    });
}

#[test]
fn a_card_that_is_the_systems_memory_says_so_in_a_recording() {
    StandIn::new("devices=2,integrated.1").run(|| {
        let _gpus = [Gpu::open(0), Gpu::open(1)];
        let report = serde_json::to_value(memtrace::measure("work", || ()).1).unwrap();
        let flags = [0, 1].map(|index| report["devices"][index]["integrated"].as_bool());
        assert_eq!(flags, [None, Some(true)]);
    });
}
