//! One call of a scope, from its opening to its report.

use std::borrow::Cow;
use std::cell::Cell;
use std::fmt;
use std::panic::Location;
use std::sync::Arc;

use super::meters::Meters;
use super::site::Site;
use crate::base::guard::Unmetered;
use crate::base::units::Printable;
use crate::base::warning::warn_once;
use crate::base::{clock, env, rank, thread};
use crate::context::path::Source;
use crate::context::{self, Lineage, NewCall, Suspended, Tallies};
use crate::meter::device::Selection;
use crate::meter::{heap, process};
use crate::model::budget::Fault;
use crate::model::fields::Fields;
use crate::model::record::{Closing, Opening, Record};
use crate::model::report::{Outcome, Report};
use crate::model::spec::{Spec, Waiting};
use crate::publish::sink::{self, Sinks};
use crate::publish::{device_times, followers};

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
/// finished calls as spares. Closing must leave one as `blank` makes it, but for the meters.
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
    followers: Sinks,
    /// Which of the site's windows it was counted in, with `every`.
    window: usize,
    /// `Some` while it is open.
    opened: Option<Opened>,
    /// `Some` once a future has been polled and not finished.
    suspended: Option<Box<Suspended>>,
    meters: Meters,
    /// While it is a spare: the next one, and how many there are from there on.
    next_spare: Option<Box<Call>>,
    later_spares: u8,
}

/// What is settled when a call opens.
struct Opened {
    lineage: Lineage,
    thread: u64,
    start_ns: u64,
    /// What its path held of the heap.
    held_bytes: u64,
    is_async: bool,
    /// A scope that opens in a destructor during a panic has not panicked itself.
    was_panicking: bool,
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
            opened: None,
            suspended: None,
            meters: Meters::default(),
            next_spare: None,
            later_spares: 0,
        })
    }

    /// Keeps a call that is not open for the thread's next.
    #[inline(always)]
    pub(super) fn recycle(mut self: Box<Self>, _: &Unmetered) {
        // Late in the thread's exit the call is simply dropped.
        let _ = SPARES.try_with(|spares| {
            let next = spares.0.take();
            self.later_spares = next.as_ref().map_or(0, |next| next.later_spares + 1);
            let first = if self.later_spares < MAX_SPARES {
                std::mem::forget(std::mem::replace(&mut self.next_spare, next));
                Some(self)
            } else {
                next
            };
            std::mem::forget(spares.0.replace(first));
        });
    }

    #[inline]
    pub(super) fn is_followed(&self) -> bool {
        !self.followers.is_empty()
    }

    pub(super) fn is_open(&self) -> bool {
        self.opened.is_some()
    }

    #[inline]
    fn source(&self) -> Source {
        match self.caller {
            Some(caller) => Source { file: caller.file(), line: caller.line() },
            None => Source { file: self.spec.file, line: self.spec.line },
        }
    }

    /// Lends `work` the call as the context needs it.
    #[inline(always)]
    fn as_new<T>(&self, work: impl FnOnce(NewCall<'_>) -> T) -> T {
        let name = std::mem::ManuallyDrop::new(Cow::Borrowed(self.spec.name));
        work(NewCall {
            site: self.site.id(),
            name: self.name.as_ref().unwrap_or(&name),
            source: self.source(),
            fields: &self.fields,
            mutes: self.purpose == Purpose::PassedOver,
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

    /// Opens the call inside this thread's current one, and makes it current. The clock starts
    /// last, so that none of this is billed to it.
    #[inline(never)]
    pub(super) fn open(&mut self, unmetered: &Unmetered, is_async: bool) {
        // A future is first polled later than it was made, perhaps in a call that is passed over.
        if is_async && context::is_muted(unmetered) {
            self.purpose = Purpose::Muted;
        }
        context::refusal::note_new_call(unmetered);
        let lineage = self.as_new(|new| context::open(unmetered, new));
        if self.is_measured() {
            let devices = (!self.spec.fast).then(|| self.selection());
            self.meters.open(unmetered, devices);
        }
        if self.is_followed() {
            self.announce(&lineage, is_async);
        }
        let (thread, was_panicking) = (thread::number(), std::thread::panicking());
        let held_bytes = lineage.path.holder().held_bytes();
        let opened = Opened {
            lineage,
            thread,
            held_bytes,
            start_ns: clock::now_ns(),
            is_async,
            was_panicking,
        };
        std::mem::forget(self.opened.replace(opened));
    }

    fn selection(&self) -> Selection {
        let is_passed_over = self.purpose == Purpose::PassedOver;
        let waiting = if is_passed_over { Waiting::Never } else { self.spec.sync.as_allowed() };
        Selection { only: self.device, waiting }
    }

    #[inline]
    fn is_measured(&self) -> bool {
        matches!(self.purpose, Purpose::Report { .. } | Purpose::PassedOver)
    }

    #[inline(never)]
    fn announce(&self, lineage: &Lineage, is_async: bool) {
        let rss = || if self.spec.fast { None } else { process::rss_bytes() };
        let opening = Opening {
            id: lineage.id,
            parent: lineage.parent,
            scope: self.name.clone().unwrap_or(self.spec.name.into()),
            path: lineage.path.to_text(),
            thread: thread::number(),
            start_ns: clock::now_ns(),
            is_async,
            process_heap_bytes: heap::process_bytes(),
            rss_bytes: self.meters.rss_at_entry().or_else(rss),
            devices: self.meters.devices_at_entry(),
        };
        sink::deliver(&self.followers, Record::Open(&opening));
    }

    /// Makes a future's open call current on this thread, for a poll or for its drop.
    pub(super) fn resume(&self, unmetered: &Unmetered) {
        self.suspended.as_ref().inspect(|suspended| suspended.resume(unmetered));
    }

    /// Takes a future's call off this thread, after a poll that did not finish it.
    pub(super) fn suspend(&mut self, unmetered: &Unmetered) {
        match (&mut self.suspended, &self.opened) {
            (Some(suspended), _) => suspended.suspend(unmetered),
            (None, Some(opened)) => {
                self.suspended = Suspended::new(unmetered, opened.lineage.id).map(Box::new);
            }
            (None, None) => {}
        }
    }

    /// Ends an open call: publishes its report, and moves that to `keep` if it is wanted. Without an
    /// `outcome`, the call panicked if the thread has begun to since it opened.
    #[inline(never)]
    pub(super) fn end(
        mut self: Box<Self>,
        outcome: Option<Outcome>,
        keep: Option<&mut Option<Report>>,
    ) {
        let Some(unmetered) = Unmetered::begin() else { return };
        let Some(opened) = self.opened.take() else { return };
        let mut report = self.close(&unmetered, &opened);
        match self.purpose {
            Purpose::Report { emits, checks_budget } => {
                let panicked = !opened.was_panicking && std::thread::panicking();
                report.outcome = outcome.or(panicked.then_some(Outcome::Panicked));
                report.rank = rank::in_job();
                if self.spec.every > 1 {
                    report.calls = Some(self.spec.every);
                    self.site.windows.drain_into(self.window, &mut report);
                }
                if emits {
                    self.publish(&report);
                } else {
                    self.meters.timer = None;
                }
                if checks_budget {
                    self.check_budget(&report);
                }
            }
            Purpose::PassedOver => self.site.windows.keep(self.window, &mut report),
            Purpose::Muted | Purpose::FollowedOnly => {}
        }
        if self.is_followed() {
            self.take_leave(report.id);
        }
        match keep {
            Some(kept) => *kept = Some(report),
            None => drop(report),
        }
        drop(opened);
        self.recycle(&unmetered);
    }

    /// Takes the call off the stack, and reads its meters.
    #[inline(always)]
    fn close(&mut self, unmetered: &Unmetered, opened: &Opened) -> Report {
        let Opened { ref lineage, thread, start_ns, is_async, .. } = *opened;
        let Source { file, line } = self.source();
        self.caller = None;
        let name = self.name.take().map(|name| lineage.path.interned_name(name));
        let mut report = Report {
            id: lineage.id,
            parent: lineage.parent,
            scope: name.unwrap_or(Cow::Borrowed(self.spec.name)),
            path: lineage.path.to_text(),
            file: Cow::Borrowed(file),
            line,
            thread,
            start_ns,
            recursive: lineage.is_recursive,
            is_async,
            fields: std::mem::take(&mut self.fields),
            ..Report::default()
        };
        if self.is_measured() {
            self.meters.close(&mut report);
        }
        let tallies = match self.suspended.take() {
            Some(suspended) => suspended.close(unmetered),
            None => context::close(unmetered, lineage.id),
        };
        if let Some(tallies) = tallies {
            note_own_figures(&mut report, tallies, opened);
        }
        report
    }

    #[inline(always)]
    fn publish(&mut self, report: &Report) {
        if self.is_followed() || self.meters.timer.is_some() {
            self.publish_in_order(report);
        } else {
            sink::publish(report, || self.site.events.emit(self.spec, report));
        }
    }

    /// For a call that needs to know which sinks got its report. A follower that did needs no
    /// closing, and each is owed any device time.
    #[inline(never)]
    fn publish_in_order(&mut self, report: &Report) {
        let served = sink::publish_in_order(report, || self.site.events.emit(self.spec, report));
        self.followers.retain(|follower| !served.iter().any(|sink| Arc::ptr_eq(sink, follower)));
        if let Some(timer) = self.meters.timer.take() {
            device_times::defer(*timer, report, (&self.site.events, self.spec), &served);
        }
    }

    #[inline(never)]
    fn take_leave(&mut self, id: u64) {
        sink::deliver(&self.followers, Record::Close(&Closing { id, at_ns: clock::now_ns() }));
        self.followers.clear();
    }

    #[inline(never)]
    fn check_budget(&self, report: &Report) {
        for breach in self.spec.budget.breaches(report) {
            match breach.fault {
                Fault::Over(_) => self.site.events.emit_breach(report, &breach),
                Fault::Absent => warn_once!("{}: {breach}", Printable(&report.path)),
                // The option warns of what is known to be over.
                Fault::LowerBound(_) => {}
            }
        }
    }
}

#[inline(always)]
fn note_own_figures(report: &mut Report, Tallies { heap, vram }: Tallies, opened: &Opened) {
    if heap::is_installed() {
        report.heap_delta_bytes = Some(heap.net);
        report.heap_peak_delta_bytes = Some(heap.peak as u64);
        report.heap_allocs = Some(heap.allocs);
        if let Some(holder) = opened.lineage.path.own_holder() {
            report.heap_live_bytes = Some(holder.large_bytes());
            report.heap_held_bytes = Some(opened.held_bytes);
        }
    }
    if context::own_vram_is_known() {
        report.vram_own_delta_bytes = Some(vram.net);
        report.vram_own_peak_bytes = Some(vram.peak as u64);
        report.vram_allocs = Some(vram.allocs);
    }
}

impl fmt::Debug for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.name.as_deref().unwrap_or(self.spec.name);
        f.debug_struct("Call").field("scope", &name).finish_non_exhaustive()
    }
}
