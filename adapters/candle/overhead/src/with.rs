//! The example's step in its four scopes, with the allocator, a summary and a recording.

#[path = "../../examples/train/model.rs"]
mod model;
#[path = "../../examples/train/step.rs"]
mod step;
#[path = "../../examples/train/trainer.rs"]
mod trainer;
mod worker;

use memtrace::layer::{Recorder, Summary};
use tracing_subscriber::layer::SubscriberExt;

#[global_allocator]
static ALLOC: memtrace::Allocator = memtrace::Allocator::system();

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let directory = tempfile::tempdir()?;
    let recording = directory.path().join("run.jsonl");
    let summary = Summary::new();
    let recorder = Recorder::new(&recording);
    let layers = tracing_subscriber::registry().with(summary.clone()).with(recorder.clone());
    tracing::subscriber::set_global_default(layers)?;

    worker::serve(step::train_step)?;
    recorder.finish();

    // `MEMTRACE=off` in the environment would otherwise give a flattering figure.
    let measured = summary.overview().scopes.iter().filter(|row| row.reports > 0).count();
    let recorded = std::fs::read_to_string(recording)?;
    if measured != 4 || !recorded.contains("train_step/optimizer") {
        return Err("the four scopes were not all summarised and recorded".into());
    }
    let wants_stacks = std::env::var("MEMTRACE_STACKS").is_ok_and(|value| value == "on");
    if wants_stacks != recorded.contains(r#""calls":["#) {
        return Err("the recording's call stacks are not as MEMTRACE_STACKS asks".into());
    }
    Ok(())
}
