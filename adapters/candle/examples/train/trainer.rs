//! The parts of a training step. There is no memtrace here, nor in the model.

use candle_core::backprop::GradStore;
use candle_core::{DType, Device, Result, Tensor};
use candle_nn::{AdamW, Optimizer, VarBuilder, VarMap};

use super::model::{CONTEXT, Transformer};

const BATCH: usize = 8;
const LEARNING_RATE: f64 = 3e-3;
const TEXT: &[u8] = b"A healthy forward pass returns its activations, and the caller drops them. \
    A leak is a floor that rises from one step to the next. ";

pub struct Trainer {
    model: Transformer,
    optimizer: AdamW,
    device: Device,
}

pub struct Batch {
    inputs: Tensor,
    targets: Tensor,
}

impl Trainer {
    /// A new model, whose weights are put in `variables`.
    pub fn new(variables: &VarMap, device: &Device) -> Result<Self> {
        let model = Transformer::new(&VarBuilder::from_varmap(variables, DType::F32, device))?;
        let optimizer = AdamW::new_lr(variables.all_vars(), LEARNING_RATE)?;
        Ok(Self { model, optimizer, device: device.clone() })
    }

    /// The next stretch of the text, which repeats without end.
    pub fn batch(&self, step: usize) -> Result<Batch> {
        self.batch_of(BATCH, step)
    }

    /// Like [`batch`](Self::batch), with this many sequences.
    pub fn batch_of(&self, size: usize, step: usize) -> Result<Batch> {
        let from = |start: usize| {
            let characters = (start..start + size * CONTEXT).map(|at| TEXT[at % TEXT.len()]);
            Tensor::from_iter(characters.map(u32::from), &self.device)
        };
        let start = step * size * CONTEXT;
        Ok(Batch { inputs: from(start)?.reshape((size, CONTEXT))?, targets: from(start + 1)? })
    }

    /// The forward pass. Through its graph, the result holds every activation.
    pub fn loss(&self, batch: &Batch) -> Result<Tensor> {
        candle_nn::loss::cross_entropy(&self.model.forward(&batch.inputs)?, &batch.targets)
    }

    pub fn update(&mut self, gradients: &GradStore) -> Result<()> {
        self.optimizer.step(gradients)
    }
}
