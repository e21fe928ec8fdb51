//! Scopes that are `tracing` spans.
//!
//! A span that a model keeps is entered once for each call, and one that instruments a future is
//! entered once for each poll. A layer is told exactly the same of both, so which it is has to be
//! [guessed](Span::is_one_call) at the first entry, unless the user says.

mod entered;
mod life;
mod site;

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use tracing::field::Visit;
use tracing::{Level, Metadata};

use self::entered::Hold;
pub(crate) use self::entered::{Key, exit, note_exit_elsewhere};
use self::life::Life;
use self::site::SpanSite;
use super::entry::Entry;
use crate::publish::{capture, silenced};
use crate::spec::Waiting;
use memtrace_core::base::guard::Unmetered;
use memtrace_core::base::sync::{Lock, cached};
use memtrace_core::context::Bookmark;
use memtrace_format::fields::Fields;

/// `#[instrument]` formats every argument, which may be a whole batch.
const MAX_FIELDS_BYTES: usize = 4096;

/// What is kept beside a span that has been chosen.
#[derive(Debug)]
pub(crate) struct Span {
    site: &'static SpanSite,
    made: Bookmark,
    /// What the user says of it.
    is_one_call: Option<bool>,
    fields: Lock<Fields>,
    /// Set at the first entry: to `None` if each entry is a call.
    life: OnceLock<Option<Arc<Lock<Life>>>>,
}

impl Span {
    /// `sync` is `None` for a `fast` scope. There is no span where an attribute measures the same
    /// function.
    pub(crate) fn new(
        unmetered: &Unmetered,
        metadata: &'static Metadata<'static>,
        sync: Option<Waiting>,
        is_one_call: Option<bool>,
    ) -> Option<Self> {
        let site = SpanSite::of(unmetered, metadata, sync);
        (!entered::has_an_attribute(&site.spec)).then(|| Self {
            site,
            made: Bookmark::now(),
            is_one_call,
            fields: Lock::default(),
            life: OnceLock::new(),
        })
    }

    /// Copies the values that `record` gives, for later calls and for those that are open.
    pub(crate) fn record(&self, _: &Unmetered, key: Key, record: impl FnOnce(&mut dyn Visit)) {
        let names = self.site.spec.fields;
        if names.is_empty() {
            return;
        }
        // Outside the lock, since it runs the program's `Debug`.
        let values = capture::copies_of(record);
        let mut fields = self.fields.lock();
        for (index, value) in values {
            let Some(&name) = names.get(index) else { continue };
            match fields.0.iter_mut().find(|(known, _)| known == name) {
                Some((_, old)) => *old = value,
                None => fields.0.push((Cow::Borrowed(name), value)),
            }
        }
        fields.shorten(MAX_FIELDS_BYTES);
        let fields = { fields }.clone();
        self.life().inspect(|life| life.lock().set_fields(&fields));
        entered::set_fields(key, &fields);
    }

    /// Begins a call on this thread, or goes on with the span's one call.
    pub(crate) fn enter(&self, key: Key) {
        entered::end_those_left_elsewhere();
        let Some(unmetered) = Unmetered::begin() else { return };
        let life = cached(&self.life, || self.is_one_call(&unmetered).then(Arc::default));
        // Before the call opens, or it would be billed for the list's growth.
        if !entered::make_room(&unmetered) {
            return;
        }
        drop(unmetered);
        let hold = life.as_ref().map_or_else(|| self.open_a_call(), |life| self.take_a_turn(life));
        entered::push(key, &self.site.spec, hold.unwrap_or(Hold::Nothing));
    }

    /// Ends the span's one call, if it has one.
    pub(crate) fn close(&self) {
        let call = Unmetered::begin().and_then(|_unmetered| self.life()?.lock().end());
        if let Some(call) = call {
            call.end_with(None, None);
        }
    }

    /// Models keep their spans at `TRACE`, and enter them inside calls that came later. A future is
    /// polled by an executor, by another future, or inside the call that made it.
    fn is_one_call(&self, unmetered: &Unmetered) -> bool {
        self.is_one_call.unwrap_or_else(|| {
            self.site.spec.level != Level::TRACE
                && !self.made.is_outside_the_current_call(unmetered)
        })
    }

    fn life(&self) -> Option<&Arc<Lock<Life>>> {
        self.life.get()?.as_ref()
    }

    fn begin(&self) -> Option<Entry> {
        let SpanSite { site, spec } = self.site;
        let Some(mut entry) = site.begin(spec) else {
            silenced::warn_of_a_span();
            return None;
        };
        if !spec.fields.is_empty() {
            entry.call.fields = self.fields.lock().clone();
        }
        Some(entry)
    }

    fn open_a_call(&self) -> Option<Hold> {
        let Entry { mut call, unmetered, .. } = self.begin()?;
        call.open(&unmetered);
        Some(Hold::Call(call))
    }

    fn take_a_turn(&self, shared: &Arc<Lock<Life>>) -> Option<Hold> {
        // Held throughout, so that of two threads only one opens the call.
        let mut life = shared.lock();
        match *life {
            Life::Unopened => life.open(self.begin()?),
            Life::Over => return None,
            Life::Open(ref mut open) => {
                if let Some(joined) = open.resume_or_join(&Unmetered::begin()?) {
                    return Some(Hold::Guest { _joined: joined });
                }
            }
        }
        Some(Hold::Turn(Arc::clone(shared)))
    }
}
