//! The rows of the table. Each runs other processes, so that a crash or a hang fails that row alone.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

/// Its name, and what gives its result from the first device's diagnosis.
type Row = (&'static str, fn(&Value) -> Result<String>);

pub const ROWS: &[Row] = &[
    ("`memtrace doctor`", doctor),
    ("The listener, against the pool's own counters", |_| scenario("pool", &[])),
    ("The listener, on memory beside the pool", |_| scenario("beside", &[])),
    ("Scopes in graph captures, with CUPTI", |_| scenario("heard-captures", &[])),
    ("Scopes in graph captures, without CUPTI", |_| {
        scenario("captures", &[("MEMTRACE_CUPTI", "off")])
    }),
    ("`memtrace run` on a CUDA program", |_| launch()),
    ("The cost of a step that is bound by launches", |_| cost("small-steps")),
    ("The cost of a step that is bound by the GPU", |_| cost("large-steps")),
];

/// The checks that can pass without a usable device.
const DRIVER_ALONE: [&str; 4] =
    ["driver-starts", "required-symbols", "uninitialised", "listener-start"];

/// If one process of every row hangs, the table still comes within ten minutes.
const PATIENCE: &str = "60s";

fn neighbour(name: &str) -> Result<PathBuf> {
    let path = std::env::current_exe()?.with_file_name(name);
    ensure!(path.is_file(), "{} has not been built", path.display());
    Ok(path)
}

fn command(name: &str) -> Result<Command> {
    let mut command = Command::new("timeout");
    command.args(["--verbose", "--kill-after=5s", PATIENCE]).arg(neighbour(name)?);
    Ok(command)
}

fn printed_by(command: &mut Command) -> Result<String> {
    let output = command.output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

fn scenario(name: &str, variables: &[(&str, &str)]) -> Result<String> {
    printed_by(command("gpu-checks")?.args(["--scenario", name]).envs(variables.iter().copied()))
}

pub fn diagnose(device: usize) -> Result<Value> {
    let output = command("memtrace")?
        .args(["doctor", "--json", "--device", &device.to_string()])
        .output()?;
    serde_json::from_slice(&output.stdout).with_context(|| {
        format!("the doctor gave no answer: {}", String::from_utf8_lossy(&output.stderr))
    })
}

fn doctor(machine: &Value) -> Result<String> {
    let mut results = vec![judge(machine)?];
    for device in 1..machine["devices"].as_array().map_or(0, Vec::len) {
        results.push(judge(&diagnose(device)?)?);
    }
    Ok(results.join(". "))
}

fn judge(diagnosis: &Value) -> Result<String> {
    let device = &diagnosis["checked_device"];
    let checks = diagnosis["checks"].as_array().context("there are no checks")?;
    let (skipped, ran): (Vec<_>, Vec<_>) =
        checks.iter().partition(|check| check["status"] == "skipped");
    let failed: Vec<_> =
        ran.iter().filter(|check| check["status"] != "pass").map(ToString::to_string).collect();
    ensure!(failed.is_empty(), "cuda:{device}: {}", failed.join(", "));
    ensure!(
        ran.iter().any(|check| DRIVER_ALONE.iter().all(|name| check["name"] != *name)),
        "cuda:{device}: every check of the device was skipped"
    );
    let skipped: Vec<_> = skipped.iter().filter_map(|check| check["name"].as_str()).collect();
    let rest = if skipped.is_empty() {
        String::new()
    } else {
        format!(", and {} were skipped", skipped.join(", "))
    };
    Ok(format!("cuda:{device}: {} of {} checks pass{rest}", ran.len(), checks.len()))
}

fn launch() -> Result<String> {
    let folder = tempfile::tempdir()?;
    let recording = folder.path().join("run.jsonl");
    printed_by(
        command("memtrace")?
            .args(["run", "-o"])
            .arg(&recording)
            .arg("--")
            .arg(neighbour("plain-cuda")?),
    )?;
    let report: Value = serde_json::from_str(&printed_by(
        command("memtrace")?.args(["report", "--json"]).arg(&recording),
    )?)?;
    let peaks = report["runs"][0]["peaks"].as_array().context("the report has no peaks")?;
    let peak =
        peaks.iter().find(|peak| peak["device"] == "cuda:0").context("cuda:0 has no peak")?;
    ensure!(
        peak["bytes"] == 192 << 20 && peak["exact"] == true,
        "expected exactly 192 MiB, found {peak}"
    );
    Ok("The peak is the program's 192 MiB, to the byte".to_owned())
}

/// Sets the step with scopes beside the same step with memtrace off, in turn.
fn cost(steps: &str) -> Result<String> {
    let time = |variables| Ok::<f64, anyhow::Error>(scenario(steps, variables)?.parse()?);
    let mut rounds = [const { Vec::new() }; 3];
    for _ in 0..5 {
        let untracked = time(&[("MEMTRACE", "off")])?;
        let figures = [
            untracked,
            time(&[])? / untracked,
            time(&[("MEMTRACE_SYNC", "deferred")])? / untracked,
        ];
        rounds.iter_mut().zip(figures).for_each(|(round, figure)| round.push(figure));
    }
    let [seconds, default, deferred] = rounds.map(|mut figures| {
        figures.sort_by(f64::total_cmp);
        figures[figures.len() / 2]
    });
    Ok(format!(
        "{:.2} ms untracked, {default:.3}× by default and {deferred:.3}× deferred",
        seconds * 1e3
    ))
}
