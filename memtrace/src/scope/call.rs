//! One call of a scope, from its opening to its report.
//!
//! A call and its report are some 600 bytes. Making and moving those would cost more than all the
//! measuring, so a thread keeps its finished calls, and the next writes over one in place.

use std::cell::RefCell;
use std::fmt;
use std::sync::Arc;

use super::meters::Meters;
use super::path::Counted;
use super::site::Site;
use super::stack::{self, Place};
use crate::base::clock;
use crate::base::units::Printable;
use crate::base::warning::warn_once;
use crate::base::{env, rank, thread};
use crate::meter::device::Selection;
use crate::meter::heap::{self, Roaming, Unmetered};
use crate::meter::process;
use crate::model::budget::Fault;
use crate::model::record::{Closing, Opening};
use crate::model::report::{Outcome, Report};
use crate::model::spec::Spec;
use crate::publish::hook::Listener;

/// Enough for the depth that a loop's scopes nest to.
const MAX_SPARES: usize = 32;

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
    RecorderOnly,
}

pub(super) struct Call {
    pub(super) site: &'static Site,
    pub(super) spec: &'static Spec,
    pub(super) purpose: Purpose,
    pub(super) device: Option<usize>,
    /// What a call does not write anew is the same as for the last one.
    pub(super) report: Report,
    listener: Option<Arc<dyn Listener>>,
    counted: Counted,
    /// Which of the site's windows it was counted in, with `every`.
    window: usize,
    /// `Some` while a future's call is open. It belongs to no thread, so it keeps its own place.
    roaming: Option<Box<(Place, Option<Roaming>)>>,
    meters: Meters,
    /// A scope that opens in a destructor during a panic has not panicked itself.
    was_panicking: bool,
}

#[expect(clippy::vec_box, reason = "a call is never moved")]
struct Spares(Vec<Box<Call>>);

impl Drop for Spares {
    /// They free under locks that a scope in the program's allocator would want.
    fn drop(&mut self) {
        let _unmetered = Unmetered::begin();
        self.0.clear();
    }
}

thread_local! {
    static SPARES: RefCell<Spares> = const { RefCell::new(Spares(Vec::new())) };
}

impl Call {
    #[inline(always)]
    pub(super) fn new(
        _: &Unmetered,
        site: &'static Site,
        spec: &'static Spec,
        purpose: Purpose,
        listener: Option<Arc<dyn Listener>>,
    ) -> Box<Self> {
        let spare = SPARES.try_with(|spares| spares.borrow_mut().0.pop()).ok().flatten();
        let mut call = spare.unwrap_or_else(|| Self::blank(site, spec, purpose));
        // In a loop it has served this scope before. A name made at run time is set by the caller.
        if !std::ptr::eq(call.spec, spec) {
            call.describe(spec);
        }
        (call.site, call.purpose, call.device) = (site, purpose, None);
        if listener.is_some() {
            call.listener = listener;
        }
        call
    }

    fn describe(&mut self, spec: &'static Spec) {
        let report = &mut self.report;
        (report.scope, report.file, report.line) = (spec.name.into(), spec.file.into(), spec.line);
        self.spec = spec;
    }

    #[cold]
    fn blank(site: &'static Site, spec: &'static Spec, purpose: Purpose) -> Box<Self> {
        let mut call = Box::new(Self {
            site,
            spec,
            purpose,
            device: None,
            report: Report::default(),
            listener: None,
            counted: Counted::default(),
            window: 0,
            roaming: None,
            meters: Meters::default(),
            was_panicking: false,
        });
        call.describe(spec);
        call
    }

    /// Keeps a closed call for the thread's next.
    #[inline]
    fn recycle(mut self: Box<Self>, _: &Unmetered) {
        if !self.report.fields.is_empty() || !self.report.devices.is_empty() {
            self.report.fields.0.clear();
            self.report.devices.clear();
        }
        self.listener = None;
        // Late in the thread's exit the call is simply dropped.
        let _ = SPARES.try_with(|spares| {
            let spares = &mut spares.borrow_mut().0;
            if spares.len() < MAX_SPARES {
                spares.push(self);
            }
        });
    }

    /// Decides whether a call with `every` is the one that reports.
    #[inline(never)]
    pub(super) fn count(&mut self, unmetered: &Unmetered) {
        if matches!(self.purpose, Purpose::Report { .. }) {
            self.window = stack::path_here(unmetered, self.site, &self.report.scope).key();
            if self.site.windows.passes_over(self.window, self.spec.every) {
                self.purpose = Purpose::PassedOver;
            }
        }
    }

    /// Opens the call inside this thread's current scope. Unless it is a future's, it becomes
    /// current itself. The clock starts last, so that none of this is billed to it.
    #[inline(never)]
    pub(super) fn open(&mut self, unmetered: &Unmetered, is_async: bool) {
        let report = &mut self.report;
        let passed_over = self.purpose == Purpose::PassedOver;
        // A future is first polled later than it was made, perhaps in a call that is passed over.
        if is_async && stack::is_muted(unmetered) {
            self.purpose = Purpose::Muted;
        }
        self.counted = stack::open(unmetered, self.site, passed_over, report);
        (report.thread, report.is_async) = (thread::number(), is_async);
        self.was_panicking = std::thread::panicking();

        if matches!(self.purpose, Purpose::Report { .. } | Purpose::PassedOver) {
            let sync = || self.spec.sync && !passed_over && env::may_sync();
            let devices = (!self.spec.fast).then(|| Selection { only: self.device, sync: sync() });
            self.meters.open(unmetered, devices, report);
        }
        if is_async {
            self.roaming =
                stack::current(unmetered).map(|place| Box::new((place, Roaming::open(unmetered))));
            stack::remove(unmetered, report.id);
        } else {
            heap::open(unmetered, report.id, self.counted.under);
        }
        if let Some(listener) = &self.listener {
            listener.opened(&opening(report, &self.meters, self.spec.fast));
        }
        report.start_ns = clock::now_ns();
    }

    /// Whether it is a future's, and open.
    pub(super) fn is_roaming(&self) -> bool {
        self.roaming.is_some()
    }

    /// Makes a future's call current on this thread.
    pub(super) fn join(&self, unmetered: &Unmetered) -> Option<stack::Joined> {
        let (none, (place, heap)) = (heap::Chain::default(), self.roaming.as_deref()?);
        Some(stack::Joined::new(unmetered, place, heap.as_ref().map_or(&none, |heap| &heap.scopes)))
    }

    /// Ends an open call: publishes its report, and moves that to `keep` if it is wanted. Without an
    /// `outcome`, the call panicked if the thread has begun to since it opened.
    #[inline(never)]
    pub(super) fn end(
        mut self: Box<Self>,
        outcome: Option<Outcome>,
        keep: Option<&mut Option<Report>>,
    ) {
        if let Some(unmetered) = Unmetered::begin() {
            self.close(&unmetered, outcome);
            if let Some(kept) = keep {
                *kept = Some(std::mem::take(&mut self.report));
            }
            self.recycle(&unmetered);
        }
    }

    #[inline]
    fn close(&mut self, unmetered: &Unmetered, outcome: Option<Outcome>) {
        let report = &mut self.report;
        if matches!(self.purpose, Purpose::Report { .. } | Purpose::PassedOver) {
            self.meters.close(report);
        }
        let id = report.id;
        let tally = if report.is_async {
            self.roaming.take().and_then(|roaming| roaming.1).map(Roaming::close)
        } else {
            stack::pop(unmetered, id);
            heap::close(unmetered, id)
        };
        report.heap_delta_bytes = tally.map(|tally| tally.net);
        report.heap_peak_delta_bytes = tally.map(|tally| tally.peak as u64);
        report.heap_allocs = tally.map(|tally| tally.allocs);
        report.heap_live_bytes = self.counted.live_bytes();

        match self.purpose {
            Purpose::Report { emits, checks_budget } => {
                let panicked = !self.was_panicking && std::thread::panicking();
                report.outcome = outcome.or(panicked.then_some(Outcome::Panicked));
                report.rank = rank::in_job();
                report.calls = (self.spec.every > 1).then_some(self.spec.every);
                if report.calls.is_some() {
                    self.site.windows.drain_into(self.window, report);
                }
                if emits {
                    self.site.events.emit(self.spec, report);
                }
                if checks_budget {
                    self.check_budget();
                }
            }
            Purpose::PassedOver => self.site.windows.keep(self.window, report),
            Purpose::Muted | Purpose::RecorderOnly => {}
        }
        if let Some(listener) = &self.listener {
            listener.closed(&Closing { id, at_ns: clock::now_ns() });
        }
    }

    #[inline(never)]
    fn check_budget(&self) {
        let report = &self.report;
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

#[inline(never)]
fn opening(report: &Report, meters: &Meters, fast: bool) -> Opening {
    let rss = || if fast { None } else { process::rss_bytes() };
    Opening {
        id: report.id,
        parent: report.parent,
        scope: report.scope.clone(),
        path: report.path.clone(),
        thread: report.thread,
        start_ns: clock::now_ns(),
        is_async: report.is_async,
        process_heap_bytes: heap::process_bytes(),
        rss_bytes: meters.rss_at_entry().or_else(rss),
        devices: meters.devices_at_entry(),
    }
}

impl fmt::Debug for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call").field("scope", &self.report.scope).finish_non_exhaustive()
    }
}
