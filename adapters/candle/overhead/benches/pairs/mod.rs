//! Times a step with memtrace and without.
//!
//! The difference is smaller than the noise between two runs, so two processes take steps in
//! turn, and whatever slows the machine slows both. A process also has luck of its own, in its
//! address layout and its random weights, that no number of steps averages out. So the unit of
//! the statistic is a pair of fresh processes, and the interval is over such pairs.

use std::error::Error;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::{env, fmt};

pub type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// What is timed.
pub struct Case {
    /// The workers with memtrace and without.
    pub programs: [&'static str; 2],
    /// The sequences in a batch, if not the example's number.
    pub batch: Option<usize>,
    /// How many steps are queued before the device is waited for.
    pub steps_a_turn: usize,
    /// For both processes' environment.
    pub variables: &'static [(&'static str, &'static str)],
}

/// How much is timed.
pub struct Effort {
    pub pairs: usize,
    /// Student's t for a two-sided 95% interval with `pairs - 1` degrees of freedom.
    t_95: f64,
    warm_up_turns: usize,
    pub timed_turns: usize,
}

impl Effort {
    /// In full under `cargo bench`, in fewer pairs with `--short`, and otherwise only enough to run everything once.
    pub fn asked_for() -> Self {
        let is_given = |flag| env::args().any(|argument| argument == flag);
        if is_given("--short") {
            // A process takes seconds to start on a GPU, and its turns vary less.
            Self { pairs: 8, t_95: 2.365, warm_up_turns: 4, timed_turns: 20 }
        } else if is_given("--bench") {
            Self { pairs: 30, t_95: 2.045, warm_up_turns: 4, timed_turns: 20 }
        } else {
            Self { pairs: 2, t_95: 12.706, warm_up_turns: 0, timed_turns: 1 }
        }
    }
}

pub struct Comparison {
    pub with_ns: f64,
    pub without_ns: f64,
    pub ratio: f64,
    /// The ends of the ratio's 95% confidence interval.
    pub low: f64,
    pub high: f64,
}

/// As cells of a table.
impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { with_ns, without_ns, ratio, low, high } = self;
        let [with, without] = [with_ns, without_ns].map(|ns| ns / 1e6);
        write!(f, "{with:.2} ms | {without:.2} ms | {ratio:.3}× | {low:.3} to {high:.3}")
    }
}

pub fn compare(case: &Case, effort: &Effort) -> Result<Comparison> {
    let pairs = (0..effort.pairs).map(|pair| time_pair(case, effort, pair % 2));
    let pairs = pairs.collect::<Result<Vec<_>>>()?;
    let [with_ns, without_ns] =
        [0, 1].map(|side| mean(pairs.iter().map(|pair| pair[side].ln())).exp());

    let log_ratios = pairs.iter().map(|[with, without]| (with / without).ln());
    let centre = mean(log_ratios.clone());
    let squares = mean(log_ratios.map(|log_ratio| (log_ratio - centre).powi(2)));
    let margin = effort.t_95 * (squares / (effort.pairs - 1) as f64).sqrt();
    let [low, ratio, high] = [centre - margin, centre, centre + margin].map(f64::exp);
    Ok(Comparison { with_ns, without_ns, ratio, low, high })
}

/// The mean nanoseconds of a step with memtrace and without. A median would hide a cost that is
/// paid only now and then.
fn time_pair(case: &Case, effort: &Effort, first: usize) -> Result<[f64; 2]> {
    let [with, without] = case.programs;
    let mut workers = [Worker::start(with, case)?, Worker::start(without, case)?];
    let mut totals = [0.0; 2];
    for turn in 0..effort.warm_up_turns + effort.timed_turns {
        // Strictly in turn, so that each always finds the caches as the other left them.
        for side in [first, 1 - first] {
            let nanoseconds = workers[side].take_turn()?;
            if turn >= effort.warm_up_turns {
                totals[side] += nanoseconds;
            }
        }
    }
    workers.into_iter().try_for_each(Worker::finish)?;
    Ok(totals.map(|total| total / effort.timed_turns as f64))
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    values.sum::<f64>() / count
}

/// A process that takes a turn when asked.
struct Worker {
    program: &'static str,
    child: Child,
    answers: BufReader<ChildStdout>,
}

impl Worker {
    fn start(program: &'static str, case: &Case) -> Result<Self> {
        // candle's threads spin while they wait, which takes cores from the other process and
        // makes a step's time the scheduler's. So there is one, unless the caller asks for more.
        let threads = env::var_os("RAYON_NUM_THREADS").unwrap_or_else(|| "1".into());
        let mut child = Command::new(program)
            .env("RAYON_NUM_THREADS", threads)
            .envs(case.variables.iter().copied())
            .arg(case.steps_a_turn.to_string())
            .args(case.batch.map(|size| size.to_string()))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let answers = BufReader::new(child.stdout.take().ok_or("no pipe from the worker")?);
        Ok(Self { program, child, answers })
    }

    /// The mean nanoseconds of its steps.
    fn take_turn(&mut self) -> Result<f64> {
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
