//! The subscriber for a program that has none of its own.

use std::io;

use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::filter::{Targets, filter_fn};
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::writer::MakeWriterExt;
use tracing_subscriber::fmt::{self, FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::registry::LookupSpan;

use crate::base::guard::Unmetered;
use crate::base::warning::warn_once;
use crate::base::{env, last_words, rank, sys};
use crate::cuda::listener;
use crate::layer::{Console, Recorder, Summary, out_of_memory};
use crate::model::event_fields::target;
use crate::publish::device_times;

/// Installs a global subscriber with a console, a summary, and a recorder if `MEMTRACE_RECORD` is
/// set. Dropping the guard prints the summary.
///
/// ```
/// let _memtrace = memtrace::init();
/// memtrace::resource_scope!("load", { /* ... */ });
/// ```
///
/// The console prints other crates' `tracing` events too. `RUST_LOG` filters the console and
/// nothing else; it takes levels and targets, as in `warn,my_crate=debug`, and is `info` by default.
///
/// If there is a global subscriber already, this warns and does nothing. Add memtrace's
/// [layers](crate::layer) to that one instead.
pub fn init() -> InitGuard {
    if !env::is_off() {
        listener::start();
    }
    let (summary, recorder) = (Summary::new(), recorder_from_environment());
    let printed = console_filter();
    let others = fmt::layer()
        // Or it would colour even a pipe, in any program that turns its `ansi` feature on.
        .with_ansi(false)
        // It would report a closed standard error on standard error, and panic.
        .log_internal_errors(false)
        .map_event_format(OthersOnly)
        .with_writer(io::stderr.with_filter(|metadata| !target::is_ours(metadata.target())));
    // One filter for all layers. Per-layer filters lose their answer for an event whose arguments
    // emit another, as a tracked call does, and then let the first through whatever its level.
    let wanted = filter_fn({
        let printed = printed.clone();
        move |metadata| metadata.target() == target::SCOPE || prints(&printed, metadata)
    });
    let subscriber = tracing_subscriber::registry()
        .with(recorder.clone())
        .with(summary.clone())
        .with(FilteredConsole(printed))
        .with(others)
        .with(wanted);

    if tracing::subscriber::set_global_default(subscriber).is_err() {
        warn_once!(
            "init() found a global subscriber and left it in place; add the layers in \
             `memtrace::layer` to that one"
        );
        recorder.inspect(Recorder::abandon);
        return InitGuard(None);
    }
    InitGuard(Some((summary, recorder)))
}

fn prints(filter: &Targets, metadata: &Metadata<'_>) -> bool {
    filter.would_enable(metadata.target(), metadata.level())
}

/// A console that keeps to `RUST_LOG`, though every scope's event reaches it.
struct FilteredConsole(Targets);

impl<S: Subscriber> Layer<S> for FilteredConsole {
    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        if prints(&self.0, event.metadata()) {
            Console.on_event(event, context);
        }
    }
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

fn recorder_from_environment() -> Option<Recorder> {
    let path = env::recording_path();
    if path.is_none() && env::wants_stacks() && !env::is_off() {
        warn_once!(
            "ignoring MEMTRACE_STACKS=on: call stacks go to a recording, so set MEMTRACE_RECORD"
        );
    }
    let recorder = Recorder::new(path.filter(|_| !env::is_off())?);
    Some(match env::recording_max_mib() {
        Some(mib) => recorder.with_max_bytes(mib.saturating_mul(1 << 20)),
        None => recorder,
    })
}

/// `Targets` rather than `EnvFilter`, whose regular expressions would double the time to build.
fn console_filter() -> Targets {
    let value = env::log_filter();
    // `Targets` takes a span or a field for part of a target's name, which then matches nothing.
    let (good, bad): (Vec<_>, Vec<_>) =
        directives(&value).partition(|it| !it.contains('[') && it.parse::<Targets>().is_ok());
    if !bad.is_empty() {
        let whole = if good.is_empty() { "RUST_LOG=" } else { "the part of RUST_LOG that is " };
        warn_once!(
            "ignoring {whole}{:?}: expected levels and targets, as in `warn,my_crate=debug`",
            bad.join(",")
        );
    }
    let filter = (!good.is_empty()).then(|| good.join(",").parse().ok()).flatten();
    filter.unwrap_or_else(|| Targets::new().with_default(Level::INFO))
}

/// Splits at the commas that are not in a list of fields, as one is in `[span{a,b}]=debug`.
fn directives(value: &str) -> impl Iterator<Item = &str> {
    let mut in_fields = false;
    let is_separator = move |character| {
        in_fields = character == '{' || (in_fields && character != '}');
        character == ',' && !in_fields
    };
    value.split(is_separator).map(str::trim).filter(|directive| !directive.is_empty())
}

/// Prints the summary when it is dropped. See [`init`].
#[derive(Debug)]
#[must_use = "the summary prints when this is dropped: bind it, as in `let _memtrace = ...`"]
pub struct InitGuard(Option<(Summary, Option<Recorder>)>);

impl Drop for InitGuard {
    fn drop(&mut self) {
        let Some((summary, recorder)) = &self.0 else { return };
        device_times::publish_the_rest(None);
        let _unmetered = Unmetered::begin();
        let present = out_of_memory::present();
        recorder.as_ref().inspect(|recorder| recorder.finish_at(&present));
        let (overview, prefix) = (summary.overview_with(present.records()), rank::prefix());
        let text = if !rank::prints() {
            overview
                .leaks
                .iter()
                .map(|leak| format!("{prefix}{leak}\n"))
                .collect::<Vec<_>>()
                .concat()
        } else if overview.scopes.is_empty() && overview.out_of_memory.iter().all(|it| it.recovered)
        {
            return;
        } else {
            // The summary says whatever they would.
            last_words::withdraw();
            let heading = if prefix.is_empty() { "" } else { "summary\n" };
            format!("\n{prefix}{heading}{}\n", overview.styled(env::wants_color(&io::stderr())))
        };
        sys::write_stderr(&text);
    }
}
