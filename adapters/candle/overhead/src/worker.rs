//! The two programs that the benchmark compares share this loop.

use std::error::Error;
use std::io;
use std::time::Instant;

use candle_core::{Device, Tensor};
use candle_nn::VarMap;

use crate::trainer::{Batch, Trainer};

/// Takes a step for each line of standard input, and answers with its time in nanoseconds.
pub fn serve(
    step: impl Fn(&mut Trainer, &Batch) -> candle_core::Result<Tensor>,
) -> Result<(), Box<dyn Error>> {
    let mut trainer = Trainer::new(&VarMap::new(), &Device::Cpu)?;
    for (index, request) in io::stdin().lines().enumerate() {
        request?;
        let batch = trainer.batch(index)?;
        let start = Instant::now();
        // Freeing the activations goes through the allocator, so it is timed too.
        drop(step(&mut trainer, &batch)?);
        println!("{}", start.elapsed().as_nanos());
    }
    Ok(())
}
