//! A small decoder-only transformer over ASCII text.

use candle_core::{D, Device, Module, Result, Tensor};
use candle_nn::ops::{rms_norm_slow, softmax};
use candle_nn::{Init, Linear, VarBuilder, linear};

/// How many characters the model sees at once.
pub const CONTEXT: usize = 64;
const VOCABULARY: usize = 128;
const WIDTH: usize = 64;
const HEADS: usize = 4;
const BLOCKS: usize = 2;

pub struct Transformer {
    /// Also the output layer's weights.
    embedding: Tensor,
    positions: Tensor,
    blocks: Vec<Block>,
    norm: Norm,
    causal_mask: Tensor,
}

impl Transformer {
    pub fn new(weights: &VarBuilder) -> Result<Self> {
        let small = Init::Randn { mean: 0.0, stdev: 0.02 };
        Ok(Self {
            embedding: weights.get_with_hints((VOCABULARY, WIDTH), "embedding", small)?,
            positions: weights.get_with_hints((CONTEXT, WIDTH), "positions", small)?,
            blocks: (0..BLOCKS).map(|n| Block::new(&weights.pp(n))).collect::<Result<_>>()?,
            norm: Norm::new(weights, "norm")?,
            causal_mask: causal_mask(weights.device())?,
        })
    }

    /// From `(batch, CONTEXT)` characters to a row of logits for the one after each.
    pub fn forward(&self, characters: &Tensor) -> Result<Tensor> {
        let embedded = self.embedding.embedding(&characters.flatten_all()?)?;
        let embedded = embedded.reshape(((), CONTEXT, WIDTH))?.broadcast_add(&self.positions)?;
        let mut hidden = embedded.flatten_to(1)?;
        for block in &self.blocks {
            hidden = block.forward(&hidden, &self.causal_mask)?;
        }
        self.norm.forward(&hidden)?.matmul(&self.embedding.t()?)
    }
}

struct Block {
    attention_norm: Norm,
    query: Linear,
    key: Linear,
    value: Linear,
    output: Linear,
    mlp_norm: Norm,
    up: Linear,
    down: Linear,
}

impl Block {
    fn new(weights: &VarBuilder) -> Result<Self> {
        let square = |name| linear(WIDTH, WIDTH, weights.pp(name));
        Ok(Self {
            attention_norm: Norm::new(weights, "attention_norm")?,
            query: square("query")?,
            key: square("key")?,
            value: square("value")?,
            output: square("output")?,
            mlp_norm: Norm::new(weights, "mlp_norm")?,
            up: linear(WIDTH, 4 * WIDTH, weights.pp("up"))?,
            down: linear(4 * WIDTH, WIDTH, weights.pp("down"))?,
        })
    }

    fn forward(&self, hidden: &Tensor, mask: &Tensor) -> Result<Tensor> {
        let hidden = (hidden + self.attend(&self.attention_norm.forward(hidden)?, mask)?)?;
        &hidden + hidden.apply(&self.mlp_norm)?.apply(&self.up)?.relu()?.apply(&self.down)?
    }

    fn attend(&self, hidden: &Tensor, mask: &Tensor) -> Result<Tensor> {
        let head_width = WIDTH / HEADS;
        let heads = |layer: &Linear| {
            let split = layer.forward(hidden)?.reshape(((), CONTEXT, HEADS, head_width))?;
            split.transpose(1, 2)?.contiguous()
        };
        let query = (heads(&self.query)? / (head_width as f64).sqrt())?;
        let scores = query.matmul(&heads(&self.key)?.t()?)?.broadcast_add(mask)?;
        let mixed = softmax(&scores, D::Minus1)?.matmul(&heads(&self.value)?)?;
        mixed.transpose(1, 2)?.reshape(((), WIDTH))?.apply(&self.output)
    }
}

/// RMS normalisation from plain operations, since candle's fused kernel has no gradient.
struct Norm(Tensor);

impl Norm {
    fn new(weights: &VarBuilder, name: &str) -> Result<Self> {
        weights.get_with_hints(WIDTH, name, Init::Const(1.0)).map(Self)
    }
}

impl Module for Norm {
    fn forward(&self, hidden: &Tensor) -> Result<Tensor> {
        rms_norm_slow(hidden, &self.0, 1e-5)
    }
}

/// Added to attention scores, it hides each position's future.
fn causal_mask(device: &Device) -> Result<Tensor> {
    Tensor::tril2(CONTEXT, candle_core::DType::F32, device)?.log()
}
