//! The subscriber for a program that has none of its own.

use std::io;

use tracing::Level;
use tracing_subscriber::filter::{Targets, filter_fn};
use tracing_subscriber::layer::{Layer, SubscriberExt};

use crate::base::env::{self, Variable};
use crate::base::warning::warn_once;
use crate::base::{rank, sys};
use crate::layer::{Console, Recorder, Summary};
use crate::publish::event::target;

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
    let (summary, recorder) = (Summary::new(), recorder_from_environment());
    let others = tracing_subscriber::fmt::layer()
        .with_writer(io::stderr)
        // Or it would colour even a pipe, in any program that turns its `ansi` feature on.
        .with_ansi(false)
        // It would report a closed standard error on standard error, and panic.
        .log_internal_errors(false)
        .with_filter(filter_fn(|metadata| !target::is_ours(metadata.target())));
    // Without a filter these would turn on every callsite in the program.
    let scopes = filter_fn(|metadata| metadata.target() == target::SCOPE);
    let subscriber = tracing_subscriber::registry()
        .with(Layer::and_then(recorder.clone(), summary.clone()).with_filter(scopes))
        .with(Console::new().and_then(others).with_filter(console_filter()));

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

fn recorder_from_environment() -> Option<Recorder> {
    static MAX_MIB: Variable<u64> =
        Variable::new("MEMTRACE_RECORD_MAX_MIB", "a whole number from 1", |value| {
            value.parse().ok().filter(|&mib| mib > 0)
        });

    let path = std::env::var_os("MEMTRACE_RECORD").filter(|path| !path.is_empty());
    let recorder = Recorder::new(path.filter(|_| !env::is_off())?);
    Some(match MAX_MIB.get() {
        Some(mib) => recorder.with_max_bytes(mib.saturating_mul(1 << 20)),
        None => recorder,
    })
}

/// `Targets` rather than `EnvFilter`, whose regular expressions would double the time to build.
fn console_filter() -> Targets {
    let value = std::env::var("RUST_LOG").unwrap_or_default();
    let directives: Vec<_> =
        value.split(',').map(str::trim).filter(|part| !part.is_empty()).collect();
    let default = || Targets::new().with_default(Level::INFO);
    if directives.is_empty() {
        return default();
    }
    directives.join(",").parse().unwrap_or_else(|error| {
        warn_once!("ignoring RUST_LOG={value:?}: {error}");
        default()
    })
}

/// Prints the summary when it is dropped. See [`init`].
#[derive(Debug)]
#[must_use = "the summary prints when this is dropped: bind it, as in `let _memtrace = ...`"]
pub struct InitGuard(Option<(Summary, Option<Recorder>)>);

impl Drop for InitGuard {
    fn drop(&mut self) {
        let Some((summary, recorder)) = &self.0 else { return };
        recorder.iter().for_each(Recorder::finish);
        let (overview, prefix) = (summary.overview(), rank::prefix());
        let text = if !rank::prints() {
            overview
                .leaks
                .iter()
                .map(|leak| format!("{prefix}{leak}\n"))
                .collect::<Vec<_>>()
                .concat()
        } else if overview.scopes.is_empty() {
            return;
        } else {
            let heading = if prefix.is_empty() { "" } else { "summary\n" };
            format!("\n{prefix}{heading}{}\n", overview.styled(env::wants_color(&io::stderr())))
        };
        sys::write_stderr(&text);
    }
}
