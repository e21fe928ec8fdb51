//! A training step in four scopes.

use candle_core::{Result, Tensor};
use memtrace::{resource_scope, track_resources};

use super::trainer::{Batch, Trainer};

#[track_resources]
pub fn train_step(trainer: &mut Trainer, batch: &Batch) -> Result<Tensor> {
    let loss = resource_scope!("forward", { trainer.loss(batch)? });
    let gradients = resource_scope!("backward", { loss.backward()? });
    resource_scope!("optimizer", { trainer.update(&gradients)? });
    Ok(loss)
}
