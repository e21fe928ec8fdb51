//! Verdicts on real training runs of the example's transformer, on the CPU.

use candle_core::{Device, Result, Tensor};
use candle_nn::VarMap;
use memtrace::layer::Summary;
use memtrace::summary::{Overview, Resource};
use memtrace::{ScopeHandle, resource_scope, track_resources};
use test_support::{MIB, isolated};
use tracing_subscriber::layer::SubscriberExt;

use crate::step::train_step;
use crate::trainer::{Batch, Trainer};

/// Enough for a verdict: the runs that leak are no longer than those that do not.
const STEPS: u64 = 12;

/// Trains with `step`, and holds on to whatever `keep` makes of each loss.
fn train<T>(
    step: fn(&mut Trainer, &Batch) -> Result<Tensor>,
    keep: impl Fn(Tensor) -> T,
) -> Overview {
    let summary = Summary::new();
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(summary.clone()))
        .unwrap();
    let mut trainer = Trainer::new(&VarMap::new(), &Device::Cpu).unwrap();
    let mut kept = Vec::new();
    for index in 0..STEPS as usize {
        let batch = trainer.batch(index).unwrap();
        kept.push(keep(step(&mut trainer, &batch).unwrap()));
    }
    summary.overview()
}

/// The forward pass runs on candle's own threads, and the caller frees what it made.
#[track_resources(name = "train_step")]
fn pooled_step<const ENTER: bool>(trainer: &mut Trainer, batch: &Batch) -> Result<Tensor> {
    let loss = resource_scope!("forward", {
        let scope = ScopeHandle::current();
        Device::Cpu.with_context(|| {
            let _entered = ENTER.then(|| scope.enter());
            trainer.loss(batch)
        })?
    });
    trainer.update(&loss.backward()?)?;
    Ok(loss)
}

/// What a forward pass allocates and returns.
fn activations(overview: &Overview) -> u64 {
    let forward = overview.scope("train_step/forward").unwrap();
    assert_eq!(forward.calls, STEPS);
    forward.heap_delta_bytes.unwrap().try_into().unwrap()
}

#[track_caller]
fn assert_forward_leaks(overview: &Overview) {
    let [leak] = &overview.leaks[..] else { panic!("expected one leak in\n{overview}") };
    assert_eq!((&*leak.path, leak.resource), ("train_step", Resource::Heap));
    assert_eq!(leak.still_live[0].path, "train_step/forward");

    let activations = activations(overview);
    assert!(leak.bytes_per_call.abs_diff(activations) < activations / 50, "{overview}");
    // Its small blocks are in it by estimate.
    let all = STEPS * activations;
    assert!(leak.still_live[0].bytes.abs_diff(all) < all / 50, "{overview}");
}

#[test]
fn a_forward_pass_that_returns_its_activations_is_no_leak() {
    isolated(|| {
        let overview = train(train_step, drop);
        assert!(activations(&overview) > 10 * MIB, "{overview}");
        assert_eq!(overview.leaks, []);
    });
}

#[test]
fn a_loss_kept_with_its_graph_is_a_leak_allocated_in_forward() {
    isolated(|| assert_forward_leaks(&train(train_step, |loss| loss)));
}

#[test]
fn a_detached_loss_kept_is_no_leak() {
    isolated(|| assert_eq!(train(train_step, |loss| loss.detach()).leaks, []));
}

#[test]
fn a_forward_pass_on_candles_pool_is_no_leak() {
    isolated(|| assert_eq!(train(pooled_step::<false>, drop).leaks, []));
}

#[test]
fn a_forward_pass_that_enters_its_scope_on_candles_pool_is_counted_and_no_leak() {
    isolated(|| {
        let overview = train(pooled_step::<true>, drop);
        assert!(activations(&overview) > 10 * MIB, "{overview}");
        assert_eq!(overview.leaks, []);
    });
}

#[test]
fn a_leak_from_candles_pool_is_traced_to_the_scope_that_it_entered() {
    isolated(|| assert_forward_leaks(&train(pooled_step::<true>, |loss| loss)));
}
