//! Sees scopes as typed reports, or as any other subscriber would.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::{Arc, Mutex};

use memtrace::Report;
use memtrace::layer::Collector;
use tracing::field::Field;
use tracing::{Level, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

/// The reports of the scopes that end on this thread while `work` runs, in the order they end.
pub fn collect(work: impl FnOnce()) -> Vec<Report> {
    let collector = Collector::new();
    tracing::subscriber::with_default(tracing_subscriber::registry().with(collector.clone()), work);
    collector.reports()
}

/// The one report with this path.
///
/// # Panics
///
/// When there is none, or more than one.
#[track_caller]
pub fn only<'a>(reports: &'a [Report], path: &str) -> &'a Report {
    let found: Vec<_> = reports.iter().filter(|report| report.path == path).collect();
    let paths: Vec<_> = reports.iter().map(|report| &report.path).collect();
    assert_eq!(found.len(), 1, "expected one {path:?} among {paths:?}");
    found[0]
}

/// An event as a stock subscriber sees it.
#[derive(Clone, Debug)]
pub struct Event {
    /// The event's target.
    pub target: String,
    /// The event's level.
    pub level: Level,
    /// Every field that has a value, `message` included, as `Debug` prints it.
    pub fields: BTreeMap<&'static str, String>,
}

/// A layer that keeps every event.
#[derive(Clone, Debug, Default)]
pub struct Events(Arc<Mutex<Vec<Event>>>);

impl Events {
    /// The events that this thread emits while `work` runs.
    pub fn during(work: impl FnOnce()) -> Self {
        let events = Self::default();
        tracing::subscriber::with_default(
            tracing_subscriber::registry().with(events.clone()),
            work,
        );
        events
    }

    /// The events so far with exactly this target.
    pub fn with_target(&self, target: &str) -> Vec<Event> {
        let events = self.0.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        events.iter().filter(|event| event.target == target).cloned().collect()
    }
}

impl<S: Subscriber> Layer<S> for Events {
    fn on_event(&self, event: &tracing::Event<'_>, _: Context<'_, S>) {
        let mut fields = BTreeMap::new();
        event.record(&mut |field: &Field, value: &dyn Debug| {
            fields.insert(field.name(), format!("{value:?}"));
        });
        let metadata = event.metadata();
        let event =
            Event { target: metadata.target().to_owned(), level: *metadata.level(), fields };
        self.0.lock().unwrap_or_else(std::sync::PoisonError::into_inner).push(event);
    }
}
