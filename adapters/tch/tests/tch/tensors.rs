//! Tensors with owners: libtorch's own on the CPU, and the stand-in's on CUDA through the same hook.

use libtorch_stand_in::Block;
use memtrace::layer::Summary;
use memtrace::summary::{Overview, Peak};
use memtrace::{measure, register_probe, resource_scope};
use memtrace_tch::{TchProbe, track_tensors};
use tch::kind::FLOAT_CPU;
use tch::{Kind, Tensor};
use test_support::{GIB, MIB, isolated_with};
use tracing_subscriber::prelude::*;

fn tracked(scenario: impl FnOnce(&Summary)) {
    isolated_with(&[("CUDA_VISIBLE_DEVICES", ""), ("OMP_NUM_THREADS", "1")], || {
        let summary = Summary::new();
        tracing_subscriber::registry().with(summary.clone()).init();
        track_tensors().unwrap();
        scenario(&summary);
    });
}

fn peak<'a>(overview: &'a Overview, space: &str) -> &'a Peak {
    overview.peaks.iter().find(|peak| peak.device.as_deref() == Some(space)).unwrap()
}

#[test]
fn a_training_step_equals_libtorchs_own_counters_to_the_byte() {
    tracked(|summary| {
        let mut kept = None;
        let mut step = || {
            let weights = resource_scope!("init", {
                Tensor::randn([301, 77], FLOAT_CPU).set_requires_grad(true)
            });
            let inputs = Tensor::randn([999, 301], FLOAT_CPU);
            let loss =
                resource_scope!("forward", { inputs.matmul(&weights).tanh().sum(Kind::Float) });
            resource_scope!("backward", { loss.backward() });
            kept = Some(weights);
        };
        let ([now, most], report) =
            measure("step", || libtorch_stand_in::count_on_the_cpu(&mut step));
        let space = &report.devices[0];
        assert_eq!(
            (space.vram_current_bytes, space.vram_peak_bytes),
            (Some(now as u64), most as u64)
        );
        assert_eq!(now, 2 * 301 * 77 * 4, "the weights and their gradient");

        let overview = summary.overview();
        let owners = &peak(&overview, "cpu:libtorch").owners;
        assert_eq!(owners.iter().map(|owner| owner.bytes).sum::<u64>(), most as u64);
        assert_eq!(owners.iter().find(|it| it.path == "step/init").unwrap().bytes, 301 * 77 * 4);
        assert!(!overview.to_string().contains("VRAM"), "{overview}");
    });
}

#[test]
fn a_tensor_is_heard_on_any_thread_and_that_of_a_backward_pass_belongs_to_its_thread() {
    tracked(|summary| {
        let ones = || Tensor::ones([1 << 20], FLOAT_CPU);
        let early = resource_scope!("make", { ones() });
        std::thread::spawn(|| drop(early)).join().unwrap();
        let autograd = std::thread::Builder::new().name("pt_autograd_0".into());
        let _late = resource_scope!("backward", {
            autograd.spawn(move || [ones(), ones()]).unwrap().join()
        });

        let overview = summary.overview();
        let [owner] = &peak(&overview, "cpu:libtorch").owners[..] else { panic!("{overview}") };
        assert_eq!(
            (owner.thread.as_deref(), owner.during.as_deref()),
            (Some("pt_autograd_*"), Some("backward"))
        );
        assert_eq!(owner.bytes, 8 * MIB);
    });
}

#[test]
fn a_cards_tensors_have_owners_and_a_refusal_shows_the_cache_beside_them() {
    tracked(|summary| {
        libtorch_stand_in::install();
        register_probe(TchProbe::cuda(0).unwrap());
        let _weights = resource_scope!("load", { Block::new(0, 3 * MIB) });
        resource_scope!("step", {
            drop(Block::new(0, 90 * MIB));
            libtorch_stand_in::refuse(2 * GIB);
        });

        let overview = summary.overview();
        let (tensors, books) = (peak(&overview, "cuda:0/libtorch"), peak(&overview, "cuda:0"));
        assert_eq!((tensors.bytes, tensors.reserved_bytes), (93 * MIB, Some(100 * MIB)));
        assert_eq!((tensors.bytes, tensors.reserved_bytes), (books.bytes, books.reserved_bytes));
        assert_eq!(tensors.owners[1].path, "load");
        let [refusal] = &overview.out_of_memory[..] else { panic!("{overview}") };
        assert_eq!(
            (refusal.in_use_bytes, refusal.beside.pool_cache_bytes),
            (3 * MIB, Some(97 * MIB))
        );
    });
}
