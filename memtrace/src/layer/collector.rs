//! Keeps reports for the program to read.

use std::sync::Arc;

use tracing::{Event, Subscriber};
use tracing_subscriber::layer::{Context, Layer};

use crate::publish::sink::{self, Sink};
use memtrace_core::base::guard::{self, Own};
use memtrace_core::base::sync::Lock;
use memtrace_format::record::Record;
use memtrace_format::report::Report;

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
pub struct Collector(Arc<Reports>);

#[derive(Debug, Default)]
struct Reports(Lock<Own<Vec<Report>>>);

impl Collector {
    /// A collector with no reports.
    pub fn new() -> Self {
        Self::default()
    }

    /// The reports so far, in the order that their scopes ended.
    pub fn reports(&self) -> Vec<Report> {
        guard::on_behalf(|| self.0.0.lock().0.clone())
    }
}

impl Sink for Reports {
    fn accept(&self, record: Record<'_>) -> Option<String> {
        if let Record::Report(report) = record {
            self.0.lock().0.push(report.clone().into_public());
        }
        None
    }
}

impl<S: Subscriber> Layer<S> for Collector {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        sink::claim(event, &self.0);
    }
}
