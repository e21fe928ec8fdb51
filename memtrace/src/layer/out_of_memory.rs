//! Records a failed allocation at once, and has it printed if the process dies of it.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use crate::meter::present::Present;
use crate::meter::refusals::{self, Evidence};
use crate::publish::{followers, sink};
use memtrace_analysis::peak::OutOfMemory;
use memtrace_core::base::guard::Unmetered;
use memtrace_core::base::last_words::{self, Terms};
use memtrace_core::base::{env, rank, shutdown, stderr};
use memtrace_core::context::Ledger;
use memtrace_core::context::refusal::{self, Observer};
use memtrace_format::ending::Ending;
use memtrace_format::holdings::Refusal;
use memtrace_format::record::Record;
use memtrace_format::space::Resource;

/// An abort follows a refusal on the heap at once, or after the time that a backtrace takes.
const ABORT_WITHIN_NS: u64 = 10_000_000_000;
/// How often a refusal is printed without waiting to see whether it was fatal.
const MAX_EAGER_PRINTS: u32 = 3;

static PRINTS: AtomicBool = AtomicBool::new(false);

/// From now on failed allocations are noted, and reach every recorder.
pub(super) fn record() {
    if !env::is_off() {
        refusal::observe(Observer { refused, went_on });
    }
}

/// Like [`record`], and one that ends the process is printed.
pub(super) fn record_and_print() {
    PRINTS.store(true, Ordering::Relaxed);
    record();
}

fn refused(_: &Unmetered, ledger: &'static Ledger, bytes: u64) {
    static EAGER_PRINTS: AtomicU32 = AtomicU32::new(0);

    let Some(refusal) = refusals::note(ledger, bytes) else { return };
    if let Some(text) = unless_it_can_wait(&refusal)
        && EAGER_PRINTS.fetch_add(1, Ordering::Relaxed) < MAX_EAGER_PRINTS
    {
        stderr::write(&text);
    }
    sink::deliver(&followers::all(), Record::Refusal(&refusal));
}

/// Makes the refusal the process's last words, or gives its text if that cannot be done.
fn unless_it_can_wait(refusal: &Refusal) -> Option<String> {
    if !PRINTS.load(Ordering::Relaxed) {
        return None;
    }
    let text = format!("{}{}\n", rank::prefix(), OutOfMemory::of(refusal));
    let terms = if refusal.holdings.resource == Resource::Heap {
        Terms { until_ns: refusal.at_ns + ABORT_WITHIN_NS, even_after_success: false }
    } else {
        // A driver's error is returned, and may be logged and take its time to reach `main`.
        Terms { until_ns: u64::MAX, even_after_success: true }
    };
    if !shutdown::catch_abort() {
        return Some(text);
    }
    last_words::keep(&text, terms);
    None
}

/// The present of a process that ends so. One that is merely asked for its summary is orderly.
pub(crate) fn present(ending: Ending) -> Present {
    weigh(if ending.is_success() { Evidence::InGoodOrder } else { Evidence::StillRunning });
    Present::take(ending)
}

fn went_on(_: &Unmetered, ledger: Option<&'static Ledger>) {
    weigh(Evidence::WentOn(ledger));
}

/// Records the refusals that the evidence shows to be over.
pub(super) fn weigh(evidence: Evidence) {
    let over = refusals::weigh(evidence);
    if over.is_empty() {
        return;
    }
    let recorders = followers::all();
    for refusal in &over {
        sink::deliver(&recorders, Record::Refusal(refusal));
    }
    let in_doubt = refusals::all().into_iter().rfind(|refusal| !refusal.recovered);
    if let Some(refusal) = in_doubt {
        drop(unless_it_can_wait(&refusal));
    } else {
        last_words::withdraw();
        shutdown::release_signals();
    }
}
