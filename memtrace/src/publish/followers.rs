//! Finds the sinks that hear of every call's opening and closing, whatever the log level.
//!
//! Those records have no event, so they need to know which subscriber a layer is in. `tracing` tells
//! a layer that when the subscriber is made, through every wrapper and filter. A layer that `reload`
//! puts in later is not told, and answers a roll call instead.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Weak};

use tracing::subscriber::{Interest, NoSubscriber};
use tracing::{Dispatch, Level, Metadata, dispatcher};
use tracing_core::{Callsite, Kind, metadata};
use tracing_subscriber::Registry;

use super::sink::{Sink, Sinks};
use crate::publish::event_fields::target;
use memtrace_core::base::guard::Unmetered;
use memtrace_core::base::sync::Lock;

static SEATS_MADE: AtomicUsize = AtomicUsize::new(0);
/// Counts the hints that a seat may have got into a subscriber unannounced.
static HINTS: AtomicU64 = AtomicU64::new(0);
static SEATED: Lock<Vec<Seated>> = Lock::new(Vec::new());

thread_local! {
    /// The subscriber that this thread last held a roll call in, and [`HINTS`] as it was then.
    static LAST_ROLL_CALL: Cell<Option<(SubscriberId, u64)>> = const { Cell::new(None) };
    static ANSWERS_FOR: Cell<Option<SubscriberId>> = const { Cell::new(None) };
}

/// A `Dispatch` has no identity of its own, but the registry under its layers has an address.
/// Subscribers that are built on something else all count as one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct SubscriberId(usize);

impl SubscriberId {
    fn of(subscriber: &Dispatch) -> Self {
        Self(subscriber.downcast_ref::<Registry>().map_or(0, |it| std::ptr::from_ref(it).addr()))
    }
}

struct Seated {
    /// The seat's key.
    seat: usize,
    subscriber: SubscriberId,
    sink: Weak<dyn Sink>,
}

impl Seated {
    /// A layer's clones share a sink.
    fn add_to(&self, found: &mut Sinks) {
        if !found.iter().any(|sink| std::ptr::addr_eq(Arc::as_ptr(sink), self.sink.as_ptr())) {
            found.extend(self.sink.upgrade());
        }
    }
}

/// One layer's place in a subscriber. Each clone of a layer has its own, and gives it up when it is
/// dropped, as it is when `reload` replaces it.
#[derive(Debug)]
pub(crate) struct Seat {
    /// Boxed, so that its address can be the seat's key.
    is_taken: Box<AtomicBool>,
}

impl Seat {
    pub(crate) fn new() -> Self {
        SEATS_MADE.fetch_add(1, Relaxed);
        HINTS.fetch_add(1, Relaxed);
        Self { is_taken: Box::default() }
    }

    fn key(&self) -> usize {
        std::ptr::from_ref(&*self.is_taken).addr()
    }

    /// For `Layer::on_register_dispatch`.
    pub(crate) fn take_in<S: Sink>(&self, subscriber: &Dispatch, sink: &Arc<S>) {
        self.take(SubscriberId::of(subscriber), sink);
    }

    /// For `Layer::register_callsite`.
    pub(crate) fn hear<S: Sink>(&self, sink: &Arc<S>) {
        match ANSWERS_FOR.get() {
            _ if self.is_taken.load(Relaxed) => {}
            Some(subscriber) => self.take(subscriber, sink),
            None => _ = HINTS.fetch_add(1, Relaxed),
        }
    }

    fn take<S: Sink>(&self, subscriber: SubscriberId, sink: &Arc<S>) {
        let _unmetered = Unmetered::begin();
        self.is_taken.store(true, Relaxed);
        let sink: Weak<S> = Arc::downgrade(sink);
        SEATED.lock().push(Seated { seat: self.key(), subscriber, sink });
    }
}

impl Clone for Seat {
    fn clone(&self) -> Self {
        Self::new()
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let _unmetered = Unmetered::begin();
        SEATED.lock().retain(|seated| seated.seat != self.key());
        SEATS_MADE.fetch_sub(1, Relaxed);
    }
}

/// Whether any subscriber might have a follower.
#[inline]
pub(crate) fn may_exist() -> bool {
    SEATS_MADE.load(Relaxed) > 0
}

/// Adds the followers in this thread's subscriber to `found`, once each.
#[inline(never)]
pub(crate) fn find(_: &Unmetered, found: &mut Sinks) {
    dispatcher::get_default(|subscriber| {
        if subscriber.is::<NoSubscriber>() {
            return;
        }
        let (id, hints) = (SubscriberId::of(subscriber), HINTS.load(Relaxed));
        if LAST_ROLL_CALL.replace(Some((id, hints))) != Some((id, hints)) {
            ANSWERS_FOR.set(Some(id));
            subscriber.register_callsite(&ROLL_CALL);
            ANSWERS_FOR.set(None);
        }
        for seated in SEATED.lock().iter().filter(|seated| seated.subscriber == id) {
            seated.add_to(found);
        }
    });
}

/// The followers in any subscriber, once each, for a record that is about the whole process.
pub(crate) fn all() -> Sinks {
    let mut found = Sinks::new();
    SEATED.lock().iter().for_each(|seated| seated.add_to(&mut found));
    found
}

/// An event that is never emitted. Asking whether it is wanted reaches every layer that would let
/// memtrace's errors through, and shows nothing in any log.
static ROLL_CALL: Metadata<'static> = metadata! {
    name: "roll call",
    target: target::SCOPE,
    level: Level::ERROR,
    fields: &[],
    callsite: &RollCall,
    kind: Kind::EVENT,
};

struct RollCall;

impl Callsite for RollCall {
    fn set_interest(&self, _: Interest) {}

    fn metadata(&self) -> &Metadata<'_> {
        &ROLL_CALL
    }
}
