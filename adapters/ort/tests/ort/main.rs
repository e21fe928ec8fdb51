//! The adapter on a real ONNX Runtime and a real model.

mod example;
mod probe;

use std::path::PathBuf;

/// The model's file. Without it and ONNX Runtime the calling test is skipped.
fn model() -> Option<PathBuf> {
    let model = std::env::var_os("ORT_DYLIB_PATH").and(std::env::var_os("MINILM_ONNX"));
    if model.is_none() {
        test_support::skip("run `eval \"$(adapters/install onnxruntime)\"` first");
    }
    model.map(PathBuf::from)
}
