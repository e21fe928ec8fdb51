//! A `tracing` callsite that is put together at first use.
//!
//! tracing's own macros would have every scope expand to its whole list of fields, and would tie
//! the expansion to the user's version of tracing.

use std::sync::OnceLock;

use tracing::level_filters::{LevelFilter, STATIC_MAX_LEVEL};
use tracing::subscriber::{Interest, NoSubscriber};
use tracing::{Event, Level, Metadata, Value, dispatcher};
use tracing_core::callsite::{Callsite, DefaultCallsite};
use tracing_core::field::FieldSet;
use tracing_core::{Kind, identify_callsite};

use crate::base::sync::cached;
use crate::model::spec::Spec;

#[derive(Debug)]
pub(crate) struct EventSite {
    /// What tracing knows, and caches subscribers' interest in.
    registered: OnceLock<&'static DefaultCallsite>,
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
            && self.registered.get().is_none_or(|callsite| !callsite.interest().is_never())
    }

    /// Registers an event that [may be wanted](Self::may_be_wanted), and says whether it is.
    #[inline]
    pub(crate) fn register(
        &'static self,
        target: &'static str,
        level: Level,
        spec: &Spec,
        names: impl FnOnce() -> Vec<&'static str>,
    ) -> bool {
        self.registered.get().is_some() || self.register_now(target, level, spec, names())
    }

    #[cold]
    fn register_now(
        &'static self,
        target: &'static str,
        level: Level,
        &Spec { module, file, line, .. }: &Spec,
        names: Vec<&'static str>,
    ) -> bool {
        // While there is one subscriber, tracing asks only the registering thread's. A thread that
        // has none, such as a parallel test, would turn the callsite off for the thread that does.
        if !has_subscriber() {
            return false;
        }
        let callsite = cached(&self.registered, || {
            let fields = FieldSet::new(names.leak(), identify_callsite!(self));
            let (file, line, module) = (Some(file), Some(line), Some(module));
            let metadata =
                Metadata::new(target, target, level, file, line, module, fields, Kind::EVENT);
            Box::leak(Box::new(DefaultCallsite::new(Box::leak(Box::new(metadata)))))
        });
        !callsite.interest().is_never()
    }

    /// `None` until it is registered.
    #[inline]
    pub(crate) fn metadata(&self) -> Option<&'static Metadata<'static>> {
        self.registered.get().map(|&callsite| callsite.metadata())
    }

    /// Emits the event, with a value or none for each of its names, in their order.
    #[inline]
    pub(crate) fn dispatch(&self, values: &[Option<&dyn Value>]) {
        let Some(&callsite) = self.registered.get() else { return };
        let (metadata, interest) = (callsite.metadata(), callsite.interest());
        let values = metadata.fields().value_set_all(values);
        dispatcher::get_default(|subscriber| {
            if interest.is_always() || (interest.is_sometimes() && subscriber.enabled(metadata)) {
                subscriber.event(&Event::new(metadata, &values));
            }
        });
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
        self.registered.wait().metadata()
    }
}
