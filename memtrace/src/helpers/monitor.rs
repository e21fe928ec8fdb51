//! The machine's memory, every so many iterations.

use std::fmt::{self, Display, Formatter};
use std::num::NonZero;

use super::log::printed_without_subscriber;
use crate::helpers::error::InvalidArgument;
use crate::meter::process;
use crate::publish::event_fields::target;
use memtrace_core::base::guard::Unmetered;
use memtrace_core::base::system::{self, Usage};
use memtrace_core::base::{env, rank};
use memtrace_core::heap;
use memtrace_format::units::{Bytes, Printable, percent};

/// Logs the system's memory and swap, and the process's, every so many iterations of a loop.
///
/// ```
/// let monitor = memtrace::Monitor::every(50)?;
/// for index in 0..100 {
///     // ... train on one batch ...
///     monitor.after_iter("train", index); // logs after the 50th and the 100th
/// }
/// # Ok::<(), memtrace::InvalidArgument>(())
/// ```
///
/// Each time it emits one event with the target `memtrace::monitor`, or prints its line if there
/// is no subscriber. Its fields are `phase`, `index`, `rank`, `rss_bytes`, `process_heap_bytes`, and for
/// `memory` and `swap` each, `_total_bytes`, `_used_bytes`, `_used_pct`, `_available_bytes` and
/// `_available_pct`.
///
/// What is available is the kernel's `MemAvailable`, and the rest is used. In a container with a tighter
/// limit, that is the total, and what is used is the cgroup's usage less its inactive file cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Monitor {
    interval: NonZero<usize>,
}

/// Logs every 50 iterations.
impl Default for Monitor {
    fn default() -> Self {
        Self { interval: const { NonZero::new(50).unwrap() } }
    }
}

impl Monitor {
    /// A monitor that logs once in `iterations`.
    ///
    /// # Errors
    ///
    /// When `iterations` is 0.
    pub fn every(iterations: usize) -> Result<Self, InvalidArgument> {
        let error =
            || InvalidArgument("a monitor's interval must be at least 1 iteration, not 0".into());
        Ok(Self { interval: NonZero::new(iterations).ok_or_else(error)? })
    }

    /// Call it after each iteration, with the loop's name, such as `train`, `validation` or `test`,
    /// and the iteration's index from 0. It logs when `index + 1` is a multiple of the interval.
    pub fn after_iter(&self, phase: &str, index: usize) {
        if index % self.interval != self.interval.get() - 1 || env::is_off() {
            return;
        }
        let _unmetered = Unmetered::begin();
        let (memory, swap) = system::memory_and_swap();
        let (rss, heap) = (process::rss_bytes(), heap::process_bytes());
        let line = Line { phase, index, memory, swap, rss, heap };
        if printed_without_subscriber(&line) {
            return;
        }
        tracing::info!(
            target: target::MONITOR,
            phase,
            index,
            rank = rank::in_job(),
            memory_total_bytes = memory.map(|memory| memory.total),
            memory_used_bytes = memory.map(|memory| memory.used),
            memory_used_pct = memory.and_then(used_pct),
            memory_available_bytes = memory.map(|memory| memory.available),
            memory_available_pct = memory.and_then(available_pct),
            swap_total_bytes = swap.map(|swap| swap.total),
            swap_used_bytes = swap.map(|swap| swap.used),
            swap_used_pct = swap.and_then(used_pct),
            swap_available_bytes = swap.map(|swap| swap.available),
            swap_available_pct = swap.and_then(available_pct),
            rss_bytes = rss,
            process_heap_bytes = heap,
            "{line}"
        );
    }
}

fn used_pct(usage: Usage) -> Option<f64> {
    percent(usage.used as f64, usage.total)
}

fn available_pct(usage: Usage) -> Option<f64> {
    percent(usage.available as f64, usage.total)
}

struct Line<'a> {
    phase: &'a str,
    index: usize,
    memory: Option<Usage>,
    swap: Option<Usage>,
    rss: Option<u64>,
    heap: Option<u64>,
}

impl Display for Line<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{} iteration {}", Printable(self.phase), self.index as u128 + 1)?;
        for (name, usage) in [("memory", self.memory), ("swap", self.swap)] {
            let Some(usage) = usage else { continue };
            match used_pct(usage).zip(available_pct(usage)) {
                Some((used, available)) => write!(
                    f,
                    "  {name} {} used ({used:.1}%), {} available ({available:.1}%)",
                    Bytes(usage.used),
                    Bytes(usage.available),
                )?,
                None => write!(f, "  no {name}")?,
            }
        }
        for (name, bytes) in [("RSS", self.rss), ("heap", self.heap)] {
            bytes.map_or(Ok(()), |bytes| write!(f, "  {name} {}", Bytes(bytes)))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_line_names_the_phase_and_has_no_percentage_of_no_swap() {
        let memory = Some(Usage { total: 8 << 30, used: 2 << 30, available: 6 << 30 });
        let swap = Some(Usage { total: 0, used: 0, available: 0 });
        let line =
            Line { phase: "validation", index: 49, memory, swap, rss: Some(1 << 30), heap: None };
        assert_eq!(
            line.to_string(),
            "validation iteration 50  memory 2.00 GiB used (25.0%), 6.00 GiB available (75.0%)  \
             no swap  RSS 1.00 GiB"
        );
        let with_swap = Line { swap: memory, ..line }.to_string();
        assert!(with_swap.contains("swap 2.00 GiB used (25.0%), 6.00 GiB available (75.0%)"));
    }
}
