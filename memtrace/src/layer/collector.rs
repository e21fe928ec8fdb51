//! Keeps reports for the program to read.

use std::sync::Arc;

use tracing::{Event, Subscriber};
use tracing_subscriber::layer::{Context, Layer};

use crate::base::sync::Lock;
use crate::meter::heap;
use crate::model::report::Report;
use crate::publish::event;

/// Keeps every report, for tests and short runs. Clones share them.
///
/// ```
/// use tracing_subscriber::prelude::*;
///
/// let collector = memtrace::layer::Collector::new();
/// let _subscriber = tracing_subscriber::registry().with(collector.clone()).set_default();
///
/// memtrace::resource_scope!("step", { memtrace::resource_scope!("forward", {}) });
///
/// let paths: Vec<_> = collector.reports().into_iter().map(|report| report.path).collect();
/// assert_eq!(paths, ["step/forward", "step"]);
/// ```
#[derive(Clone, Debug, Default)]
pub struct Collector(Arc<Lock<Vec<Report>>>);

impl Collector {
    /// A collector with no reports.
    pub fn new() -> Self {
        Self::default()
    }

    /// The reports so far, in the order that their scopes ended.
    pub fn reports(&self) -> Vec<Report> {
        heap::on_behalf(|| self.0.lock().clone())
    }
}

impl<S: Subscriber> Layer<S> for Collector {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        event::with_report(event, |report| self.0.lock().push(report.clone()));
    }
}
