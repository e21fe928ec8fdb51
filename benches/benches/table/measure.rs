//! How each kind of row is measured.

use std::path::Path;
use std::process::{Command, Stdio};

use cuda_tests::StandIn;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

/// A worker's program, and the case to give it.
pub type Worker = (&'static str, &'static str);

const ROUNDS: usize = 11;
const SLOW_ROUNDS: usize = 3;
const MIB: f64 = 1024.0 * 1024.0;

pub struct Measured {
    pub ours: String,
    pub theirs: String,
    pub ratio: f64,
}

/// A number to three digits, or four just above 1, where a percent matters.
pub fn digits(value: f64) -> String {
    let decimals = [100.0, 10.0, 1.1, 0.1].into_iter().filter(|&below| value < below).count();
    let decimals = if (0.1..0.99).contains(&value) { 2 } else { decimals.min(3) };
    format!("{value:.decimals$}")
}

fn time(nanos: f64) -> String {
    let units = [(1e9, "s"), (1e6, "ms"), (1e3, "µs")];
    let (size, unit) = units.into_iter().find(|&(size, _)| nanos >= size).unwrap_or((1.0, "ns"));
    format!("{} {unit}", digits(nanos / size))
}

/// The numbers on the last line that a command prints.
fn numbers(command: &mut Command) -> Vec<f64> {
    let output = command.stderr(Stdio::inherit()).output().expect("the command starts");
    assert!(output.status.success(), "{command:?} ended with {}", output.status);
    let stdout = String::from_utf8_lossy(&output.stdout);
    let last = stdout.lines().last().unwrap_or_default();
    last.split_whitespace().filter_map(|word| word.parse().ok()).collect()
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// Measures two things in turn, so that whatever slows the machine slows both, and takes the
/// median of each and of the rounds' ratios.
fn in_turn(rounds: usize, ours: impl Fn() -> f64, theirs: impl Fn() -> f64) -> Measured {
    let round = |round: usize| {
        if round.is_multiple_of(2) {
            (ours(), theirs())
        } else {
            let theirs = theirs();
            (ours(), theirs)
        }
    };
    let (ours, theirs): (Vec<_>, Vec<_>) = (0..rounds).map(round).unzip();
    let ratio = median(ours.iter().zip(&theirs).map(|(ours, theirs)| ours / theirs).collect());
    Measured { ours: time(median(ours)), theirs: time(median(theirs)), ratio }
}

fn run((program, case): Worker) -> f64 {
    numbers(Command::new(program).arg(case).env("HOTPATH_METRICS_SERVER_OFF", "1"))[0]
}

pub fn interleaved(ours: Worker, theirs: Worker) -> Measured {
    in_turn(ROUNDS, || run(ours), || run(theirs))
}

pub fn recorded_bytes(worker: Worker, allowed: f64) -> Measured {
    let bytes = run(worker);
    Measured {
        ours: format!("{bytes:.0} B"),
        theirs: format!("{allowed} B"),
        ratio: bytes / allowed,
    }
}

pub fn against(worker: Worker, rounds: usize, allowed_nanos: f64) -> Measured {
    in_turn(rounds, || run(worker), || allowed_nanos)
}

/// Sets a worker under a profiler, which is given a file to write, beside the worker alone.
fn under(profiler: impl Fn(&Path) -> Command, worker: Worker) -> Measured {
    let ours = || {
        let folder = tempfile::tempdir().expect("a temporary directory");
        let mut command = profiler(&folder.path().join("run"));
        let output = command.args([worker.0, worker.1]).output().expect("the profiler starts");
        let stdout = String::from_utf8_lossy(&output.stdout);
        stdout.lines().find_map(|line| line.parse().ok()).expect("the worker prints its time")
    };
    in_turn(5, ours, || run(worker))
}

pub fn under_memtrace(worker: Worker) -> Measured {
    let profiler = |file: &Path| {
        let mut cargo = cargo("..");
        cargo.args(["run", "--release", "-p", "memtrace-cli", "--", "run", "-o"]).arg(file);
        cargo
    };
    under(profiler, worker)
}

pub fn under_heaptrack(worker: Worker) -> Measured {
    let profiler = |file: &Path| {
        let mut heaptrack = Command::new("heaptrack");
        heaptrack.arg("-o").arg(file);
        heaptrack
    };
    under(profiler, worker)
}

/// What a case of the listener's gives on the simulated driver.
fn on_stand_in(case: &str) -> f64 {
    let stand_in = StandIn::new("books=0").with_cupti();
    numbers(stand_in.apply(Command::new(env!("CARGO_BIN_EXE_on_stand_in")).arg(case)))[0]
}

pub fn interleaved_on_stand_in(ours: &str, theirs: &str) -> Measured {
    in_turn(ROUNDS, || on_stand_in(ours), || on_stand_in(theirs))
}

pub fn listeners_time(allowed_nanos: f64) -> Measured {
    in_turn(ROUNDS, || on_stand_in("heard:1") - on_stand_in("empty"), || allowed_nanos)
}

pub fn listeners_room(allowed_mib: f64) -> Measured {
    let mib = on_stand_in("million") / MIB;
    let [ours, theirs] = [mib, allowed_mib].map(|mib| format!("{} MiB", digits(mib)));
    Measured { ours, theirs, ratio: mib / allowed_mib }
}

fn cargo(directory: &str) -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(directory)).arg("--quiet");
    cargo
}

/// `stacks` is the value of `MEMTRACE_STACKS`.
pub fn candle_step(stacks: &str) -> Measured {
    let mut cargo = cargo("../adapters/candle");
    cargo.args(["bench", "-p", "candle-overhead", "--bench", "step"]);
    let row = numbers(cargo.env("MEMTRACE_STACKS", stacks));
    Measured { ours: time(row[0]), theirs: time(row[1]), ratio: row[2] }
}

/// An adapter's benchmark, which needs the variables that `adapters/install` prints.
pub fn adapter(name: &str, bench: &str) -> Measured {
    let with = |switch: &str| {
        let mut cargo = cargo(&format!("../adapters/{name}"));
        cargo.args(["bench", "--bench", bench]).env("MEMTRACE", switch).env("RUST_LOG", "warn");
        numbers(&mut cargo)[0]
    };
    in_turn(ROUNDS, || with("on"), || with("off"))
}

pub fn build_time() -> Measured {
    let cpu_nanos = || {
        let usage = getrusage(UsageWho::RUSAGE_CHILDREN).expect("the children's usage is known");
        (usage.user_time() + usage.system_time()).num_nanoseconds() as f64
    };
    let build = |app: &str| {
        let (target, before) = (tempfile::tempdir().expect("a temporary directory"), cpu_nanos());
        numbers(
            cargo(".").args(["build", "--release", "-p", app, "--target-dir"]).arg(target.path()),
        );
        cpu_nanos() - before
    };
    in_turn(SLOW_ROUNDS, || build("with-memtrace"), || build("with-hotpath"))
}
