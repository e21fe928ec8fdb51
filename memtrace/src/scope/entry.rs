//! What the macros expand to. None of it is public API.

use std::borrow::Cow;
use std::fmt::{Debug, Display};

use tracing::level_filters::STATIC_MAX_LEVEL;
use tracing::{Level, Value, field};

use super::call::{Call, Purpose};
use super::site::Site;
use crate::publish::followers;
use crate::spec::Spec;
use memtrace_core::base::env;
use memtrace_core::base::guard::Unmetered;
use memtrace_core::context;
use memtrace_format::units::shortened;

/// A name made at run time is cut to this length, so that memory stays bounded.
const MAX_NAME_BYTES: usize = 256;

impl Site {
    /// Starts a call, unless nothing is listening. With `spec` a constant, a scope that is off
    /// costs two loads, and one below tracing's static maximum level costs nothing.
    #[inline(always)]
    pub fn begin(&'static self, spec: &'static Spec) -> Option<Entry> {
        let emits = self.events.scope.may_be_wanted(spec.level);
        let checks_budget =
            spec.budget.has_limits() && self.events.budget.may_be_wanted(Level::WARN);
        let is_recorded = || spec.level <= STATIC_MAX_LEVEL && followers::may_exist();
        if !(emits || checks_budget || is_recorded()) {
            return None;
        }
        // Moves the saving of registers off the path of a scope that is off.
        std::hint::cold_path();
        if emits && spec.is_plain() {
            self.begin_plain(spec)
        } else {
            self.begin_wanted(spec, emits, checks_budget)
        }
    }

    /// What [`begin_wanted`](Self::begin_wanted) comes to for a plain scope on most of its calls.
    #[inline(never)]
    fn begin_plain(&'static self, spec: &'static Spec) -> Option<Entry> {
        // An event is registered only if `MEMTRACE` is not off.
        let is_usual = self.events.scope.metadata().is_some() && !followers::may_exist();
        if is_usual
            && let Some(unmetered) = Unmetered::begin()
            && !context::is_muted(&unmetered)
        {
            let purpose = Purpose::Report { emits: true, checks_budget: false };
            let mut call = Call::new(&unmetered, self, spec, purpose);
            call.is_plain = !call.is_followed();
            return Some(Entry { call, fields_seen: 0, unmetered });
        }
        self.begin_wanted(spec, true, false)
    }

    #[inline(never)]
    fn begin_wanted(
        &'static self,
        spec: &'static Spec,
        emits: bool,
        checks_budget: bool,
    ) -> Option<Entry> {
        let unmetered = Unmetered::begin().filter(|_| !env::is_off())?;
        let emits = emits && self.events.register_scope(spec);
        let checks_budget = checks_budget && self.events.register_budget(spec);
        let purpose = match (emits, checks_budget) {
            (false, false) if !followers::may_exist() => return None,
            _ if context::is_muted(&unmetered) => Purpose::Muted,
            (false, false) => Purpose::FollowedOnly,
            _ => Purpose::Report { emits, checks_budget },
        };
        let call = Call::new(&unmetered, self, spec, purpose);
        if !emits && !checks_budget && !call.is_followed() {
            call.recycle(&unmetered);
            return None;
        }
        let mut entry = Entry { call, fields_seen: 0, unmetered };
        if !spec.name.is_empty() {
            entry.count();
        }
        Some(entry)
    }
}

/// Takes the arguments of a call that is wanted. What they allocate counts toward no scope.
#[derive(Debug)]
pub struct Entry {
    pub(super) call: Box<Call>,
    pub(super) fields_seen: usize,
    pub(super) unmetered: Unmetered,
}

impl Entry {
    /// Sets a name that is only known at run time.
    pub fn name(&mut self, name: &(impl AsRef<str> + ?Sized)) {
        self.call.name = Some(run_time_name(name.as_ref()));
        self.count();
    }

    /// Counts the call toward `every`, once it has its name and so its path.
    #[inline]
    fn count(&mut self) {
        if self.call.spec.every > 1 {
            self.call.count(&self.unmetered);
        }
    }

    /// Limits the call to one CUDA device.
    pub fn device(&mut self, ordinal: usize) {
        self.call.device = Some(ordinal);
    }

    /// Whether the call has an event, and so wants its fields.
    pub fn reports(&self) -> bool {
        matches!(self.call.purpose, Purpose::Report { emits: true, .. })
    }

    /// Copies the next field.
    pub fn value(&mut self, value: &(impl Value + ?Sized)) {
        self.push(&value);
    }

    /// Formats the next field with `Display`.
    pub fn display(&mut self, value: &(impl Display + ?Sized)) {
        self.push(&field::display(value));
    }

    /// Formats the next field with `Debug`.
    pub fn debug(&mut self, value: &(impl Debug + ?Sized)) {
        self.push(&field::debug(value));
    }

    fn push(&mut self, value: &dyn Value) {
        let name = self.call.spec.fields.get(self.fields_seen).copied().map(Cow::Borrowed);
        self.fields_seen += 1;
        let value = self.call.site.events.copy_of(value);
        self.call.fields.0.extend(name.zip(value));
    }

    /// Gives the thread back to the program, and the call to a future.
    #[inline]
    pub fn finish(self) -> Prepared {
        Prepared(Some(self.call))
    }
}

pub(super) fn run_time_name(name: &str) -> Cow<'static, str> {
    Cow::Owned(shortened(name, MAX_NAME_BYTES).into_owned())
}

/// A future's call that is ready to open, or nothing.
#[derive(Debug)]
pub struct Prepared(pub(super) Option<Box<Call>>);

impl Prepared {
    /// A call that nothing is listening to.
    #[inline]
    pub const fn off() -> Self {
        Self(None)
    }
}
