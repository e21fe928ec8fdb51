//! The settings, and the layers that they come to.

use std::path::PathBuf;

use tracing::{Level, Metadata, Subscriber};
use tracing_subscriber::Registry;
use tracing_subscriber::filter::{Targets, filter_fn};
use tracing_subscriber::layer::{Identity, Layer, SubscriberExt};
use tracing_subscriber::registry::LookupSpan;

use super::guard::{InitGuard, Run};
use super::printing::{self, FilteredConsole};
use crate::layer::{Recorder, Spans, directives};
use crate::publish::event_fields::target;
use memtrace_core::base::env::{self, CuptiChoice, Waiting};
use memtrace_core::base::guard::Unmetered;
use memtrace_core::base::rank;
use memtrace_core::base::sync::cached;
use memtrace_core::base::warning::warn_once;
use memtrace_cuda::listener;

/// memtrace's settings, from [`builder()`](crate::builder()). Each overrides the variable that it names.
///
/// Those marked *process-wide* hold for every scope, whatever its subscriber, and keep the first value
/// that a builder gives them.
#[derive(Clone, Debug, Default)]
#[must_use = "it does nothing until `init` or `build`"]
pub struct Builder {
    console: Option<String>,
    color: Option<bool>,
    record: Option<PathBuf>,
    record_max_bytes: Option<u64>,
    spans: Option<Spans>,
    enabled: Option<bool>,
    sync: Option<Waiting>,
    stacks: Option<bool>,
    cupti: Option<CuptiChoice>,
    rank: Option<u32>,
    prints: Option<bool>,
}

impl Builder {
    /// `RUST_LOG`: the lines that are printed as they happen, such as `warn,my_crate=debug`, or `off`.
    pub fn console(self, directives: impl Into<String>) -> Self {
        Self { console: Some(directives.into()), ..self }
    }

    /// `NO_COLOR`: whether the summary is coloured. By default it is on a terminal.
    pub fn color(self, color: bool) -> Self {
        Self { color: Some(color), ..self }
    }

    /// `MEMTRACE_RECORD`: writes a recording, as a [`Recorder`] does.
    pub fn record(self, path: impl Into<PathBuf>) -> Self {
        Self { record: Some(path.into()), ..self }
    }

    /// `MEMTRACE_RECORD_MAX_MIB`, in bytes: the recording's cap.
    pub fn record_max_bytes(self, bytes: u64) -> Self {
        Self { record_max_bytes: Some(bytes), ..self }
    }

    /// `MEMTRACE_SPANS` and `MEMTRACE_SPANS_SYNC`: the spans that become scopes.
    pub fn spans(self, spans: Spans) -> Self {
        Self { spans: Some(spans), ..self }
    }

    /// `MEMTRACE`: `false` turns every scope off. Process-wide.
    pub fn enabled(self, enabled: bool) -> Self {
        Self { enabled: Some(enabled), ..self }
    }

    /// `MEMTRACE_SYNC`: what becomes of the scopes that would wait for the device. Process-wide.
    pub fn sync(self, waiting: Waiting) -> Self {
        Self { sync: Some(waiting), ..self }
    }

    /// `MEMTRACE_STACKS`: whether the recording has call stacks. Process-wide.
    pub fn stacks(self, stacks: bool) -> Self {
        Self { stacks: Some(stacks), ..self }
    }

    /// `MEMTRACE_CUPTI=on` or `off`: whether to listen to device allocations. Process-wide, and too
    /// late once a scope has been measured.
    pub fn listener(self, listens: bool) -> Self {
        Self { cupti: Some(if listens { CuptiChoice::Search } else { CuptiChoice::Off }), ..self }
    }

    /// `MEMTRACE_CUPTI`, as a path: turns the [listener](Self::listener) on, with this library.
    pub fn cupti(self, path: impl Into<PathBuf>) -> Self {
        Self { cupti: Some(CuptiChoice::At(path.into())), ..self }
    }

    /// `MEMTRACE_RANK`: calls [`set_rank`](crate::set_rank).
    pub fn rank(self, rank: u32) -> Self {
        Self { rank: Some(rank), ..self }
    }

    /// `MEMTRACE_PRINT_RANKS`: whether this process prints its lines and its summary, whatever its
    /// rank. Warnings and leaks are printed in any case. Process-wide.
    pub fn prints(self, prints: bool) -> Self {
        Self { prints: Some(prints), ..self }
    }

    /// Installs the global subscriber, as [`init()`](crate::init()) does.
    pub fn init(self) -> InitGuard {
        self.init_with(Identity::new())
    }

    /// Like [`init`](Self::init), with one more layer. It gets every scope's event, and the others
    /// that the console prints.
    pub fn init_with(self, layer: impl Layer<Registry> + Send + Sync) -> InitGuard {
        let (console, run) = self.start();
        let is_ours = wanted_by(&console, &run);
        let ours = layers(console.clone(), &run);
        // One filter for all layers. Per-layer filters lose their answer for an event whose arguments
        // emit another, as a tracked call does, and then let the first through whatever its level.
        let wanted = filter_fn(move |metadata| is_ours(metadata) || console.prints(metadata));
        let subscriber =
            tracing_subscriber::registry().with(layer).with(ours).with(printing::others());

        if tracing::subscriber::set_global_default(subscriber.with(wanted)).is_err() {
            warn_once!(
                "init() found a global subscriber and left it in place; add the layer from \
                 `memtrace::builder().build()` to that one"
            );
            return InitGuard::none();
        }
        run.begin()
    }

    /// Gives one layer for your own subscriber, and the guard that prints the summary.
    ///
    /// The layer has its own filter, and prints none of your events. Give each of your layers a
    /// filter of its own too, since a global one would hide scopes and spans from this.
    ///
    /// ```
    /// use tracing_subscriber::{filter::Targets, fmt, prelude::*};
    ///
    /// let (memtrace, _guard) = memtrace::builder().build();
    /// let logged: Targets = "info,memtrace=off".parse()?;
    /// tracing_subscriber::registry().with(fmt::layer().with_filter(logged)).with(memtrace).init();
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn build<S>(self) -> (impl Layer<S> + Send + Sync, InitGuard)
    where
        S: Subscriber + for<'a> LookupSpan<'a>,
    {
        let (console, run) = self.start();
        let wanted = filter_fn(wanted_by(&console, &run));
        (layers(console, &run).with_filter(wanted), run.begin())
    }

    fn start(self) -> (FilteredConsole, Run) {
        let _unmetered = Unmetered::begin();
        self.set_for_the_process();
        if !env::is_off() {
            listener::start();
        }
        let recorder = self.recorder();
        let printed = match &self.console {
            Some(chosen) => directives::parse("the console", chosen),
            None => directives::parse("RUST_LOG", &env::log_filter()),
        };
        let printed = printed.unwrap_or_else(|| Targets::new().with_default(Level::INFO));
        let spans = self.spans.or_else(Spans::from_environment).filter(|_| !env::is_off());
        (FilteredConsole(printed), Run::new(recorder, spans, self.color))
    }

    fn set_for_the_process(&self) {
        self.enabled.inspect(|&enabled| env::ENABLED.choose(enabled));
        self.sync.inspect(|&waiting| env::SYNC_LIMIT.choose(waiting));
        self.stacks.inspect(|&stacks| env::STACKS.choose(stacks));
        self.rank.inspect(|&rank| rank::set_rank(rank));
        self.prints.inspect(|&prints| rank::set_prints(prints));
        if let Some(choice) = &self.cupti {
            if listener::has_started() {
                warn_once!(
                    "ignoring the builder's choice of listener: it must come before any scope"
                );
            }
            cached(&env::CHOSEN_CUPTI, || choice.clone());
        }
    }

    fn recorder(&self) -> Option<Recorder> {
        let path = self.record.clone().or_else(env::recording_path);
        if path.is_none() && env::wants_stacks() && !env::is_off() {
            warn_once!(
                "ignoring MEMTRACE_STACKS=on: call stacks go to a recording, so set MEMTRACE_RECORD"
            );
        }
        let recorder = Recorder::idle(&path.filter(|_| !env::is_off())?);
        Some(match self.record_max_bytes.or_else(env::recording_max_bytes) {
            Some(bytes) => recorder.with_max_bytes(bytes),
            None => recorder,
        })
    }
}

fn layers<S>(console: FilteredConsole, run: &Run) -> impl Layer<S> + use<S>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
{
    let Run { summary, recorder, spans, .. } = run;
    Layer::and_then(spans.clone(), recorder.clone()).and_then(summary.clone()).and_then(console)
}

/// What those layers need to see: every scope, the spans that become scopes, and the lines to print.
fn wanted_by(console: &FilteredConsole, run: &Run) -> impl Fn(&Metadata<'_>) -> bool + use<> {
    let (console, spans) = (console.clone(), run.spans.clone());
    move |metadata| {
        metadata.target() == target::SCOPE
            || (target::is_ours(metadata.target()) && console.prints(metadata))
            || spans.as_ref().is_some_and(|spans| spans.chooses(metadata))
    }
}
