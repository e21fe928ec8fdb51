//! The probe, through libtorch's own interface to a stand-in for its CUDA allocator.

use libtorch_stand_in::Block;
use memtrace::{DeviceReport, Report, VramSource, measure, register_probe};
use memtrace_tch::TchProbe;
use test_support::{MIB, isolated_with};

/// A real device would have libtorch start its own allocator.
fn without_a_gpu(scenario: impl FnOnce()) {
    isolated_with(&[("CUDA_VISIBLE_DEVICES", "")], scenario);
}

fn on_the_stand_in(scenario: impl FnOnce()) {
    without_a_gpu(|| {
        libtorch_stand_in::install();
        register_probe(TchProbe::cuda(0).unwrap());
        scenario();
    });
}

fn device<'a>(report: &'a Report, name: &str) -> &'a DeviceReport {
    report.devices.iter().find(|device| device.device == name).unwrap()
}

#[test]
fn a_scope_has_libtorchs_allocated_reserved_and_exact_peak() {
    on_the_stand_in(|| {
        let (_kept, report) = measure("step", || {
            let _scratch = Block::new(0, 30 * MIB);
            Block::new(0, 3 * MIB)
        });
        let card = device(&report, "cuda:0");
        assert_eq!(card.vram_source, VramSource::Probe);
        assert_eq!(card.vram_delta_bytes, Some(3 * MIB as i64));
        assert_eq!(card.vram_reserved_bytes, Some(40 * MIB));
        assert_eq!((card.vram_peak_bytes, card.vram_peak_exact), (33 * MIB, true));
    });
}

#[test]
fn an_inner_scope_has_its_own_peak_and_erases_no_other() {
    on_the_stand_in(|| {
        drop(Block::new(0, 90 * MIB));
        let (inner, outer) = measure("outer", || {
            drop(Block::new(0, 50 * MIB));
            measure("inner", || drop(Block::new(0, 7 * MIB))).1
        });
        let peaks = [&inner, &outer].map(|report| device(report, "cuda:0").vram_peak_bytes);
        assert_eq!(peaks, [7 * MIB, 50 * MIB]);
    });
}

#[test]
fn each_device_has_its_own_books() {
    on_the_stand_in(|| {
        register_probe(TchProbe::cuda(1).unwrap());
        let (_kept, report) = measure("step", || [Block::new(0, MIB), Block::new(1, 5 * MIB)]);
        let in_use = ["cuda:0", "cuda:1"].map(|name| device(&report, name).vram_current_bytes);
        assert_eq!(in_use, [Some(MIB), Some(5 * MIB)]);
    });
}

#[test]
fn a_device_that_libtorch_lacks_is_an_error_with_the_cause() {
    on_the_stand_in(|| {
        let error = |ordinal| TchProbe::cuda(ordinal).unwrap_err().to_string();
        assert!(error(2).ends_with("for cuda:2: Invalid device argument 2"), "{}", error(2));
        assert!(error(256).contains("there is no cuda:256"), "{}", error(256));
    });
}

#[test]
fn a_libtorch_without_cuda_is_an_error_and_works_on() {
    without_a_gpu(|| {
        let error = TchProbe::cuda(0).unwrap_err().to_string();
        // Which it is depends on the build of libtorch.
        let causes = ["built or linked without CUDA", "could not start CUDA"];
        assert!(causes.iter().any(|cause| error.ends_with(cause)), "{error}");
        assert_eq!(tch::Tensor::from(7_i64).int64_value(&[]), 7);
    });
}
