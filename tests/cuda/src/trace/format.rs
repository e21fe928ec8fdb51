//! Reads a trace.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::BufReader;

use flate2::read::GzDecoder;
use serde::Deserialize;

/// Every trace's name.
pub const NAMES: [&str; 7] = [
    "candle-leak",
    "candle-oom",
    "jax",
    "torch-async",
    "torch-expandable",
    "torch-graph",
    "torch-native",
];

/// A line of a trace.
#[derive(Clone, Debug, Deserialize)]
#[serde(untagged)]
pub enum Line {
    /// A driver call returned.
    Call(Call),
    /// A scope began.
    Open {
        /// The scope's name.
        #[serde(rename = "open")]
        name: String,
    },
    /// The innermost scope ended.
    Close {
        /// The scope's name.
        #[serde(rename = "close")]
        name: String,
        /// What the real driver's pool had in use.
        pool_used: u64,
        /// The most that it had in use during the scope.
        pool_peak: u64,
    },
    /// The framework gave its own figures.
    Mark {
        /// Bytes, by the framework's name for them.
        #[serde(rename = "mark")]
        figures: BTreeMap<String, u64>,
    },
}

/// A driver call, with the real driver's addresses and handles.
#[derive(Clone, Debug, Deserialize)]
pub struct Call {
    /// The function's name.
    #[serde(rename = "call")]
    pub name: String,
    /// CUPTI's id for the function.
    #[serde(rename = "cbid")]
    pub id: u32,
    /// The calling thread. The first is 1.
    pub thread: u32,
    /// What the call returned.
    pub result: i32,
    /// The address, or for `cuMemCreate` and `cuMemRelease` the handle.
    pub address: u64,
    /// Bytes.
    pub size: u64,
    /// The stream; for `cuMemMap` the handle, and for `cuMemCreate` the location's type.
    pub extra: u64,
}

/// The lines of the trace with one of the [`NAMES`].
pub fn load(name: &str) -> Vec<Line> {
    let path = format!("{}/traces/{name}.jsonl.gz", env!("CARGO_MANIFEST_DIR"));
    let file = File::open(&path).unwrap_or_else(|error| panic!("{path}: {error}"));
    let lines = serde_json::Deserializer::from_reader(BufReader::new(GzDecoder::new(file)));
    lines.into_iter().map(|line| line.unwrap_or_else(|error| panic!("{path}: {error}"))).collect()
}
