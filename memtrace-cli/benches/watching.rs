//! The CPU time that `memtrace watch` takes to follow a job, on a terminal of 120 by 40:
//! `cargo bench -p memtrace-cli --bench watching`.
//!
//! This process is the job. Its lines are those of the `reading` benchmark.

mod support;

use std::error::Error;
use std::path::Path;
use std::time::{Duration, Instant};

use memtrace::layer::Recorder;
use memtrace::resource_scope;
use support::{MadeUpDevice, SCOPES_A_STEP, train_step};
use tracing_subscriber::layer::SubscriberExt;

const DURATION: Duration = Duration::from_secs(30);

struct Case {
    scopes_a_second: u64,
    /// How many differently named scopes the steps take turns to run in, if any.
    stages: u64,
    /// A small one is reached several times in [`DURATION`], as the usual one is in a long run.
    cap_mib: u64,
}

const CASES: [Case; 5] = [
    Case { scopes_a_second: 100, stages: 0, cap_mib: 256 },
    Case { scopes_a_second: 1000, stages: 0, cap_mib: 256 },
    Case { scopes_a_second: 1000, stages: 0, cap_mib: 8 },
    Case { scopes_a_second: 1000, stages: 50, cap_mib: 256 },
    Case { scopes_a_second: 5000, stages: 0, cap_mib: 256 },
];

fn record(path: &Path, case: &Case) {
    let recorder = Recorder::new(path).with_max_bytes(case.cap_mib << 20);
    let scopes_a_step = SCOPES_A_STEP + u64::from(case.stages > 0);
    let steps = case.scopes_a_second * DURATION.as_secs() / scopes_a_step;
    tracing::subscriber::with_default(tracing_subscriber::registry().with(recorder), || {
        let start = Instant::now();
        for step in 0..steps {
            match step.checked_rem(case.stages) {
                Some(stage) => resource_scope!(format!("stage{stage}"), { train_step(step) }),
                None => train_step(step),
            }
            let due = DURATION.mul_f64((step + 1) as f64 / steps as f64);
            std::thread::sleep(due.saturating_sub(start.elapsed()));
        }
    });
}

/// Runs `job` under watch, until its end is on the screen. Returns the CPU time and peak RSS.
#[cfg(unix)]
fn watch(path: &Path, job: impl FnOnce() + Send) -> Result<(Duration, u64), Box<dyn Error>> {
    use std::io::{Read, Write};

    let (mut pty, pts) = pty_process::blocking::open()?;
    pty.resize(pty_process::Size::new(40, 120))?;
    let command = pty_process::blocking::Command::new(env!("CARGO_BIN_EXE_memtrace"));
    let mut child = command.arg("watch").arg(path).env("TERM", "xterm").spawn(pts)?;
    let mut emulator = vt100::Parser::new(40.try_into()?, 120.try_into()?, 0);
    std::thread::scope(|scope| {
        scope.spawn(job);
        let mut output = [0; 4096];
        while !emulator.screen().contents().contains("ended") {
            let count = pty.read(&mut output)?;
            emulator.process(&output[..count]);
        }
        pty.write_all(b"q")
    })?;
    support::wait(&mut child)
}

#[cfg(not(unix))]
fn watch(_: &Path, _: impl FnOnce()) -> Result<(Duration, u64), Box<dyn Error>> {
    Err("this benchmark needs a pseudo-terminal".into())
}

fn main() -> Result<(), Box<dyn Error>> {
    // `cargo test --all-targets` runs this too, without the flag.
    if !std::env::args().any(|argument| argument == "--bench") {
        return Ok(());
    }
    memtrace::register_probe(MadeUpDevice);
    println!("scopes a second  paths  cap in MiB  share of a core  peak RSS");
    for case in &CASES {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("run.jsonl");
        let (cpu, rss) = watch(&path, || record(&path, case))?;
        let Case { scopes_a_second, stages, cap_mib } = case;
        let paths = (stages * (SCOPES_A_STEP + 1)).max(SCOPES_A_STEP);
        // Of the job's planned time, so that a job that fell behind cannot flatter it.
        let (share, rss) =
            (100.0 * cpu.div_duration_f64(DURATION), rss as f64 / f64::from(1 << 20));
        println!("{scopes_a_second:15}  {paths:5}  {cap_mib:10}  {share:14.2}%  {rss:4.1} MiB");
    }
    Ok(())
}
