//! The two programs that the benchmarks compare share this loop.

use std::error::Error;
use std::time::Instant;
use std::{env, io};

use candle_core::{Device, Tensor};
use candle_nn::VarMap;

use crate::trainer::{Batch, Trainer};

/// Takes a turn for each line of standard input, and answers with its nanoseconds a step. The
/// program's arguments are the steps in a turn, and the batch's size if it is not the example's.
pub fn serve(
    step: impl Fn(&mut Trainer, &Batch) -> candle_core::Result<Tensor>,
) -> Result<(), Box<dyn Error>> {
    let argument = |place| env::args().nth(place).map(|word| word.parse::<usize>()).transpose();
    let (steps, size) = (argument(1)?.unwrap_or(1), argument(2)?);
    let device = if cfg!(feature = "cuda") { Device::new_cuda(0)? } else { Device::Cpu };
    let mut trainer = Trainer::new(&VarMap::new(), &device)?;
    for (turn, request) in io::stdin().lines().enumerate() {
        request?;
        let batch =
            |index| size.map_or_else(|| trainer.batch(index), |size| trainer.batch_of(size, index));
        let batches =
            (turn * steps..(turn + 1) * steps).map(batch).collect::<Result<Vec<_>, _>>()?;
        device.synchronize()?;
        let start = Instant::now();
        for batch in &batches {
            // Freeing the activations goes through the allocator, so it is timed too.
            drop(step(&mut trainer, batch)?);
        }
        device.synchronize()?;
        println!("{}", start.elapsed().as_nanos() / steps as u128);
    }
    Ok(())
}
