//! Kills a recording process at random moments, and checks what it left.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, fs, thread};

use memtrace::layer::Recorder;
use memtrace::resource_scope;
use serde_json::Value;
use tracing_subscriber::prelude::*;

use crate::{Result, require};

/// The argument that makes this program the one to be killed.
pub const VICTIM: &str = "--victim";
const THREADS: u64 = 3;
/// Small, so that many kills land while the file is being trimmed.
const CAP_BYTES: u64 = 256 << 10;

/// Says on standard output, after each scope, that it has finished.
pub fn run_until_killed(recording: &str) -> ! {
    tracing_subscriber::registry().with(Recorder::new(recording).with_max_bytes(CAP_BYTES)).init();
    let _job = resource_scope!("job");
    for worker in 0..THREADS {
        thread::spawn(move || {
            for call in 0..u64::MAX {
                resource_scope!("step", fields(worker, call), {});
                println!("{worker} {call}");
            }
        });
    }
    loop {
        thread::park();
    }
}

pub fn run(kills: u32) -> Result {
    let mut random = fastrand::Rng::with_seed(1);
    let (mut checked, mut trimmed, mut while_trimming) = (0, 0, 0);
    for _ in 0..kills {
        let directory = tempfile::tempdir()?;
        let recording = directory.path().join("run.jsonl");
        // By calls first, so that a slow machine reaches the cap too.
        let (calls, delay) = (random.u32(1..2000), Duration::from_micros(random.u64(0..10_000)));
        let finished = kill_after(&recording, calls, delay)?;
        let (recorded, was_trimmed) = check(&recording, &finished)?;
        check_totals(&recording, &finished)?;
        checked += recorded;
        while_trimming += u32::from(directory.path().read_dir()?.count() > 1);
        trimmed += u32::from(was_trimmed);
    }
    println!(
        "{kills} kills: every recording opened, with {checked} finished scopes; {trimmed} had reached the cap, \
         and {while_trimming} were writing a checkpoint"
    );
    require(trimmed > 0, "no recording reached its cap")
}

/// Each worker's finished calls, as it had announced them.
fn kill_after(recording: &Path, calls: u32, delay: Duration) -> Result<Vec<(u64, u64)>> {
    let mut victim = Command::new(env::current_exe()?)
        .arg(VICTIM)
        .arg(recording)
        .stdout(Stdio::piped())
        .spawn()?;
    let (mut stdout, mut said) =
        (BufReader::new(victim.stdout.take().ok_or("no pipe")?), String::new());
    for _ in 0..calls {
        stdout.read_line(&mut said)?;
    }
    let reader = thread::spawn(move || stdout.read_to_string(&mut said).map(|_| said));
    thread::sleep(delay);
    victim.kill()?;
    victim.wait()?;
    let said = reader.join().map_err(|_| "the reader panicked")??;
    let parse = |line: &str| {
        let (worker, call) = line.strip_suffix('\n')?.split_once(' ')?;
        worker.parse().ok().zip(call.parse().ok())
    };
    Ok(said.split_inclusive('\n').filter_map(parse).collect())
}

/// What `memtrace report` prints, which must come without a warning.
fn report(recording: &Path, options: &[&str]) -> Result<String> {
    let tool = env::current_exe()?.with_file_name("memtrace");
    let report = Command::new(&tool).arg("report").args(options).arg(recording).output();
    let report = report.map_err(|error| format!("cannot run {}: {error}", tool.display()))?;
    let is_clean = report.status.success() && report.stderr.is_empty();
    require(is_clean, &String::from_utf8_lossy(&report.stderr))?;
    Ok(String::from_utf8(report.stdout)?)
}

/// Whatever the cap has removed, the report counts each finished call once.
fn check_totals(recording: &Path, finished: &[(u64, u64)]) -> Result {
    let run = serde_json::from_str::<Value>(&report(recording, &["--json"])?)?["runs"][0].take();
    require(run["partial"] == false, "no checkpoint stands in for the records that are gone")?;
    let (calls, announced) = (run["scopes"][0]["calls"].as_u64(), finished.len() as u64);
    // Each worker may have finished one more than it had the time to announce.
    let is_right = calls.is_some_and(|calls| (announced..=announced + THREADS).contains(&calls));
    require(is_right, &format!("{announced} calls were announced, and {calls:?} are counted"))
}

/// How many finished scopes the recording holds, and whether it had been trimmed.
fn check(recording: &Path, finished: &[(u64, u64)]) -> Result<(usize, bool)> {
    let text = report(recording, &[])?;
    require(text.contains("open when the run ended: job"), "the open scope is missing")?;

    let text = fs::read_to_string(recording)?;
    let whole_lines = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    let lines =
        whole_lines.map(serde_json::from_str).collect::<serde_json::Result<Vec<Value>>>()?;
    let was_trimmed = lines.iter().any(|line| line["type"] == "dropped");
    require(!was_trimmed || text.len() as u64 > CAP_BYTES / 3, "trimming removed too much")?;

    let mut total = 0;
    for worker in 0..THREADS {
        let fields =
            lines.iter().map(|line| &line["fields"]).filter(|fields| fields["worker"] == worker);
        let recorded: Vec<_> = fields.filter_map(|fields| fields["call"].as_u64()).collect();
        let last_finished = finished.iter().rfind(|(by, _)| *by == worker).map(|(_, call)| call);
        // Only the cap may remove a scope, and it takes the oldest: perhaps all of a starved worker's.
        require(recorded.windows(2).all(|pair| pair[0] + 1 == pair[1]), "a scope is missing")?;
        require(
            was_trimmed || recorded.first().is_none_or(|&first| first == 0),
            "the first are missing",
        )?;
        require(
            recorded.last() >= last_finished || (was_trimmed && recorded.is_empty()),
            "the last are missing",
        )?;
        total += recorded.len();
    }
    Ok((total, was_trimmed))
}
