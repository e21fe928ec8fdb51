//! Leak verdicts for device memory.

use cuda_tests::client::Gpu;
use cuda_tests::{StandIn, driver, simulated};
use memtrace::layer::Summary;
use memtrace::resource_scope;
use memtrace::summary::{Leak, Overview, Resource};
use test_support::MIB;
use tracing_subscriber::layer::SubscriberExt;

/// The overview of `steps` calls of a training step that does `work`.
fn overview(steps: u64, mut work: impl FnMut(u64)) -> Overview {
    let summary = Summary::new();
    tracing::subscriber::with_default(tracing_subscriber::registry().with(summary.clone()), || {
        (0..steps).for_each(|step| resource_scope!("train_step", { work(step) }));
    });
    summary.overview()
}

fn verdicts(work: impl FnMut(u64)) -> Vec<Leak> {
    overview(60, work).leaks
}

/// Runs a scenario with the listener on from the start.
fn heard(scenario: impl FnOnce()) {
    StandIn::new("").with_cupti().run(|| {
        memtrace::measure("start", || ());
        scenario();
    });
}

#[track_caller]
fn the_one_leak(overview: &Overview) -> &Leak {
    let [leak] = &overview.leaks[..] else { panic!("expected one leak in\n{overview}") };
    leak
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
    assert!(child.lines_with("RISING").len() <= 1, "{}", child.stderr);
}

#[test]
fn a_forward_pass_that_returns_its_activations_is_no_leak() {
    let child = simulated("", || {
        let gpu = Gpu::open(0);
        assert_eq!(verdicts(|_| drop(forward(&gpu))), []);
    });
    assert_eq!(child.lines_with("RISING"), [""; 0]);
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

#[test]
fn with_the_listener_a_fast_inner_scope_is_named_and_its_sibling_is_not() {
    heard(|| {
        let (gpu, mut kept) = (Gpu::open(0), Vec::new());
        let overview = overview(30, |_| {
            let _dropped = resource_scope!("embed", fast, { gpu.alloc(64) });
            kept.push(resource_scope!("attention", fast, { gpu.alloc(64) }));
        });
        let leak = the_one_leak(&overview);
        assert_eq!((&*leak.path, leak.resource), ("train_step", Resource::Vram));
        let owners: Vec<_> = leak.still_live.iter().map(|it| (&*it.path, it.bytes)).collect();
        assert_eq!(owners, [("train_step/attention", 30 * 64 * MIB)]);
        assert_eq!((leak.bytes_per_call, &*leak.still_live[0].file), (64 * MIB, file!()));
    });
}

/// Tensors come from the pool and are freed, while a library keeps 64 MiB beside it.
fn leak_beside_the_pool(steps: u64) -> Overview {
    let (gpu, mut kept) = (Gpu::open(0), Vec::new());
    overview(steps, |_| {
        let _signal = gpu.alloc(32);
        kept.push(gpu.alloc_plain(64));
    })
}

#[test]
fn a_leak_beside_the_pool_is_found_by_the_listener_or_by_nvml() {
    heard(|| {
        let overview = leak_beside_the_pool(30);
        assert_eq!(the_one_leak(&overview).still_live[0].path, "train_step");
    });
    StandIn::new("").with_nvml().run(|| {
        let overview = leak_beside_the_pool(30);
        let leak = the_one_leak(&overview);
        assert_eq!(leak.bytes_per_call, 64 * MIB);
        assert!(leak.to_string().contains("this process holds it outside the pool"), "{leak}");
    });
}

#[test]
fn with_neither_it_is_a_note_until_the_card_is_nearly_full() {
    simulated("", || {
        let text = leak_beside_the_pool(30).to_string();
        assert!(text.contains("the card is filling") && !text.contains("LEAK"), "{text}");
    });
    let child = simulated("", || {
        let overview = leak_beside_the_pool(248);
        let leak = the_one_leak(&overview);
        assert_eq!((leak.resource, leak.bytes_per_call), (Resource::WholeCard, 64 * MIB));
    });
    assert!(child.lines_with("RISING").len() <= 1, "{}", child.stderr);
}

#[test]
fn a_tenant_that_is_known_to_be_one_is_a_note_even_as_it_fills_the_card() {
    let scenario = || {
        let gpu = Gpu::open(0);
        let overview = overview(60, |step| {
            driver::set(&format!("tenant={}MiB", step * 250));
            forward(&gpu);
        });
        let text = overview.to_string();
        assert!(overview.leaks.is_empty() && text.contains("note: another tenant"), "{text}");
    };
    heard(scenario);
    StandIn::new("").with_nvml().run(scenario);
}

#[test]
fn the_page_cache_of_an_integrated_gpu_is_no_leak() {
    let child = simulated("integrated", || {
        let _gpu = Gpu::open(0);
        assert_eq!(verdicts(|step| driver::set(&format!("tenant={}MiB", step * 250))), []);
    });
    assert_eq!(child.lines_with("RISING"), [""; 0]);
}
