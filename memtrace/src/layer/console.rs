//! One line on standard error for each of memtrace's events.

use std::fmt::{Debug, Write};
use std::sync::{Arc, OnceLock};

use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::layer::{Context, Layer};

use super::out_of_memory;
use crate::publish::event_fields::target;
use crate::publish::sink::{self, Sink};
use memtrace_core::base::sync::cached;
use memtrace_core::base::warning::warn_once;
use memtrace_core::base::{rank, stderr};
use memtrace_format::record::Record;
use memtrace_format::report::Report;
use memtrace_format::units::Printable;

/// Prints one line on standard error for each of memtrace's events, and ignores all others.
///
/// In a distributed job it prints on rank 0, or on those in `MEMTRACE_PRINT_RANKS`. Warnings print
/// on every rank.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Console;

impl Default for Console {
    fn default() -> Self {
        Self::new()
    }
}

impl Console {
    /// A console.
    pub fn new() -> Self {
        out_of_memory::record_and_print();
        Self
    }
}

impl<S: Subscriber> Layer<S> for Console {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        static INFO: OnceLock<Arc<Lines>> = OnceLock::new();
        static WARN: OnceLock<Arc<Lines>> = OnceLock::new();

        let is_warning = *event.metadata().level() <= Level::WARN;
        if !target::is_ours(event.metadata().target()) || !(is_warning || rank::prints()) {
            return;
        }
        let (lines, label) = if is_warning { (&WARN, "WARN ") } else { (&INFO, "") };
        let lines = cached(lines, || Arc::new(Lines { label }));
        if !sink::claim(event, lines) {
            stderr::write_line(&lines.line(&message(event)));
        }
    }
}

/// The lines for events of one severity.
struct Lines {
    label: &'static str,
}

impl Lines {
    fn line(&self, text: &str) -> String {
        format!("{}{}{text}\n", rank::prefix(), self.label)
    }
}

impl Sink for Lines {
    fn accept(&self, record: Record<'_>) -> Option<String> {
        let Record::Report(report) = record else { return None };
        if report.process_heap_bytes.is_none() {
            warn_once!(
                "for heap figures, add to your binary: \
                 #[global_allocator] static ALLOC: memtrace::Allocator = memtrace::Allocator::system();"
            );
        }
        stderr::write_line(&self.line(&scope_line(report)));
        None
    }
}

fn scope_line(report: &Report) -> String {
    let mut line = report.to_string();
    for (name, value) in report.fields.iter() {
        let _ = write!(line, "  {name}={}", Printable(&value.to_string()));
    }
    line
}

fn message(event: &Event<'_>) -> String {
    let mut message = String::new();
    event.record(&mut |field: &Field, value: &dyn Debug| {
        if field.name() == "message" {
            let _ = write!(message, "{value:?}");
        }
    });
    message
}
