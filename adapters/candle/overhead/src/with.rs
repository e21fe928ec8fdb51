//! The example's step in its four scopes, with the allocator, a summary and a recording.

#[path = "../../examples/train/model.rs"]
mod model;
#[path = "../../examples/train/step.rs"]
mod step;
#[path = "../../examples/train/trainer.rs"]
mod trainer;
mod worker;

use memtrace::layer::{Recorder, Summary};
use memtrace::summary::Peak;
use tracing_subscriber::layer::SubscriberExt;

#[global_allocator]
static ALLOC: memtrace::Allocator = memtrace::Allocator::system();

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // The listener must start before the context does, as it would in `init`.
    memtrace::measure("start", || ());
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
    let lines = std::fs::read_to_string(recording)?;
    if measured != 4 || !lines.contains("train_step/optimizer") {
        return Err("the four scopes were not all summarised and recorded".into());
    }
    let wants_stacks = std::env::var("MEMTRACE_STACKS").is_ok_and(|value| value == "on");
    if wants_stacks != lines.contains(r#""calls":["#) {
        return Err("the recording's call stacks are not as MEMTRACE_STACKS asks".into());
    }
    if cfg!(feature = "cuda") {
        check_the_device(&summary)?;
    }
    Ok(())
}

/// Without the listener, or without device times, a ratio would be of something else.
fn check_the_device(summary: &Summary) -> Result<(), &'static str> {
    let overview = summary.overview();
    let is_heard = |peak: &Peak| peak.device.is_some() && !peak.owners.is_empty();
    if !overview.peaks.iter().any(is_heard) {
        return Err("the listener was off; `memtrace doctor` says why");
    }
    let is_deferred = std::env::var("MEMTRACE_SYNC").is_ok_and(|value| value == "deferred");
    if is_deferred && overview.scopes.iter().all(|row| row.device_timed_reports == 0) {
        return Err("no device times came; they need a driver for CUDA 12.5 or later");
    }
    Ok(())
}
