//! Times the command on long recordings: `cargo bench -p memtrace-cli [-- EVENTS...]`.
//!
//! The recordings come from the real recorder, with the heap, RSS and one made-up device in every
//! line. They go in a temporary folder and take about 1 GB for each million events.

mod support;

use std::error::Error;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use memtrace::layer::Recorder;
use support::{MadeUpDevice, SCOPES_A_STEP, train_step, wait};
use tracing_subscriber::layer::SubscriberExt;

fn record(path: &Path, events: u64) {
    let recorder = Recorder::new(path).with_max_bytes(u64::MAX);
    tracing::subscriber::with_default(tracing_subscriber::registry().with(recorder), || {
        (0..events / SCOPES_A_STEP).for_each(train_step);
    });
}

fn main() -> Result<(), Box<dyn Error>> {
    let (flags, counts): (Vec<_>, Vec<_>) =
        std::env::args().skip(1).partition(|it| it.starts_with('-'));
    // `cargo test --all-targets` runs this too, without the flag.
    if !flags.iter().any(|flag| flag == "--bench") {
        return Ok(());
    }
    let mut counts = counts.iter().map(|count| count.parse()).collect::<Result<Vec<u64>, _>>()?;
    if counts.is_empty() {
        counts = vec![1_000_000, 10_000_000];
    }

    memtrace::register_probe(MadeUpDevice);
    let megabytes = |path: &Path| path.metadata().map(|file| file.len() as f64 / 1e6);
    for events in counts {
        let folder = tempfile::tempdir()?;
        let recording = folder.path().join("run.jsonl");
        record(&recording, events);
        println!("{events} events, {:.0} MB", megabytes(&recording)?);

        for arguments in ["report", "report --html report.html", "trace -o -"] {
            let mut command = Command::new(env!("CARGO_BIN_EXE_memtrace"));
            command.args(arguments.split(' ')).arg(&recording).current_dir(&folder);
            let start = Instant::now();
            let (cpu, rss) = wait(&mut command.stdout(Stdio::null()).spawn()?)?;
            let (wall, cpu) = (start.elapsed().as_secs_f64(), cpu.as_secs_f64());
            let rss = rss as f64 / f64::from(1 << 20);
            println!("  {arguments:26} {wall:6.2} s wall {cpu:6.2} s CPU {rss:6.1} MiB peak RSS");
        }
        println!("  the page is {:.2} MB", megabytes(&folder.path().join("report.html"))?);
    }
    Ok(())
}
