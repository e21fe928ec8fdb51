//! Snapshots, the device list, `log_gpu_memory` and probes, beside the driver.

use cuda_tests::client::Gpu;
use cuda_tests::driver::{self, Counters};
use cuda_tests::{StandIn, simulated};
use memtrace::{
    DeviceInfo, Probe, ProbeError, Reading, Snapshot, VramSource, devices, log_gpu_memory, measure,
    register_probe,
};
use test_support::{GIB, MIB};

use crate::{CONTEXT, assert_exact, measured, waits};

fn listed() -> Vec<String> {
    DeviceInfo::gpus().iter().map(ToString::to_string).collect()
}

#[test]
fn the_list_has_the_gpus_and_then_the_cpu_and_creates_no_context() {
    simulated("devices=2,total.1=80GiB", || {
        assert_eq!(listed(), ["[0] simulated GPU 0 [16.0 GiB]", "[1] simulated GPU 1 [80.0 GiB]"]);
        assert_eq!(devices().iter().map(DeviceInfo::index).collect::<Vec<_>>(), [0, 1, -1]);
        assert_eq!(Counters::now().get("contexts-created"), 0);
        assert_eq!(Counters::during(|| drop(listed())), Counters::default(), "it is cached");
    });
}

#[test]
fn a_device_found_by_name_is_the_one_that_cudarc_opens() {
    simulated("devices=2", || {
        let info: DeviceInfo = "cuda:1".parse().unwrap();
        assert_eq!(Gpu::open(info.ordinal().unwrap()).context().name().unwrap(), info.name());
        let error = "cuda:2".parse::<DeviceInfo>().unwrap_err().to_string();
        assert!(error.contains("cuda:0") && error.contains("cuda:1"), "{error}");
    });
}

#[test]
fn with_no_usable_driver_the_list_is_the_cpu() {
    for stand_in in [
        StandIn::absent(),
        StandIn::new("stub"),
        StandIn::new("devices=0"),
        StandIn::new("fail.cuInit=803"),
        StandIn::without("cuInit"),
        StandIn::without("cuDeviceGet"),
    ] {
        stand_in.run(|| assert_eq!(devices(), [DeviceInfo::cpu()]));
    }
}

#[test]
fn a_missing_optional_symbol_costs_the_list_only_its_own_figure() {
    StandIn::without("cuDeviceGetName").run(|| assert_eq!(listed(), ["[0] cuda:0 [16.0 GiB]"]));
    StandIn::without("cuDeviceTotalMem_v2").run(|| assert_eq!(listed(), ["[0] simulated GPU 0"]));
}

#[test]
fn a_snapshot_keeps_allocated_and_reserved_apart_on_every_device_in_use() {
    simulated("devices=3,tenant.0=1GiB", || {
        let (pooled, plain) = (Gpu::open(0), Gpu::open(2));
        let _held = (pooled.alloc(40), plain.alloc_plain(100));
        let figures = Snapshot::capture().devices.into_iter().map(|it| {
            let bytes = [it.allocated_bytes, it.reserved_bytes, it.used_bytes, it.total_bytes];
            (it.device, bytes.map(|bytes| bytes.map(|bytes| bytes / MIB)))
        });
        assert_eq!(
            figures.collect::<Vec<_>>(),
            [
                ("cuda:0".into(), [Some(40), Some(64), Some(1024 + CONTEXT + 64), Some(16384)]),
                ("cuda:2".into(), [None, None, Some(CONTEXT + 100), Some(16384)]),
            ]
        );
    });
}

#[test]
fn snapshots_subtract_even_when_only_one_has_a_device() {
    simulated("", || {
        let without = Snapshot::capture();
        assert!(without.devices.is_empty() && !driver::is_loaded());
        let gpu = Gpu::open(0);
        let _weights = gpu.alloc(1024);
        let earlier = Snapshot::capture();
        let _cache = gpu.alloc(256);
        let later = Snapshot::capture();

        let both = &later - &earlier;
        assert_eq!(both.vram_delta_bytes("cuda:0"), Some(256 * MIB as i64));
        assert!(both.to_string().contains("VRAM (+0.25): 1.00 GiB -> 1.25 GiB"), "{both}");
        let one = later - without;
        assert_eq!(one.vram_delta_bytes("cuda:0"), None);
        assert!(one.to_string().contains("-> 1.25 GiB"), "{one}");
    });
}

#[test]
fn a_snapshot_neither_waits_nor_erases_a_peak() {
    simulated("", || {
        let gpu = Gpu::open(0);
        let device = measured(|| {
            gpu.spike(100);
            let counters = Counters::during(|| drop(Snapshot::capture()));
            assert_eq!(waits(&counters, 0), 0);
        });
        assert_exact(&device, 0, 0, 100);
    });
}

#[test]
fn log_gpu_memory_prints_the_whole_card_on_rank_0_alone() {
    let scenario = || {
        let _held = Gpu::open(0).alloc(1024);
        log_gpu_memory("after load");
    };
    let first = simulated("tenant=724MiB", scenario);
    let second = StandIn::new("").env("RANK", "1").run(scenario);
    assert_eq!(first.lines_with("after load"), ["after load: 2.00 GiB / 16.00 GiB"]);
    assert_eq!(second.lines_with("after load"), [""; 0]);
}

#[test]
fn an_explicit_look_at_the_card_is_answered_however_slow_the_driver() {
    let child = simulated("delay_ms.cuMemGetInfo_v2=20,tenant=724MiB", || {
        let _held = Gpu::open(0).alloc(1024);
        measured(|| ());
        log_gpu_memory("slow");
        assert_eq!(Snapshot::capture().devices[0].used_bytes, Some(2 * GIB));
    });
    assert_eq!(child.lines_with("slow:"), ["slow: 2.00 GiB / 16.00 GiB"]);
}

#[test]
fn a_probe_named_for_a_device_takes_the_drivers_place_there() {
    struct Framework;

    impl Probe for Framework {
        fn name(&self) -> &'static str {
            "cuda:0"
        }

        fn read(&self) -> Result<Reading, ProbeError> {
            Ok(Reading::new(7 * MIB))
        }
    }

    simulated("devices=2", || {
        let _held = [Gpu::open(0).alloc(100), Gpu::open(1).alloc(200)];
        register_probe(Framework);
        let mut devices = measure("work", || ()).1.devices;
        devices.sort_by(|a, b| a.device.cmp(&b.device));
        let figures = devices.iter().map(|it| (it.vram_source, it.vram_peak_bytes / MIB));
        assert_eq!(figures.collect::<Vec<_>>(), [(VramSource::Probe, 7), (VramSource::Pool, 200)]);
        // The whole card is still the driver's to tell: a context, and a pool of whole chunks.
        assert_eq!(devices[0].vram_device_used_bytes, Some((300 + 128) * MIB));
        assert_eq!(devices[0].vram_total_bytes, Some(16 << 30));
    });
}
