//! One line on standard error for each of memtrace's events.

use std::fmt::{Debug, Write};

use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::layer::{Context, Layer};

use crate::base::units::Printable;
use crate::base::warning::warn_once;
use crate::base::{rank, sys};
use crate::model::report::Report;
use crate::publish::event::{self, target};

/// Prints one line on standard error for each of memtrace's events, and ignores all others.
///
/// In a distributed job it prints on rank 0, or on those in `MEMTRACE_PRINT_RANKS`. Warnings print
/// on every rank.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Console;

impl Console {
    /// A console.
    pub fn new() -> Self {
        Self
    }
}

impl<S: Subscriber> Layer<S> for Console {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let is_warning = *event.metadata().level() <= Level::WARN;
        if !target::is_ours(event.metadata().target()) || !(is_warning || rank::prints()) {
            return;
        }
        let line = event::with_report(event, scope_line).unwrap_or_else(|| message(event));
        let label = if is_warning { "WARN " } else { "" };
        sys::write_stderr(&format!("{}{label}{line}\n", rank::prefix()));
    }
}

fn scope_line(report: &Report) -> String {
    if report.process_heap_bytes.is_none() {
        warn_once!(
            "for heap figures, add to your binary: \
             #[global_allocator] static ALLOC: memtrace::Allocator = memtrace::Allocator::system();"
        );
    }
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
