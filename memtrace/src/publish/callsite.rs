//! A `tracing` callsite that is put together at first use.
//!
//! tracing's own macros would have every scope expand to its whole list of fields, and would tie
//! the expansion to the user's version of tracing.

use std::sync::OnceLock;

use tracing::level_filters::{LevelFilter, STATIC_MAX_LEVEL};
use tracing::subscriber::{Interest, NoSubscriber};
use tracing::{Dispatch, Event, Level, Metadata, Value, dispatcher};
use tracing_core::callsite::{Callsite, DefaultCallsite};
use tracing_core::field::FieldSet;
use tracing_core::{Kind, identify_callsite};

use super::silenced;
use crate::publish::event_fields::Group;
use crate::spec::Spec;
use memtrace_core::base::guard::Switched;
use memtrace_core::base::sync::cached;

#[derive(Debug)]
pub(crate) struct EventSite {
    registered: OnceLock<Registered>,
}

#[derive(Debug)]
struct Registered {
    /// What tracing knows, and caches subscribers' interest in.
    callsite: &'static DefaultCallsite,
    metadata: &'static Metadata<'static>,
    names: &'static [&'static str],
}

impl EventSite {
    pub(crate) const fn new() -> Self {
        Self { registered: OnceLock::new() }
    }

    /// False only if no subscriber wants the event. It is small enough to inline into every tracked
    /// function, and goes by the cached interest. `Subscriber::enabled` is not asked: under per-layer
    /// filters its answer would be applied to the next event, which is the program's own.
    #[inline]
    pub(crate) fn may_be_wanted(&self, level: Level) -> bool {
        level <= STATIC_MAX_LEVEL
            && level <= LevelFilter::current()
            && self.registered.get().is_none_or(|it| !it.callsite.interest().is_never())
    }

    /// Registers an event that [may be wanted](Self::may_be_wanted), and says whether it is.
    #[inline(always)]
    pub(crate) fn register(
        &'static self,
        target: &'static str,
        level: Level,
        spec: &Spec,
        names: impl FnOnce() -> Vec<&'static str>,
    ) -> bool {
        self.registered.get().is_some() || self.register_now(target, level, spec, names)
    }

    #[cold]
    fn register_now(
        &'static self,
        target: &'static str,
        level: Level,
        &Spec { module, file, line, .. }: &Spec,
        names: impl FnOnce() -> Vec<&'static str>,
    ) -> bool {
        // While there is one subscriber, tracing asks only the registering thread's. A thread that
        // has none, such as a parallel test, would turn the callsite off for the thread that does.
        if !has_subscriber() {
            return false;
        }
        let registered = cached(&self.registered, || {
            let names = &*names().leak();
            let fields = FieldSet::new(names, identify_callsite!(self));
            let (file, line, module) = (Some(file), Some(line), Some(module));
            let metadata =
                Metadata::new(target, target, level, file, line, module, fields, Kind::EVENT);
            let metadata = &*Box::leak(Box::new(metadata));
            Registered {
                callsite: Box::leak(Box::new(DefaultCallsite::new(metadata))),
                metadata,
                names,
            }
        });
        !registered.callsite.interest().is_never()
    }

    /// `None` until it is registered.
    #[inline]
    pub(crate) fn metadata(&self) -> Option<&'static Metadata<'static>> {
        self.registered.get().map(|registered| registered.metadata)
    }

    /// Emits the event, with each value under its name. Fields that get none are absent.
    pub(crate) fn dispatch<'a>(&self, fields: impl Iterator<Item = (&'a str, &'a dyn Value)>) {
        let Some(registered) = self.registered.get() else { return };
        let names = registered.names;
        let (mut values, mut next) = (vec![None; names.len()], 0);
        fields.for_each(|(name, value)| {
            // They mostly come in the event's order, so the search goes on where it left off.
            let is_it = |&at: &usize| std::ptr::eq(names[at], name) || names[at] == name;
            if let Some(at) = (next..names.len()).chain(0..next).find(is_it) {
                (values[at], next) = (Some(value), at + 1);
            }
        });
        registered.dispatch(&values);
    }

    /// Emits an event that was registered with this group's names alone.
    #[inline]
    pub(crate) fn dispatch_whole(&self, group: Group<'_>) {
        if let Some(registered) = self.registered.get() {
            debug_assert_eq!(registered.names, group.names);
            registered.dispatch(group.values);
        }
    }

    /// Like [`dispatch_whole`](Self::dispatch_whole), to a subscriber that may be another thread's.
    pub(crate) fn dispatch_whole_to(&self, subscriber: &Dispatch, group: Group<'_>) {
        if let Some(registered) = self.registered.get().filter(|it| it.may_be_wanted()) {
            registered.dispatch_to(subscriber, group.values);
        }
    }
}

impl Registered {
    #[inline]
    fn may_be_wanted(&self) -> bool {
        !self.callsite.interest().is_never()
    }

    #[inline(always)]
    fn dispatch(&self, values: &[Option<&dyn Value>]) {
        if self.may_be_wanted() {
            dispatcher::get_default(|subscriber| self.dispatch_to(subscriber, values));
        }
    }

    #[inline]
    fn dispatch_to(&self, subscriber: &Dispatch, values: &[Option<&dyn Value>]) {
        // This is hidden from tracing-core's documentation, but tracing's own macros expand to it,
        // so no compatible release can take it away.
        let values = self.metadata.fields().value_set_all(values);
        // Asked even if the answer is known. In a log macro's arguments, per-layer filters still
        // hold their answers for that macro's event, and would apply them to this one.
        let _subscriber = Switched::to_subscriber();
        if subscriber.enabled(self.metadata) {
            subscriber.event(&Event::new(self.metadata, &values));
        } else {
            silenced::note_refusal(self.metadata);
        }
    }
}

/// Whether events on this thread go anywhere.
pub(crate) fn has_subscriber() -> bool {
    dispatcher::get_default(|subscriber| !subscriber.is::<NoSubscriber>())
}

/// The site's address is the event's identity, since metadata must name a callsite that already
/// exists. Interest goes to the callsite that is registered.
impl Callsite for EventSite {
    fn set_interest(&self, _: Interest) {}

    fn metadata(&self) -> &Metadata<'_> {
        // An identifier leads here only from metadata that has been registered.
        self.registered.wait().metadata
    }
}
