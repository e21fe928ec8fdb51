//! One call of a scope. [`opening`](super::opening) and [`closing`](super::closing) have its two ends.

use std::borrow::Cow;
use std::cell::Cell;
use std::fmt;
use std::panic::Location;

use super::meters::Meters;
use super::site::Site;
use crate::publish::followers;
use crate::publish::sink::Sinks;
use crate::spec::Spec;
use memtrace_core::base::env;
use memtrace_core::base::guard::Unmetered;
use memtrace_core::context::path::{Name, Source};
use memtrace_core::context::{self, Lineage, NewCall, Suspended};
use memtrace_format::fields::Fields;

/// Enough for the depth that a loop's scopes nest to.
const MAX_SPARES: u8 = 32;

/// Why a call is tracked. Whatever the reason, it has a path and owns the blocks it allocates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Purpose {
    /// It is measured in full.
    Report { emits: bool, checks_budget: bool },
    /// Its peaks go into a later call's report, by `every`.
    PassedOver,
    /// It is inside such a call.
    Muted,
    /// Its level is off, and a recorder wants to know that it is open.
    FollowedOnly,
}

/// Allocating a call and its meters would cost more than all the measuring, so a thread keeps its
/// finished calls as spares. Closing must empty every `Option` and list that is not set anew.
#[expect(clippy::struct_excessive_bools, reason = "they are independent of each other")]
pub(super) struct Call {
    pub(super) site: &'static Site,
    pub(super) spec: &'static Spec,
    pub(super) purpose: Purpose,
    /// Set if it is only known at run time, and so is not the spec's.
    pub(super) name: Option<Cow<'static, str>>,
    /// Set for `measure`, whose calls share one spec.
    pub(super) caller: Option<&'static Location<'static>>,
    pub(super) device: Option<usize>,
    pub(super) fields: Fields,
    /// The sinks that hear of its opening and closing.
    pub(super) followers: Sinks,
    /// Which of the site's windows it was counted in, with `every`.
    pub(super) window: usize,
    /// Whether it emits the event of a [plain](Spec::is_plain) scope, and needs nothing else. Both
    /// of its ends are compiled a second time for that case, without the rest.
    pub(super) is_plain: bool,
    pub(super) is_open: bool,
    /// This and the next five are set when it opens.
    pub(super) lineage: Lineage,
    pub(super) thread: u64,
    pub(super) start_ns: u64,
    /// Whether it is the outermost call with the option `retains`.
    pub(super) retains: bool,
    pub(super) is_async: bool,
    /// A scope that opens in a destructor during a panic has not panicked itself.
    pub(super) was_panicking: bool,
    /// `Some` once a future has been polled and not finished.
    pub(super) suspended: Option<Suspended>,
    /// When a span's call was last left, since the span may be closed long after its work.
    pub(super) left_ns: Option<u64>,
    pub(super) meters: Meters,
    /// While it is a spare: the next one, and how many there are from there on.
    next_spare: Option<Box<Call>>,
    later_spares: u8,
}

struct Spares(Cell<Option<Box<Call>>>);

impl Drop for Spares {
    /// They free under locks that a scope in the program's allocator would want.
    fn drop(&mut self) {
        let _unmetered = Unmetered::begin();
        self.0.set(None);
    }
}

thread_local!(static SPARES: Spares = const { Spares(Cell::new(None)) });

impl Call {
    #[inline(always)]
    pub(super) fn new(
        unmetered: &Unmetered,
        site: &'static Site,
        spec: &'static Spec,
        purpose: Purpose,
    ) -> Box<Self> {
        let spare = SPARES.try_with(|spares| {
            let mut call = spares.0.take()?;
            // Forgotten, since the cell is empty, which spares the check of `set`.
            std::mem::forget(spares.0.replace(call.next_spare.take()));
            Some(call)
        });
        let mut call = spare.ok().flatten().unwrap_or_else(|| Self::blank(site, spec));
        (call.site, call.spec, call.purpose, call.device) = (site, spec, purpose, None);
        call.is_plain = false;
        if followers::may_exist() && !env::is_off() {
            followers::find(unmetered, &mut call.followers);
        }
        call
    }

    #[cold]
    fn blank(site: &'static Site, spec: &'static Spec) -> Box<Self> {
        Box::new(Self {
            site,
            spec,
            purpose: Purpose::Muted,
            name: None,
            caller: None,
            device: None,
            fields: Fields::default(),
            followers: Sinks::new(),
            window: 0,
            is_plain: false,
            is_open: false,
            lineage: Lineage::default(),
            thread: 0,
            start_ns: 0,
            retains: false,
            is_async: false,
            was_panicking: false,
            suspended: None,
            left_ns: None,
            meters: Meters::default(),
            next_spare: None,
            later_spares: 0,
        })
    }

    /// Keeps a call that is not open for the thread's next.
    #[inline(always)]
    pub(super) fn recycle(mut self: Box<Self>, _: &Unmetered) {
        // Late in the thread's exit the call is simply dropped.
        let Ok(next) = SPARES.try_with(|spares| spares.0.take()) else { return };
        self.later_spares = next.as_ref().map_or(0, |next| next.later_spares + 1);
        let first = if self.later_spares < MAX_SPARES {
            std::mem::forget(std::mem::replace(&mut self.next_spare, next));
            Some(self)
        } else {
            next
        };
        std::mem::forget(SPARES.try_with(|spares| spares.0.replace(first)));
    }

    #[inline]
    pub(super) fn is_followed(&self) -> bool {
        !self.followers.is_empty()
    }

    #[inline]
    pub(super) fn is_measured(&self) -> bool {
        matches!(self.purpose, Purpose::Report { .. } | Purpose::PassedOver)
    }

    #[inline]
    pub(super) fn source(&self) -> Source {
        match self.caller {
            Some(caller) => Source { file: caller.file(), line: caller.line() },
            None => Source { file: self.spec.file, line: self.spec.line },
        }
    }

    /// Lends `work` the call as the context needs it.
    #[inline(always)]
    pub(super) fn as_new<T>(&self, work: impl FnOnce(NewCall<'_>) -> T) -> T {
        work(NewCall {
            site: self.site.id(),
            name: self
                .name
                .as_deref()
                .map_or_else(|| self.site.name(self.spec), Name::MadeAtRunTime),
            source: self.source(),
            fields: &self.fields,
            mutes: self.purpose == Purpose::PassedOver,
            may_be_polled: false,
        })
    }

    /// Decides whether a call with `every` is the one that reports.
    #[inline(never)]
    pub(super) fn count(&mut self, unmetered: &Unmetered) {
        if matches!(self.purpose, Purpose::Report { .. }) {
            self.window = self.as_new(|new| context::path_here(unmetered, new)).holder().index();
            if self.site.windows.passes_over(self.window, self.spec.every) {
                self.purpose = Purpose::PassedOver;
            }
        }
    }

    /// Makes a future's open call current on this thread, for a poll or for its drop.
    pub(super) fn resume(&self, unmetered: &Unmetered) {
        self.suspended.as_ref().inspect(|suspended| suspended.resume(unmetered));
    }

    /// Takes a future's call off this thread, after a poll that did not finish it.
    pub(super) fn suspend(&mut self, unmetered: &Unmetered) {
        match &mut self.suspended {
            Some(suspended) => suspended.suspend(unmetered),
            None if self.is_open => {
                self.suspended = Suspended::new(unmetered, self.lineage.id);
            }
            None => {}
        }
    }
}

impl fmt::Debug for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.name.as_deref().unwrap_or(self.spec.name);
        f.debug_struct("Call").field("scope", &name).finish_non_exhaustive()
    }
}
