//! What memtrace's layers are underneath: takers of records.
//!
//! A layer's wrappers and filters decide which events it sees, and only `tracing` can ask them. So
//! a scope's event is also a sink's ticket: the layer that it reaches [`claim`]s the report.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use tracing::Event;

use crate::publish::event_fields::target;
use memtrace_core::base::guard::Switched;
use memtrace_core::base::local::local;
use memtrace_core::base::stderr;
use memtrace_core::base::sync::Lock;
use memtrace_format::record::Record;
use memtrace_format::report::Report;

pub(crate) trait Sink: Send + Sync + 'static {
    /// Takes a record, and gives any warning for standard error, which is written outside its locks.
    fn accept(&self, record: Record<'_>) -> Option<String>;
}

/// Any number of sinks.
pub(crate) type Sinks = Vec<Arc<dyn Sink>>;

struct Offer<'a> {
    report: &'a Report,
    /// Where claims wait until the event is over, if they have to.
    claims: Option<RefCell<Sinks>>,
}

thread_local! {
    /// The `Offer` in the frame of [`offer`], while that runs. It has no destructor, so it is there
    /// while other thread-locals' run.
    static OFFER: Cell<*const ()> = const { Cell::new(std::ptr::null()) };
}

#[inline]
fn offer(offer: &Offer<'_>, emit: impl FnOnce()) {
    struct Withdrawal;

    impl Drop for Withdrawal {
        #[inline]
        fn drop(&mut self) {
            local(&OFFER, |cell| cell.set(std::ptr::null()));
        }
    }

    // Offers do not nest, since no scope reports while memtrace runs.
    local(&OFFER, |cell| cell.set(std::ptr::from_ref(offer).cast()));
    let _withdrawal = Withdrawal;
    emit();
}

/// Has `emit` emit the report's event, during which each sink that it reaches gets the report.
#[inline]
pub(crate) fn publish(report: &Report, emit: impl FnOnce()) {
    offer(&Offer { report, claims: None }, emit);
}

/// Like [`publish`], for a call that is being recorded: sinks get such reports in one and the same
/// order, so that the recording adds up as the run did. Gives the sinks that got it.
#[inline(never)]
pub(crate) fn publish_in_order(report: &Report, emit: impl FnOnce()) -> Sinks {
    let waiting = Offer { report, claims: Some(RefCell::default()) };
    offer(&waiting, emit);
    // Only now, so that no lock of ours is held while other people's layers run.
    let sinks = waiting.claims.unwrap_or_default().into_inner();
    deliver(&sinks, Record::Report(report));
    sinks
}

/// Hands a record to several sinks, with no other delivery in between.
pub(crate) fn deliver(sinks: &[Arc<dyn Sink>], record: Record<'_>) {
    static TURN: Lock<()> = Lock::new(());

    let turn = (sinks.len() > 1).then(|| TURN.lock());
    let said: String = sinks.iter().filter_map(|sink| sink.accept(record)).collect();
    drop(turn);
    if !said.is_empty() {
        stderr::write(&said);
    }
}

/// If `event` is a scope's, sees to it that `sink` gets the report, and says so.
#[inline]
#[expect(unsafe_code, reason = "lends a reference through a thread-local")]
pub(crate) fn claim<S: Sink>(event: &Event<'_>, sink: &Arc<S>) -> bool {
    // Another layer may log in the meantime. Only a scope's event has the target for its name.
    if event.metadata().name() != target::SCOPE {
        return false;
    }
    // SAFETY: the pointer is not null only while `offer` runs on this thread and borrows what it
    // points to, and the reference does not leave this function.
    let Some(offer) = (unsafe { local(&OFFER, Cell::get).cast::<Offer<'_>>().as_ref() }) else {
        return false;
    };
    let _memtrace = Switched::to_memtrace();
    match &offer.claims {
        Some(claims) => claims.borrow_mut().push(sink.clone()),
        None => {
            sink.accept(Record::Report(offer.report)).inspect(|said| stderr::write(said));
        }
    }
    true
}
