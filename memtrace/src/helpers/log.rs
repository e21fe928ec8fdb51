//! Lines that a job prints once, not once for each rank.

use std::fmt::Display;

use crate::meter::device;
use crate::publish;
use crate::publish::event_fields::target;
use memtrace_core::base::guard::Unmetered;
use memtrace_core::base::{env, rank, stderr};
use memtrace_format::units::{Gib, Printable};

/// Logs what is used on each card that this process uses, by any process, and the card's total:
/// `after load: 12.30 GiB / 79.65 GiB`.
///
/// It logs on rank 0, or on those in `MEMTRACE_PRINT_RANKS`: as an event with the target
/// `memtrace::log`, or on standard error if there is no subscriber.
///
/// ```
/// memtrace::log_gpu_memory("after load");
/// ```
pub fn log_gpu_memory(prefix: &str) {
    if !is_on() {
        return;
    }
    let _unmetered = Unmetered::begin();
    let prefix = Printable(prefix);
    let cards: Vec<_> = (device::read_all().into_iter())
        .filter_map(|(name, reading)| Some((name, Gib(reading.card_used?), Gib(reading.total?))))
        .collect();
    match cards[..] {
        [] => log(format_args!("{prefix}: no CUDA device in use")),
        [(_, used, total)] => log(format_args!("{prefix}: {used} / {total}")),
        _ => {
            for (name, used, total) in cards {
                log(format_args!("{prefix}: {used} / {total} on {name}"));
            }
        }
    }
}

fn is_on() -> bool {
    rank::prints() && !env::is_off()
}

pub(super) fn log(line: impl Display) {
    let _unmetered = Unmetered::begin();
    if is_on() && !printed_without_subscriber(&line) {
        tracing::info!(target: target::LOG, "{line}");
    }
}

/// A program that asks for a line should see it, even if it has never heard of subscribers.
pub(super) fn printed_without_subscriber(line: &impl Display) -> bool {
    let has_none = !publish::has_subscriber();
    if has_none && rank::prints() {
        stderr::write_line(&format!("{}{line}\n", rank::prefix()));
    }
    has_none
}
