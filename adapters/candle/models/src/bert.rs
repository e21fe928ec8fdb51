//! Sentence embeddings, with the weights of sentence-transformers/all-MiniLM-L6-v2.

use std::path::PathBuf;
use std::{env, fs};

use candle_core::{DType, Tensor};
use candle_nn::VarBuilder;
use candle_transformers::models::bert::BertModel;
use tokenizers::Tokenizer;

use crate::{Result, device};

/// The model and its tokenizer, which pads and cuts each sentence to 128 tokens.
#[expect(missing_debug_implementations, reason = "the model has none")]
pub struct Embedder {
    model: BertModel,
    tokenizer: Tokenizer,
}

impl Embedder {
    /// Loads it from the directory in `BERT_DIR`.
    ///
    /// # Errors
    ///
    /// If that is not set, or does not hold the model.
    pub fn load() -> Result<Self> {
        let directory = env::var_os("BERT_DIR")
            .map(PathBuf::from)
            .ok_or(r#"BERT_DIR is not set: run eval "$(adapters/install bert)""#)?;
        let read = |name: &str| {
            let file = directory.join(name);
            fs::read(&file).map_err(|error| format!("cannot read {}: {error}", file.display()))
        };
        let config = serde_json::from_slice(&read("config.json")?)?;
        // Mapped, or the file's copy would be half of the peak.
        let weights = [directory.join("model.safetensors")];
        #[expect(unsafe_code, reason = "maps a file")]
        // SAFETY: nothing writes to a model that has been installed.
        let weights =
            unsafe { VarBuilder::from_mmaped_safetensors(&weights, DType::F32, &device()?) };
        let model = BertModel::load(weights?, &config)?;
        Ok(Self { model, tokenizer: Tokenizer::from_bytes(read("tokenizer.json")?)? })
    }

    /// A row of length 1 for each sentence.
    ///
    /// # Errors
    ///
    /// If the tokenizer or the model fails.
    pub fn embed(&self, sentences: &[&str]) -> Result<Tensor> {
        let encodings = sentences.iter().map(|&sentence| self.tokenizer.encode(sentence, true));
        let encodings = encodings.collect::<Result<Vec<_>>>()?;
        let rows = |row: fn(&tokenizers::Encoding) -> &[u32]| {
            let rows: Vec<_> = encodings.iter().map(|encoding| row(encoding).to_vec()).collect();
            Tensor::new(rows, &self.model.device)
        };
        let (ids, mask) = (rows(|it| it.get_ids())?, rows(|it| it.get_attention_mask())?);
        let tokens = self.model.forward(&ids, &ids.zeros_like()?, Some(&mask))?;
        let sums = tokens.broadcast_mul(&mask.to_dtype(DType::F32)?.unsqueeze(2)?)?.sum(1)?;
        Ok(sums.broadcast_div(&sums.sqr()?.sum_keepdim(1)?.sqrt()?)?)
    }
}
