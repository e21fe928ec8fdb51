//! Times the example's step with memtrace and without.
//!
//! The difference is smaller than the noise between two runs, so two processes take steps in
//! turn, and whatever slows the machine slows both. A process also has luck of its own, in its
//! address layout and its random weights, that no number of steps averages out. So the unit of
//! the statistic is a pair of fresh processes, and the interval is over such pairs.

use std::env;
use std::error::Error;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const PAIRS: usize = 30;
/// Student's t for a two-sided 95% interval with `PAIRS - 1` degrees of freedom.
const T_95: f64 = 2.045;
const WARM_UP_STEPS: usize = 4;
const TIMED_STEPS: usize = 20;

fn main() -> Result<()> {
    let pairs = (0..PAIRS).map(|pair| time_pair(pair % 2)).collect::<Result<Vec<_>>>()?;
    let [with, without] = [0, 1].map(|side| mean(pairs.iter().map(|pair| pair[side].ln())).exp());

    let log_ratios = pairs.iter().map(|[with, without]| (with / without).ln());
    let centre = mean(log_ratios.clone());
    let squares = mean(log_ratios.map(|log_ratio| (log_ratio - centre).powi(2)));
    let margin = T_95 * (squares / (PAIRS - 1) as f64).sqrt();
    let [low, ratio, high] = [centre - margin, centre, centre + margin].map(f64::exp);

    println!("{PAIRS} pairs of processes, {TIMED_STEPS} steps each, in turn");
    println!("with memtrace {:.3} ms a step, without {:.3} ms", with / 1e6, without / 1e6);
    println!("ratio {ratio:.4}, 95% confidence interval {low:.4} to {high:.4}");
    println!("ROW {with:.0} {without:.0} {ratio:.4}");
    Ok(())
}

/// The mean nanoseconds of a step with memtrace and without. A median would hide a cost that is
/// paid only now and then.
fn time_pair(first: usize) -> Result<[f64; 2]> {
    let mut workers =
        [Worker::start(env!("CARGO_BIN_EXE_with"))?, Worker::start(env!("CARGO_BIN_EXE_without"))?];
    let mut totals = [0.0; 2];
    for step in 0..WARM_UP_STEPS + TIMED_STEPS {
        // Strictly in turn, so that each always finds the caches as the other left them.
        for side in [first, 1 - first] {
            let nanoseconds = workers[side].step()?;
            if step >= WARM_UP_STEPS {
                totals[side] += nanoseconds;
            }
        }
    }
    workers.into_iter().try_for_each(Worker::finish)?;
    Ok(totals.map(|total| total / TIMED_STEPS as f64))
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    values.sum::<f64>() / count
}

/// A process that takes a step when asked.
struct Worker {
    program: &'static str,
    child: Child,
    answers: BufReader<ChildStdout>,
}

impl Worker {
    fn start(program: &'static str) -> Result<Self> {
        // candle's threads spin while they wait, which takes cores from the other process and
        // makes a step's time the scheduler's. So there is one, unless the caller asks for more.
        let threads = env::var_os("RAYON_NUM_THREADS").unwrap_or_else(|| "1".into());
        let mut child = Command::new(program)
            .env("RAYON_NUM_THREADS", threads)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let answers = BufReader::new(child.stdout.take().ok_or("no pipe from the worker")?);
        Ok(Self { program, child, answers })
    }

    fn step(&mut self) -> Result<f64> {
        self.child.stdin.as_mut().ok_or("no pipe to the worker")?.write_all(b"\n")?;
        let mut answer = String::new();
        if self.answers.read_line(&mut answer)? == 0 {
            return Err(format!("{} ended in the middle of a step", self.program).into());
        }
        Ok(answer.trim().parse()?)
    }

    /// Closes the worker's input, which ends it.
    fn finish(mut self) -> Result<()> {
        match self.child.wait()? {
            status if status.success() => Ok(()),
            status => Err(format!("{} ended with {status}", self.program).into()),
        }
    }
}
