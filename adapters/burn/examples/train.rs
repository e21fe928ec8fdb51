//! Trains a small network under memtrace, on the default wgpu device.
//!
//! ```text
//! cargo run --example train
//! cargo run --example train -- --leak    # with a leak to find
//! ```

use std::process::ExitCode;

use burn::module::Module;
use burn::nn::loss::{MseLoss, Reduction};
use burn::nn::{Linear, LinearConfig};
use burn::optim::{GradientsParams, ModuleOptimizer, SgdConfig};
use burn::tensor::activation::relu;
use burn::tensor::{Device, Distribution, Tensor};
use memtrace::{resource_scope, track_resources};
use memtrace_burn::BurnProbe;

#[global_allocator]
static ALLOC: memtrace::Allocator = memtrace::Allocator::system();

const STEPS: usize = 20;
const BATCH: usize = 1024;
const FEATURES: usize = 256;
const HIDDEN: usize = 16;
const LEARNING_RATE: f64 = 0.05;

#[derive(Module, Debug)]
struct Regressor {
    hidden: Linear,
    output: Linear,
}

impl Regressor {
    fn new(device: &Device) -> Self {
        Self {
            hidden: LinearConfig::new(FEATURES, HIDDEN).init(device),
            output: LinearConfig::new(HIDDEN, 1).init(device),
        }
    }

    /// How far the network is from learning its task: the first feature, plus one.
    fn loss(&self, inputs: Tensor<2>) -> Tensor<1> {
        let targets = inputs.clone().narrow(1, 0, 1) + 1.0;
        let predictions = self.output.forward(relu(self.hidden.forward(inputs)));
        MseLoss::new().forward(predictions, targets, Reduction::Mean)
    }
}

#[track_resources]
fn train_step(
    model: Regressor,
    optimizer: &mut ModuleOptimizer,
    device: &Device,
) -> (Regressor, Tensor<2>, f32) {
    let inputs = Tensor::random([BATCH, FEATURES], Distribution::Normal(0.0, 1.0), device);
    let loss = resource_scope!("forward", { model.loss(inputs.clone()) });
    let grads =
        resource_scope!("backward", { GradientsParams::from_grads(loss.backward(), &model) });
    let model = resource_scope!("optimizer", { optimizer.step(LEARNING_RATE, model, grads) });
    (model, inputs, loss.into_scalar())
}

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    if arguments.is_empty() || arguments == ["--leak"] {
        train(!arguments.is_empty());
        ExitCode::SUCCESS
    } else {
        eprintln!("error: expected --leak or no argument, not {arguments:?}");
        ExitCode::FAILURE
    }
}

fn train(leak: bool) {
    let _memtrace = memtrace::init();
    let (device, setup) = Device::wgpu_options().init_with_setup().expect("wgpu has a device");
    let device = device.autodiff();
    memtrace::register_probe(BurnProbe::new(&device).with_wgpu(&setup.device));

    let mut model = Regressor::new(&device);
    let mut optimizer = SgdConfig::new().init();
    let mut losses = Vec::new();
    let mut seen = Vec::new();
    for _ in 0..STEPS {
        let (inputs, loss);
        (model, inputs, loss) = train_step(model, &mut optimizer, &device);
        losses.push(loss);
        if leak {
            // The mistake: a tensor that is kept stays on the device.
            seen.push(inputs);
        }
    }

    memtrace_burn::model_size(&model).log();
    println!("loss {:.2} -> {:.2} in {STEPS} steps", losses[0], losses[STEPS - 1]);
}
