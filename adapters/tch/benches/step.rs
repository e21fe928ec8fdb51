//! Prints the median time of a training step, in nanoseconds. Under `MEMTRACE=off` nothing is tracked.
//!
//! With a batch size it runs that once instead, and with several it is a sweep for `memtrace fit`.

use std::time::Instant;

use memtrace::{resource_scope, track_resources};
use tch::kind::FLOAT_CPU;
use tch::nn::{self, Module, Optimizer, OptimizerConfig, Sequential, VarStore};
use tch::{Device, Kind, Tensor};

const WIDTH: i64 = 256;

#[track_resources(fields(batch))]
fn step(model: &Sequential, optimizer: &mut Optimizer, batch: i64) {
    optimizer.zero_grad();
    let inputs = Tensor::ones([batch, WIDTH], FLOAT_CPU);
    let loss = resource_scope!("forward", { model.forward(&inputs).square().mean(Kind::Float) });
    resource_scope!("backward", { loss.backward() });
    resource_scope!("optimizer", { optimizer.step() });
}

fn main() -> Result<(), tch::TchError> {
    let _memtrace = memtrace::init();
    if std::env::var_os("MEMTRACE").is_none_or(|it| it != "off") {
        memtrace_tch::track_tensors()?;
    }
    tch::set_num_threads(1);
    let variables = VarStore::new(Device::Cpu);
    let layer = |model: Sequential, index: u8| {
        model
            .add(nn::linear(variables.root() / index, WIDTH, WIDTH, nn::LinearConfig::default()))
            .add_fn(Tensor::relu)
    };
    let model = (0..4).fold(nn::seq(), layer);
    let mut optimizer = nn::Adam::default().build(&variables, 1e-3)?;

    let given: Vec<_> = std::env::args().filter_map(|it| it.parse().ok()).collect();
    let time_a_step = |batch| {
        let start = Instant::now();
        step(&model, &mut optimizer, batch);
        start.elapsed().as_nanos()
    };
    let mut times: Vec<_> = if given.is_empty() { vec![128; 100] } else { given }
        .into_iter()
        .map(time_a_step)
        .collect();
    times.sort_unstable();
    println!("{}", times[times.len() / 2]);
    Ok(())
}
