//! Warns of a filter that keeps scopes' events from a layer that is there to add them up.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use tracing::subscriber::Interest;
use tracing::{Dispatch, Level, Metadata};
use tracing_core::{Callsite, Kind, metadata};

use crate::publish::event_fields::target;
use memtrace_core::base::env;
use memtrace_core::base::guard::Unmetered;
use memtrace_core::base::warning::warn_once;

/// Whether such a layer is in a subscriber that decides event by event.
static IS_IN_DOUBT: AtomicBool = AtomicBool::new(false);

/// For such a layer's `on_register_dispatch`. Only the lasting answer is asked for, since per-layer
/// filters would apply that of `enabled` to the program's next event.
pub(crate) fn check(subscriber: &Dispatch) {
    let _unmetered = Unmetered::begin();
    let interest = subscriber.register_callsite(&ANY_SCOPE);
    if interest.is_never() {
        warn();
    } else if interest.is_sometimes() {
        IS_IN_DOUBT.store(true, Relaxed);
    }
}

/// Notes that a subscriber has turned one of memtrace's events down.
#[cold]
pub(super) fn note_refusal(event: &Metadata<'_>) {
    if IS_IN_DOUBT.load(Relaxed) && event.target() == target::SCOPE && *event.level() <= Level::INFO
    {
        warn();
    }
}

/// Notes that nothing wants the event of a span that was chosen.
#[cold]
pub(crate) fn warn_of_a_span() {
    let _unmetered = Unmetered::begin();
    warn();
}

fn warn() {
    if !env::is_off() {
        warn_once!(
            "the subscriber's filter leaves out the target `memtrace`, so scopes are missing from the \
             summary and the recording; add `memtrace=trace` to it, or give it to your own layer \
             alone, as in `fmt::layer().with_filter(filter)`"
        );
    }
}

/// Stands for the event of a scope with the default level, and is never emitted.
static ANY_SCOPE: Metadata<'static> = metadata! {
    name: "any scope",
    target: target::SCOPE,
    level: Level::INFO,
    fields: &[],
    callsite: &AnyScope,
    kind: Kind::EVENT,
};

struct AnyScope;

impl Callsite for AnyScope {
    fn set_interest(&self, _: Interest) {}

    fn metadata(&self) -> &Metadata<'_> {
        &ANY_SCOPE
    }
}
