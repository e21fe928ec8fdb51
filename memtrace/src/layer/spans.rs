//! Makes scopes of other people's spans.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use tracing::span::{Attributes, Id, Record};
use tracing::{Metadata, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::registry::LookupSpan;

use super::directives;
use crate::scope::span::{self, Key, Span};
use crate::spec::Waiting;
use memtrace_core::base::env;
use memtrace_core::base::guard::Unmetered;
use memtrace_core::base::warning::warn_once;
use memtrace_format::units::Printable;

/// Makes the `tracing` spans of chosen targets into scopes, so that a model that you did not write
/// has a row for each layer. They nest with your own scopes, and cost what a `fast` one does.
///
/// ```
/// use memtrace::layer::{Spans, Summary};
/// use tracing_subscriber::prelude::*;
///
/// let summary = Summary::new();
/// tracing_subscriber::registry().with(Spans::new("their_model")).with(summary.clone()).init();
///
/// let attention = tracing::trace_span!(target: "their_model", "attention");
/// for _ in 0..3 {
///     let _entered = attention.enter();
/// }
/// assert_eq!(summary.overview().scope("attention").unwrap().calls, 3);
/// ```
///
/// A scope has its span's name, level and fields. The subscriber must be in place before the model
/// is built, which is when its spans are made. [`builder()`](crate::builder()) adds the filter that
/// lets the chosen spans through and nothing else of their targets.
///
/// # What a call is
///
/// `tracing` does not say whether a span is entered for a new call or for another poll of a future.
/// So **each entry is a call** if the span is at `TRACE`, as candle's are, or if it is first entered
/// inside a scope that is no future and began after the span was made. Any other span is **one call**,
/// from its first entry to its last exit. [`futures`](Self::futures) replaces that rule.
#[derive(Clone, Debug)]
pub struct Spans {
    targets: Targets,
    sync: Option<Waiting>,
    is_future: Option<fn(&Metadata<'_>) -> bool>,
    /// Shared by clones, and its address tells them from other layers.
    has_chosen_any: Arc<AtomicBool>,
}

/// A span's state, among its extensions. Of two layers that choose a span, the first has it.
struct Chosen {
    layer: usize,
    span: Arc<Span>,
}

impl Spans {
    /// Chooses spans by target and level, as `MEMTRACE_SPANS` does: `candle_transformers,my_crate=debug`.
    /// A target alone means every level. A directive that cannot be read is left out, with a warning.
    pub fn new(targets: &str) -> Self {
        Self::choosing(directives::parse("the spans", targets).unwrap_or_default())
    }

    pub(crate) fn from_environment() -> Option<Self> {
        let spans = Self::choosing(directives::parse("MEMTRACE_SPANS", &env::spans())?);
        Some(Self { sync: env::spans_sync(), ..spans })
    }

    fn choosing(targets: Targets) -> Self {
        Self { targets, sync: None, is_future: None, has_chosen_any: Arc::default() }
    }

    /// Measures in full, as a default scope does: RSS and the devices too, with this kind of wait.
    #[must_use]
    pub fn sync(self, waiting: Waiting) -> Self {
        Self { sync: Some(waiting), ..self }
    }

    /// Says which spans are one call however often they are entered. For the rest, each entry is a call.
    ///
    /// ```
    /// let spans = memtrace::layer::Spans::new("server").futures(|span| span.name() == "request");
    /// ```
    #[must_use]
    pub fn futures(self, is_future: fn(&Metadata<'_>) -> bool) -> Self {
        Self { is_future: Some(is_future), ..self }
    }

    pub(crate) fn chooses(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_span() && self.targets.would_enable(metadata.target(), metadata.level())
    }

    /// For the end of a run, whose summary would otherwise lack its layers without a word.
    pub(crate) fn warn_if_none_was_chosen(&self) {
        if !self.has_chosen_any.load(Relaxed) && !env::is_off() {
            warn_once!(
                "no span matched `{}`: a target is a module path, with `_` for `-`, the model must be \
                 built after memtrace is set up, and a global filter must let its spans through",
                Printable(&self.targets.to_string())
            );
        }
    }

    fn key(&self, id: &Id) -> Key {
        Key { layer: Arc::as_ptr(&self.has_chosen_any).addr(), span: id.into_u64() }
    }

    /// A handle of its own, so that no lock of the registry's is held while other layers run.
    fn span<S>(&self, id: &Id, context: &Context<'_, S>) -> Option<Arc<Span>>
    where
        S: Subscriber + for<'a> LookupSpan<'a>,
    {
        let stored = context.span(id)?;
        let extensions = stored.extensions();
        let chosen = extensions.get::<Chosen>().filter(|it| it.layer == self.key(id).layer)?;
        Some(Arc::clone(&chosen.span))
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Spans {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let metadata = attributes.metadata();
        let Some(unmetered) =
            Unmetered::begin().filter(|_| self.chooses(metadata) && !env::is_off())
        else {
            return;
        };
        if !self.has_chosen_any.load(Relaxed) {
            self.has_chosen_any.store(true, Relaxed);
        }
        let is_future = self.is_future.map(|is_future| is_future(metadata));
        let span = Span::new(&unmetered, metadata, self.sync, is_future);
        let Some((span, stored)) = span.zip(context.span(id)) else { return };
        span.record(&unmetered, self.key(id), |visitor| attributes.record(visitor));
        let mut extensions = stored.extensions_mut();
        if extensions.get_mut::<Chosen>().is_none() {
            extensions.insert(Chosen { layer: self.key(id).layer, span: Arc::new(span) });
        }
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, context: Context<'_, S>) {
        if let Some((span, unmetered)) = self.span(id, &context).zip(Unmetered::begin()) {
            span.record(&unmetered, self.key(id), |visitor| values.record(visitor));
        }
    }

    fn on_enter(&self, id: &Id, context: Context<'_, S>) {
        if let Some(span) = self.span(id, &context) {
            span.enter(self.key(id));
        }
    }

    fn on_exit(&self, id: &Id, context: Context<'_, S>) {
        if !span::exit(self.key(id))
            && let Some((_, unmetered)) = self.span(id, &context).zip(Unmetered::begin())
        {
            span::note_exit_elsewhere(&unmetered, self.key(id));
        }
    }

    fn on_close(&self, id: Id, context: Context<'_, S>) {
        let Some(stored) = context.span(&id) else {
            return;
        };
        // It is freed as it was allocated: outside every scope's count.
        let unmetered = Unmetered::begin();
        let mut extensions = stored.extensions_mut();
        let is_ours =
            extensions.get_mut::<Chosen>().is_some_and(|it| it.layer == self.key(&id).layer);
        let Some(chosen) = is_ours.then(|| extensions.remove::<Chosen>()).flatten() else { return };
        drop((extensions, unmetered));
        chosen.span.close();
        let _unmetered = Unmetered::begin();
        drop(chosen);
    }
}
