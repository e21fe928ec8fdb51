//! Times the command on long recordings: `cargo bench -p memtrace-cli [-- EVENTS...]`.
//!
//! The recordings come from the real recorder, with the heap, RSS and one made-up device in every
//! line. They go in a temporary folder and take about 1 GB for each million events.

use std::error::Error;
use std::hint::black_box;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use memtrace::layer::Recorder;
use memtrace::{Probe, ProbeError, Reading, resource_scope};
use tracing_subscriber::layer::SubscriberExt;

#[global_allocator]
static ALLOC: memtrace::Allocator = memtrace::Allocator::system();

const SCOPES_A_STEP: u64 = 4;

struct MadeUpDevice;

impl Probe for MadeUpDevice {
    fn name(&self) -> &'static str {
        "made-up:0"
    }

    fn read(&self) -> Result<Reading, ProbeError> {
        Ok(Reading::new(30 << 30).with_total(80 << 30).with_reserved(40 << 30))
    }
}

fn record(path: &Path, events: u64) {
    let recorder = Recorder::new(path).with_max_bytes(u64::MAX);
    tracing::subscriber::with_default(tracing_subscriber::registry().with(recorder), || {
        let buffer = |kib: u64| black_box(Vec::<u8>::with_capacity(kib as usize * 1024));
        for step in 0..events / SCOPES_A_STEP {
            let _step = resource_scope!("train_step", fields(step));
            let _activations = resource_scope!("forward", { buffer(64 + step % 61) });
            let _gradients = resource_scope!("backward", { buffer(64 + step % 37) });
            resource_scope!("optimizer", { drop(buffer(16)) });
        }
    });
}

/// Waits for a child, and returns its CPU time and its peak RSS in bytes.
#[cfg(unix)]
#[expect(unsafe_code, reason = "the standard library does not give a child's resource usage")]
fn wait(child: &mut std::process::Child) -> Result<(Duration, u64), Box<dyn Error>> {
    let mut status = 0;
    // SAFETY: `rusage` is plain integers, for which zero is valid.
    let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
    // SAFETY: both pointers are to live values of the right types, and the child is ours to reap.
    if unsafe { libc::wait4(child.id() as libc::pid_t, &raw mut status, 0, &raw mut usage) } < 0 {
        return Err(std::io::Error::last_os_error().into());
    }
    if status != 0 {
        return Err(format!("memtrace ended with wait status {status}").into());
    }
    let time = |it: libc::timeval| Duration::new(it.tv_sec as u64, it.tv_usec as u32 * 1000);
    let rss_unit = if cfg!(target_os = "macos") { 1 } else { 1024 };
    Ok((time(usage.ru_utime) + time(usage.ru_stime), usage.ru_maxrss as u64 * rss_unit))
}

#[cfg(not(unix))]
fn wait(_: &mut std::process::Child) -> Result<(Duration, u64), Box<dyn Error>> {
    Err("this benchmark needs wait4".into())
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
