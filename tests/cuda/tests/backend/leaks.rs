//! Leak verdicts for device memory.

use cuda_tests::client::Gpu;
use cuda_tests::{driver, simulated};
use memtrace::layer::Summary;
use memtrace::resource_scope;
use memtrace::summary::{Leak, Resource};
use test_support::MIB;
use tracing_subscriber::layer::SubscriberExt;

/// The verdicts on 60 calls of a training step that does `work`.
fn verdicts(mut work: impl FnMut(u64)) -> Vec<Leak> {
    let summary = Summary::new();
    tracing::subscriber::with_default(tracing_subscriber::registry().with(summary.clone()), || {
        (0..60).for_each(|step| resource_scope!("train_step", { work(step) }));
    });
    summary.overview().leaks
}

fn forward(gpu: &Gpu) -> cudarc::driver::CudaSlice<u8> {
    resource_scope!("forward", {
        gpu.spike(200);
        gpu.alloc(64)
    })
}

#[test]
fn keeping_each_steps_tensor_is_one_leak_with_its_rate_and_the_calls_left() {
    let child = simulated("devices=2,total=16GiB", || {
        let (_idle, gpu, mut kept) = (Gpu::open(0), Gpu::open(1), Vec::new());
        let leaks = verdicts(|_| kept.push(forward(&gpu)));
        let [leak] = &leaks[..] else { panic!("expected one leak in {leaks:#?}") };
        assert_eq!((&*leak.path, leak.resource), ("train_step", Resource::Vram));
        assert_eq!((leak.device.as_deref(), leak.bytes_per_call), (Some("cuda:1"), 64 * MIB));
        // 256 tensors fill the card and 60 are held; the context and the spike take up to 8 more.
        assert!((188..=197).contains(&leak.calls_left.unwrap()), "{leak:#?}");
    });
    assert_eq!(child.lines_with("LEAK").len(), 1, "{}", child.stderr);
}

#[test]
fn a_forward_pass_that_returns_its_activations_is_no_leak() {
    let child = simulated("", || {
        let gpu = Gpu::open(0);
        assert_eq!(verdicts(|_| drop(forward(&gpu))), []);
    });
    assert_eq!(child.lines_with("LEAK"), [""; 0]);
}

#[test]
fn a_cache_that_fills_and_then_stays_is_no_leak() {
    simulated("", || {
        let (gpu, mut cache) = (Gpu::open(0), Vec::new());
        assert_eq!(verdicts(|step| cache.extend(Some(forward(&gpu)).filter(|_| step < 20))), []);
    });
}

#[test]
fn a_scope_that_ran_only_while_a_cache_filled_is_no_leak() {
    simulated("", || {
        let (gpu, mut cache) = (Gpu::open(0), Vec::new());
        assert_eq!(verdicts(|step| cache.extend((step < 20).then(|| forward(&gpu)))), []);
    });
}

#[test]
fn another_tenants_growth_is_no_leak_of_ours() {
    simulated("", || {
        let gpu = Gpu::open(0);
        let leaks = verdicts(|step| {
            driver::set(&format!("tenant={}MiB", step * 100));
            forward(&gpu);
        });
        assert_eq!(leaks, []);
    });
}

#[test]
fn growth_past_the_pool_is_said_to_be_the_whole_cards() {
    simulated("", || {
        let (gpu, mut kept) = (Gpu::open(0), Vec::new());
        let leaks = verdicts(|_| kept.push(gpu.alloc_plain(64)));
        let [leak] = &leaks[..] else { panic!("expected one leak in {leaks:#?}") };
        assert_eq!((leak.resource, leak.bytes_per_call), (Resource::WholeCard, 64 * MIB));
    });
}
