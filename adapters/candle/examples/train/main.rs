//! Trains a two-block transformer under memtrace.
//!
//! ```text
//! cargo run --release --example train                    # on the CPU
//! cargo run --release --example train --features cuda    # on the first GPU
//! cargo run --release --example train -- --leak          # with a leak to find
//! ```

mod model;
mod step;
mod trainer;

use std::error::Error;
use std::process::ExitCode;

use candle_nn::VarMap;
use memtrace::DeviceInfo;

use self::step::train_step;
use self::trainer::Trainer;

#[global_allocator]
static ALLOC: memtrace::Allocator = memtrace::Allocator::system();

const STEPS: usize = 20;

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let outcome = match arguments.as_slice() {
        [] => train(false),
        [flag] if flag == "--leak" => train(true),
        _ => Err(format!("expected --leak or no argument, not {arguments:?}").into()),
    };
    if let Err(error) = outcome {
        eprintln!("error: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

fn train(leak: bool) -> Result<(), Box<dyn Error>> {
    let _memtrace = memtrace::init();
    let info: DeviceInfo = if cfg!(feature = "cuda") { "cuda:0" } else { "cpu" }.parse()?;
    let variables = VarMap::new();
    let mut trainer = Trainer::new(&variables, &memtrace_candle::device(&info)?)?;
    memtrace_candle::var_map_size("Transformer", &variables).log();

    let mut history = Vec::new();
    for step in 0..STEPS {
        let batch = trainer.batch(step)?;
        let loss = train_step(&mut trainer, &batch)?;
        // The mistake: a loss that is not detached keeps its graph, and so every activation.
        history.push(if leak { loss } else { loss.detach() });
    }

    let [first, last] = [0, STEPS - 1].map(|step| history[step].to_scalar::<f32>());
    println!("loss {:.2} -> {:.2} in {STEPS} steps on {info}", first?, last?);
    Ok(())
}
