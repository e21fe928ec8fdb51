//! The lines on standard error: memtrace's own, and other crates'.

use tracing::{Event, Metadata, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::writer::MakeWriterExt;
use tracing_subscriber::fmt::{self, FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::registry::LookupSpan;

use crate::layer::Console;
use crate::publish::event_fields::target;
use memtrace_core::base::stderr;

/// A console that keeps to `RUST_LOG`, though every scope's event reaches it.
#[derive(Clone)]
pub(super) struct FilteredConsole(pub(super) Targets);

impl FilteredConsole {
    pub(super) fn prints(&self, metadata: &Metadata<'_>) -> bool {
        self.0.would_enable(metadata.target(), metadata.level())
    }
}

impl<S: Subscriber> Layer<S> for FilteredConsole {
    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        if self.prints(event.metadata()) {
            Console.on_event(event, context);
        }
    }
}

/// Prints every event but memtrace's.
pub(super) fn others<S: Subscriber + for<'a> LookupSpan<'a>>() -> impl Layer<S> {
    fmt::layer()
        // Or it would colour even a pipe, in any program that turns its `ansi` feature on.
        .with_ansi(false)
        .map_event_format(OthersOnly)
        .with_writer(
            stderr::Lines::default.with_filter(|metadata| !target::is_ours(metadata.target())),
        )
}

/// Spends no time on formatting memtrace's events, which are the console's to print.
struct OthersOnly<F>(F);

impl<S, N, F> FormatEvent<S, N> for OthersOnly<F>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
    F: FormatEvent<S, N>,
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        writer: Writer<'_>,
        event: &Event<'_>,
    ) -> std::fmt::Result {
        if target::is_ours(event.metadata().target()) {
            return Ok(());
        }
        self.0.format_event(context, writer, event)
    }
}
