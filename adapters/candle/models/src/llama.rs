//! A small Llama with random weights.

use candle_core::{D, DType, Device, Tensor};
use candle_nn::{VarBuilder, VarMap};
use candle_transformers::models::llama::{Cache, Config, Llama};

use crate::{Result, device};

/// The model, and what it needs to start a sequence.
#[derive(Debug)]
pub struct Generator {
    model: Llama,
    config: Config,
    device: Device,
}

impl Generator {
    /// Four blocks, 512 wide.
    ///
    /// # Errors
    ///
    /// If there is no device, or no room on it.
    pub fn new() -> Result<Self> {
        let config = Config {
            hidden_size: 512,
            intermediate_size: 1376,
            vocab_size: 4096,
            num_hidden_layers: 4,
            num_attention_heads: 8,
            num_key_value_heads: 8,
            max_position_embeddings: 1024,
            ..Config::config_7b_v2(false)
        };
        let (device, variables) = (device()?, VarMap::new());
        Llama::load(VarBuilder::from_varmap(&variables, DType::F32, &device), &config)?;
        // Loaded again as plain tensors, since variables would keep every activation for a gradient.
        let variables = variables.data().lock().map_err(|_| "the weights' lock is poisoned")?;
        let weights = variables.iter().map(|(name, it)| (name.clone(), it.as_detached_tensor()));
        let weights = VarBuilder::from_tensors(weights.collect(), DType::F32, &device);
        Ok(Self { model: Llama::load(weights, &config)?, config, device })
    }

    /// The likeliest `count` tokens after a prompt, one forward pass for each.
    ///
    /// # Errors
    ///
    /// If the model fails.
    pub fn generate(&self, prompt: &[u32], count: usize) -> Result<Vec<u32>> {
        let mut cache = Cache::new(true, DType::F32, &self.config, &self.device)?;
        let (mut tokens, mut position) = (prompt.to_vec(), 0);
        for _ in 0..count {
            let input = Tensor::new(&tokens[position..], &self.device)?.unsqueeze(0)?;
            let logits = self.model.forward(&input, position, &mut cache)?;
            position = tokens.len();
            tokens.push(logits.argmax(D::Minus1)?.squeeze(0)?.to_scalar()?);
        }
        Ok(tokens.split_off(prompt.len()))
    }
}
