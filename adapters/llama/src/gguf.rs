//! Writes a Llama whose weights are all zero, so that there is nothing to download.

use std::io::{self, Write};

use tempfile::NamedTempFile;

const LAYERS: u64 = 4;
const WIDTH: u64 = 1024;
const FEED_FORWARD: u64 = 2816;
const VOCABULARY: u64 = 4000;
const HEADS: u64 = 16;

/// What the KV cache takes for each token: a key and a value of 16-bit floats in each layer.
pub const KV_BYTES_A_TOKEN: u64 = LAYERS * 2 * WIDTH * 2;

fn text(out: &mut Vec<u8>, text: &str) {
    out.extend((text.len() as u64).to_le_bytes());
    out.extend(text.bytes());
}

/// Each tensor's name and shape. Vectors have 32-bit floats, and matrices 16-bit ones.
fn tensors() -> Vec<(String, Vec<u64>)> {
    let mut all = vec![("output_norm".to_owned(), vec![WIDTH])];
    all.extend(["token_embd", "output"].map(|name| (name.to_owned(), vec![WIDTH, VOCABULARY])));
    for layer in 0..LAYERS {
        let mut add = |names: &[&str], shape: &[u64]| {
            all.extend(names.iter().map(|name| (format!("blk.{layer}.{name}"), shape.to_vec())));
        };
        add(&["attn_norm", "ffn_norm"], &[WIDTH]);
        add(&["attn_q", "attn_k", "attn_v", "attn_output"], &[WIDTH, WIDTH]);
        add(&["ffn_gate", "ffn_up"], &[WIDTH, FEED_FORWARD]);
        add(&["ffn_down"], &[FEED_FORWARD, WIDTH]);
    }
    all
}

/// A model of 114 MiB in a temporary file, in version 3 of the GGUF format.
///
/// # Errors
///
/// When the file cannot be written.
pub fn write_model() -> io::Result<NamedTempFile> {
    const U32: u32 = 4;
    const F32: u32 = 6;
    const STRING: u32 = 8;
    let counts = [
        ("context_length", 8192),
        ("embedding_length", WIDTH),
        ("block_count", LAYERS),
        ("feed_forward_length", FEED_FORWARD),
        ("attention.head_count", HEADS),
        ("vocab_size", VOCABULARY),
    ];
    let mut settings = counts
        .map(|(key, it)| (format!("llama.{key}"), U32, (it as u32).to_le_bytes().to_vec()))
        .to_vec();
    settings.push((
        "llama.attention.layer_norm_rms_epsilon".into(),
        F32,
        1e-5_f32.to_le_bytes().into(),
    ));
    for (key, value) in [("general.architecture", "llama"), ("tokenizer.ggml.model", "no_vocab")] {
        let mut bytes = Vec::new();
        text(&mut bytes, value);
        settings.push((key.into(), STRING, bytes));
    }

    let (tensors, mut header, mut offset) = (tensors(), b"GGUF\x03\0\0\0".to_vec(), 0_u64);
    header.extend(
        [tensors.len(), settings.len()].into_iter().flat_map(|it| (it as u64).to_le_bytes()),
    );
    for (key, kind, value) in settings {
        text(&mut header, &key);
        header.extend(kind.to_le_bytes().into_iter().chain(value));
    }
    for (name, shape) in tensors {
        let is_half = shape.len() > 1;
        text(&mut header, &format!("{name}.weight"));
        header.extend((shape.len() as u32).to_le_bytes());
        header.extend(shape.iter().flat_map(|it| it.to_le_bytes()));
        header.extend(u32::from(is_half).to_le_bytes().into_iter().chain(offset.to_le_bytes()));
        offset += shape.iter().product::<u64>() * if is_half { 2 } else { 4 };
    }
    let mut file = tempfile::Builder::new().prefix("llama-").suffix(".gguf").tempfile()?;
    file.write_all(&header)?;
    file.as_file().set_len((header.len() as u64).next_multiple_of(32) + offset)?;
    Ok(file)
}
