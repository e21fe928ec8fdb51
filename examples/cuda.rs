//! Plain cudarc code, with memtrace on it: a model is loaded, and a cache grows with each step.
//!
//! ```text
//! cargo run --release --example cuda                       # on a GPU, with 1 GiB free
//! tests/fake-cuda/run cargo run --release --example cuda   # on the simulated driver
//! ```

use std::error::Error;
use std::process::ExitCode;
use std::sync::Arc;

use cudarc::driver::{CudaContext, CudaSlice, CudaStream, DriverError};
use memtrace::{DeviceInfo, Snapshot, resource_scope, track_resources};

#[global_allocator]
static ALLOC: memtrace::Allocator = memtrace::Allocator::system();

/// How many `f32`s fill a MiB.
const MIB: usize = (1 << 20) / size_of::<f32>();

struct Model {
    stream: Arc<CudaStream>,
    _weights: CudaSlice<f32>,
    cache: Vec<CudaSlice<f32>>,
}

impl Model {
    /// The context is created inside this scope, which is no trouble.
    #[track_resources(name = "load_model")]
    fn load(ordinal: usize) -> Result<Self, DriverError> {
        let stream = CudaContext::new(ordinal)?.default_stream();
        Ok(Self { _weights: stream.alloc_zeros(512 * MIB)?, stream, cache: Vec::new() })
    }

    /// The scores are freed before the step ends, so they show in its peak and not in its delta.
    #[track_resources(fields(step), budget(vram = "800 MiB"))]
    fn decode(&mut self, step: usize, tokens: &[f32]) -> Result<Vec<f32>, DriverError> {
        let input = self.stream.clone_htod(tokens)?;
        resource_scope!("attention", {
            let _scores = self.stream.alloc_zeros::<f32>(step * 80 * MIB)?;
            self.cache.push(self.stream.alloc_zeros(32 * MIB)?);
        });
        self.stream.clone_dtoh(&input)
    }
}

fn run() -> Result<(), Box<dyn Error>> {
    // cudarc panics when there is no driver, so look first.
    let Some(gpu) = DeviceInfo::gpus().first() else {
        return Err("no CUDA device was found. To run this example on the simulated driver:\n    \
                    tests/fake-cuda/run cargo run --release --example cuda"
            .into());
    };
    println!("Running on {gpu}");

    let _memtrace = memtrace::init();
    let mut model = Model::load(0)?;
    let loaded = Snapshot::capture();
    for step in 1..=3 {
        model.decode(step, &[1.0, 2.0, 3.0])?;
    }
    println!("{}", Snapshot::capture() - loaded);
    memtrace::log_gpu_memory("whole card");
    Ok(())
}

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
