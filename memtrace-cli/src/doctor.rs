//! `memtrace doctor`: checks what the CUDA backend assumes against this machine's driver.
//!
//! This process only directs. Everything that calls the driver runs in a child, one for each
//! check, so a crash, a hang or a ruined context costs that check and no other.

mod answer;
mod checks;
mod child;
mod cupti;
mod diagnosis;
mod event;
mod gpu;
mod survey;
mod text;
mod timing;
mod wait;
mod work;

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use answer::Stop;
use checks::{CHECKS, DRIVER_STARTS};
use child::Children;
use cupti::Cupti;
use diagnosis::{Diagnosis, Finding};
use survey::Survey;
use timing::Timing;

use crate::output::unless_pipe_closed;

/// The jobs that a child can be given, besides a check.
const SURVEY: &str = "survey";
const CUPTI: &str = "cupti";
const WAIT: &str = "wait";
const TIMING: &str = "timing";

/// Check this machine's CUDA driver against what memtrace assumes of it
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The CUDA ordinal of the device to check
    #[arg(long, value_name = "N", default_value_t = 0)]
    device: u16,
    /// Print JSON, to paste into a bug report.
    ///
    /// Beside what the text says of the machine, it has "checks", each with a "status" of pass, fail or
    /// skipped, and "timings". "simulated" is true on the stand-in for a driver.
    #[arg(long)]
    json: bool,
    /// Fail a check that takes longer than this
    #[arg(long, value_name = "SECONDS", default_value_t = 30)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,
    /// Do one job as the doctor's child.
    #[arg(long, hide = true)]
    job: Option<String>,
}

/// Runs the checks and prints what they found. The exit code is 1 if one failed.
///
/// # Errors
///
/// When there are devices but not the one asked for, a child cannot be started, or standard
/// output cannot be written.
pub fn run(args: Args) -> io::Result<ExitCode> {
    let Args { device, json, timeout, job } = args;
    if let Some(job) = job {
        return work(&job, device).map(|()| ExitCode::SUCCESS);
    }

    let children = Children { device, timeout: Duration::from_secs(timeout.into()) };
    let diagnosis = if json {
        let diagnosis = diagnose(&children, &mut io::sink())?;
        writeln!(Unread(io::stdout()), "{}", serde_json::to_string_pretty(&diagnosis)?)?;
        diagnosis
    } else {
        diagnose(&children, &mut Unread(io::stdout()))?
    };
    Ok(ExitCode::from(u8::from(diagnosis.checks.iter().any(Finding::failed))))
}

/// Carries on when its reader has gone, since the exit code must still say whether a check failed.
struct Unread(io::Stdout);

impl Write for Unread {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Ok(unless_pipe_closed(self.0.write(bytes))?.unwrap_or(bytes.len()))
    }

    fn flush(&mut self) -> io::Result<()> {
        unless_pipe_closed(self.0.flush()).map(drop)
    }
}

/// Writes each finding to `out` as it comes, since a real driver takes a while to start.
fn diagnose(children: &Children, out: &mut impl Write) -> io::Result<Diagnosis> {
    let (survey, started) =
        children.ask(SURVEY)?.unwrap_or_else(|stop| (Survey::default(), Err(stop)));
    survey.require(children.device)?;
    let mut diagnosis = Diagnosis {
        memtrace: env!("CARGO_PKG_VERSION"),
        os: std::env::consts::OS,
        arch: std::env::consts::ARCH,
        survey,
        cupti: children.ask(CUPTI)?.unwrap_or_else(Cupti::broken),
        waits_for: children.ask(WAIT)?.ok(),
        memory_limit_bytes: memtrace_core::base::system::memory_limit(),
        rank: memtrace::rank(),
        checked_device: children.device,
        checks: Vec::new(),
        timings: Vec::new(),
    };
    text::machine(out, &diagnosis)?;

    let obstacle = match &started {
        Ok(()) => None,
        Err(Stop::Fail { .. }) => Some(Stop::skip("the driver did not start")),
        Err(skipped) => Some(skipped.clone()),
    };
    let mut record = |finding| {
        text::finding(out, &finding)?;
        diagnosis.checks.push(finding);
        io::Result::Ok(())
    };
    record(Finding::new(&DRIVER_STARTS, started))?;
    for check in CHECKS {
        let answer = match &obstacle {
            None => children.ask(check.name)?,
            Some(stop) => Err(stop.clone()),
        };
        record(Finding::new(check, answer))?;
    }

    let timings = match obstacle {
        None => children.ask::<Vec<Timing>>(TIMING)?,
        Some(stop) => Err(stop),
    };
    text::timings(out, timings.as_deref())?;
    diagnosis.timings = timings.unwrap_or_default();
    text::totals(out, &diagnosis)?;
    Ok(diagnosis)
}

/// A child's whole life.
fn work(job: &str, device: u16) -> io::Result<()> {
    memtrace_cuda::load();
    match (job, CHECKS.iter().find(|check| check.name == job)) {
        (SURVEY, _) => child::answer(&Ok((Survey::take(), (DRIVER_STARTS.run)(device)))),
        (CUPTI, _) => child::answer(&Ok(Cupti::find())),
        (WAIT, _) => child::answer(&wait::of_a_default_scope(device)),
        (TIMING, _) => child::answer(&timing::measure(device)),
        (_, Some(check)) => child::answer(&(check.run)(device)),
        (_, None) => Err(io::Error::other(format!("the doctor has no job named {job:?}"))),
    }
}
