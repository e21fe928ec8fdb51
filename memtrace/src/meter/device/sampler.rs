//! Reads devices that keep no high-water mark, while a scope wants their peak.

use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use super::card::CardReading;
use super::history::History;
use super::registry;
use super::visit::Visit;
use memtrace_core::base::fork;
use memtrace_core::base::guard::Unmetered;
use memtrace_core::base::sync::Lock;
use memtrace_core::base::warning::warn_once;

const INTERVAL: Duration = Duration::from_millis(1);
/// A reading takes microseconds on most hosts and milliseconds on some. The sampler rests this many
/// times as long as it read, so that it never has the driver for more than 5% of the time.
const REST_FACTOR: u32 = 20;

#[derive(Default)]
struct Sampler {
    /// The thread, and the fork generation that it lives in.
    thread: Option<(u32, Thread)>,
    /// Each device with the number of open scopes that want it sampled.
    wanted: Vec<(&'static History, usize)>,
}

static SAMPLER: Lock<Sampler> = Lock::new(Sampler { thread: None, wanted: Vec::new() });

/// Keeps a device sampled for as long as it lives.
#[derive(Debug)]
pub(super) struct Sampling(&'static History);

impl Sampling {
    pub(super) fn of(history: &'static History) -> Self {
        let mut sampler = SAMPLER.lock();
        match sampler.wanted.iter_mut().find(|(other, _)| std::ptr::eq(*other, history)) {
            Some((_, scopes)) => *scopes += 1,
            None => sampler.wanted.push((history, 1)),
        }
        match &sampler.thread {
            Some((generation, thread)) if *generation == fork::generation() => thread.unpark(),
            _ => match thread::Builder::new().name("memtrace".into()).spawn(run) {
                Ok(handle) => sampler.thread = Some((fork::generation(), handle.thread().clone())),
                Err(error) => warn_once!("cannot start the thread that samples peaks: {error}"),
            },
        }
        Self(history)
    }
}

impl Drop for Sampling {
    fn drop(&mut self) {
        SAMPLER.lock().wanted.retain_mut(|(history, scopes)| {
            *scopes -= usize::from(std::ptr::eq(*history, self.0));
            *scopes > 0
        });
    }
}

fn run() {
    let _unmetered = Unmetered::begin();
    let mut rest = INTERVAL;
    loop {
        // First, since the scope that woke the thread has just taken a reading itself.
        thread::sleep(rest);
        let mut wanted: Vec<_> =
            SAMPLER.lock().wanted.iter().map(|(history, _)| *history).collect();
        // A pool may have come into use since the scope opened.
        wanted.retain(|history| !history.has_exact_peak());
        if wanted.is_empty() {
            thread::park();
            continue;
        }
        let started = Instant::now();
        wanted.into_iter().for_each(sample);
        rest = INTERVAL.max(started.elapsed() * REST_FACTOR);
    }
}

fn sample(history: &'static History) {
    let is_this = |other: &History| std::ptr::eq(other, history);
    if let Some(registered) = registry::probes(is_this).pop() {
        if registered.probe.allows_sampling() {
            history.read(&*registered.probe);
        }
    } else if let Some(visit) = Visit::begin(CardReading::OnlyIfNeeded, is_this) {
        for device in visit.devices() {
            history.read(&device);
        }
    }
}
