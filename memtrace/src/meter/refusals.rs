//! The last failed allocation of each resource, and whether the program went on after it.

use super::holdings::{self, Room};
use super::{call_stacks, limits};
use memtrace_core::base::guard::Bookkeeping;
use memtrace_core::base::sync::Lock;
use memtrace_core::base::{clock, fork, thread};
use memtrace_core::context::{self, Ledger};
use memtrace_format::holdings::Refusal;
use memtrace_format::space::Resource;

/// Other threads carry on for a moment even in a process that is dying.
const DYING_NS: u64 = 2_000_000_000;

static LAST: Lock<Vec<Kept>> = Lock::new(Vec::new());

struct Kept {
    ledger: &'static Ledger,
    refusal: Refusal,
    /// The ledger's, then.
    level: u64,
    thread: usize,
    fork_generation: u32,
    /// Whether the device has been read since, which tells more of what stood beside it.
    is_reread: bool,
}

/// What shows that a program has got over a refusal.
#[derive(Clone, Copy)]
pub(crate) enum Evidence {
    /// This thread has opened a call, or got a block on this ledger.
    WentOn(Option<&'static Ledger>),
    /// The process is running. That is enough on the heap, where a refusal is handled or aborts.
    StillRunning,
    /// The process is ending, or asking for its summary, in good order.
    InGoodOrder,
}

/// Runs `work` on this process's refusals, and then tells the context whether any is in doubt.
fn with_last<T>(work: impl FnOnce(&mut Vec<Kept>) -> T) -> T {
    let mut last = LAST.lock();
    last.retain(|kept| kept.fork_generation == fork::generation());
    let result = work(&mut last);
    context::refusal::set_in_doubt(last.iter().any(|kept| !kept.refusal.recovered));
    result
}

/// Whether a refusal only echoes this thread's last: what reports a full heap allocates too, and must
/// not be taken for the cause.
fn is_an_echo(ledger: &Ledger, requested_bytes: u64) -> bool {
    const LITTLE_BYTES: u64 = 32 << 10;
    if ledger.space().resource != Resource::Heap {
        return false;
    }
    let is_in_doubt = |kept: &&Kept| {
        std::ptr::eq(kept.ledger, ledger)
            && kept.thread == thread::slot()
            && !kept.refusal.recovered
    };
    let held = with_last(|last| last.iter().find(is_in_doubt).map(|it| it.level));
    let Some(held_then) = held else { return false };
    let is_a_message =
        requested_bytes < LITTLE_BYTES && held_then.abs_diff(ledger.level()) < 32 * LITTLE_BYTES;
    // Under `RUST_BACKTRACE`, naming the frames takes megabytes.
    is_a_message || context::call_stack::is_in_handle_alloc_error()
}

/// Notes that this thread has just been refused. `None` if that is no news, or cannot be described.
pub(crate) fn note(ledger: &'static Ledger, requested_bytes: u64) -> Option<Refusal> {
    if is_an_echo(ledger, requested_bytes) {
        return None;
    }
    if ledger.space().resource != Resource::Heap {
        call_stacks::note_modules();
    }
    let statement = ledger.statement()?;
    let mut holdings = holdings::of(ledger, &statement, Room::after_refusal());
    limits::note_refusing_limit(&mut holdings, ledger, requested_bytes);
    let witness = context::witness(&Bookkeeping::begin());
    context::call_here(&Bookkeeping::begin()).into_iter().for_each(context::refusal::mark_call);
    let mut refusal = Refusal {
        at_ns: clock::now_ns(),
        requested_bytes,
        count: 1,
        path: witness.holder.path().to_owned(),
        fields: witness.shown_fields(),
        recovered: false,
        holdings,
    };
    let (thread, fork_generation) = (thread::slot(), fork::generation());
    with_last(|last| {
        let earlier = last.extract_if(.., |kept| std::ptr::eq(kept.ledger, ledger));
        refusal.count += earlier.map(|kept| kept.refusal.count).sum::<u64>();
        last.push(Kept {
            ledger,
            refusal: refusal.clone(),
            level: statement.level,
            thread,
            fork_generation,
            is_reread: false,
        });
    });
    Some(refusal)
}

/// Marks the refusals that the evidence shows to be over, and gives those.
pub(crate) fn weigh(evidence: Evidence) -> Vec<Refusal> {
    let is_over = |kept: &Kept| {
        let is_old = clock::since_ns(kept.refusal.at_ns) > DYING_NS;
        let on_the_heap = kept.ledger.space().resource == Resource::Heap;
        match evidence {
            Evidence::WentOn(ledger) => {
                ledger.is_none_or(|ledger| std::ptr::eq(ledger, kept.ledger))
                    && (is_old || kept.thread == thread::slot())
            }
            Evidence::StillRunning => on_the_heap && is_old,
            Evidence::InGoodOrder => on_the_heap,
        }
    };
    if std::thread::panicking() {
        return Vec::new();
    }
    with_last(|last| {
        let newly_over = last.iter_mut().filter(|kept| !kept.refusal.recovered && is_over(kept));
        let mark = |kept: &mut Kept| {
            kept.refusal.recovered = true;
            kept.refusal.clone()
        };
        newly_over.map(mark).collect()
    })
}

/// Brings what stood beside a device's refusal up to the first reading after it. The driver cannot
/// be asked from inside its own call.
pub(super) fn note_device_reading() {
    for kept in LAST.lock().iter_mut().filter(|kept| kept.ledger.space().resource == Resource::Vram)
    {
        if !std::mem::replace(&mut kept.is_reread, true) {
            limits::note_limit(&mut kept.refusal.holdings, kept.ledger);
        }
    }
}

pub(crate) fn all() -> Vec<Refusal> {
    with_last(|last| last.iter().map(|kept| kept.refusal.clone()).collect())
}
