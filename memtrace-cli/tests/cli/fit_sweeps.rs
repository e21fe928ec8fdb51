//! Recordings of sweeps whose true peaks a test knows.

use serde_json::{Value, json};
use test_support::MIB;

use crate::support::{Folder, Ran, Story};

pub const H200_SWEEP: &[u8] = include_bytes!("../fixtures/h200/recording-sweep.jsonl.gz");

/// Adds a call of `step` that takes `bytes` above the story's heap.
pub fn step(story: &mut Story, fields: &Value, bytes: u64) {
    story.enter("step").spike(bytes).leave_with(&json!({ "fields": fields }));
}

/// A call of `step` for each batch.
pub fn by_batch(batches: impl IntoIterator<Item = u64>, bytes: impl Fn(u64) -> u64) -> Story {
    let mut story = Story::new();
    batches
        .into_iter()
        .for_each(|batch| step(&mut story, &json!({ "batch": batch }), bytes(batch)));
    story
}

/// With the story's own 1 MiB, a batch of 99 is the last to fit in 1,000 MiB.
pub fn linear(batch: u64) -> u64 {
    batch * 10 * MIB
}

/// Asks for the largest `batch` of `step`.
pub fn fit(story: &mut Story, options: &str) -> Ran {
    Folder::with(story.ended()).run(&format!("fit run.jsonl --scope step --by batch {options}"))
}

#[track_caller]
pub fn answer(story: &mut Story, options: &str) -> Value {
    fit(story, &format!("--json {options}")).quiet().json()
}
