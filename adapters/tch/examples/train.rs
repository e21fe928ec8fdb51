//! Trains a small network under memtrace, on a CUDA device if there is one and else on the CPU.
//!
//! ```text
//! cargo run --example train
//! cargo run --example train -- --leak    # with a leak to find
//! ```

use std::error::Error;

use memtrace::{resource_scope, track_resources};
use memtrace_tch::TchProbe;
use tch::nn::{self, Module, Optimizer, OptimizerConfig, Sequential, VarStore};
use tch::{Device, Kind, Reduction, Tensor};

#[global_allocator]
static ALLOC: memtrace::Allocator = memtrace::Allocator::system();
// For what libtorch has beside its tensors: its graphs, and the buffers of BLAS.
memtrace::track_malloc!();

const STEPS: usize = 40;
const BATCH: i64 = 1024;
const FEATURES: i64 = 64;
const HIDDEN: i64 = 256;
const LEARNING_RATE: f64 = 0.01;

fn regressor(root: &nn::Path) -> Sequential {
    let config = nn::LinearConfig::default();
    nn::seq()
        .add(nn::linear(root / "hidden", FEATURES, HIDDEN, config))
        .add_fn(Tensor::relu)
        .add(nn::linear(root / "output", HIDDEN, 1, config))
}

/// How far the network is from learning its task: the first feature, plus one.
fn loss(model: &Sequential, device: Device) -> Tensor {
    let inputs = Tensor::randn([BATCH, FEATURES], (Kind::Float, device));
    let targets = inputs.narrow(1, 0, 1) + 1.0;
    model.forward(&inputs).mse_loss(&targets, Reduction::Mean)
}

/// Returns the loss on a batch that the network has not seen.
#[track_resources]
fn train_step(model: &Sequential, optimizer: &mut Optimizer, device: Device) -> Tensor {
    optimizer.zero_grad();
    let training_loss = resource_scope!("forward", { loss(model, device) });
    resource_scope!("backward", { training_loss.backward() });
    resource_scope!("optimizer", { optimizer.step() });
    resource_scope!("validate", { loss(model, device) })
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let leak = arguments == ["--leak"];
    if !leak && !arguments.is_empty() {
        eprintln!("error: expected --leak or no argument, not {arguments:?}");
        std::process::exit(1);
    }

    let _memtrace = memtrace::init();
    memtrace_tch::track_tensors()?;
    let device = Device::cuda_if_available();
    if let Device::Cuda(ordinal) = device {
        memtrace::register_probe(TchProbe::cuda(ordinal)?);
    }

    tch::manual_seed(1);
    let variables = VarStore::new(device);
    let model = regressor(&variables.root());
    memtrace_tch::var_store_size("Regressor", &variables).log();
    let mut optimizer = nn::Adam::default().build(&variables, LEARNING_RATE)?;

    let (mut losses, mut kept) = (Vec::new(), Vec::new());
    for _ in 0..STEPS {
        let loss = train_step(&model, &mut optimizer, device);
        losses.push(loss.double_value(&[]));
        if leak {
            // The mistake: until a backward pass, a loss's graph holds every activation.
            kept.push(loss);
        }
    }

    println!("loss {:.2} -> {:.2} in {STEPS} steps", losses[0], losses[STEPS - 1]);
    Ok(())
}
