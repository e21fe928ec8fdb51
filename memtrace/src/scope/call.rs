//! One call of a scope, from its opening to its report.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use super::meters::Meters;
use super::site::{Site, Spec};
use super::stack::{self, Place};
use crate::budget::Fault;
use crate::hook::Listener;
use crate::meter::device::Selection;
use crate::meter::heap::{self, Roaming, Tally, Unmetered};
use crate::meter::{clock, process};
use crate::recording::{Closing, Opening};
use crate::report::{Fields, Outcome, Report};
use crate::warning::warn_once;
use crate::{config, rank, thread};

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
    pub(super) name: Cow<'static, str>,
    pub(super) device: Option<usize>,
    pub(super) fields: Fields,
    /// The caller of `measure`, which has no site of its own.
    pub(super) caller: Option<&'static std::panic::Location<'static>>,
    listener: Option<Arc<dyn Listener>>,
    open: Option<Open>,
}

struct Open {
    place: Place,
    parent: Option<u64>,
    recursive: bool,
    thread: u64,
    /// A scope that opens in a destructor during a panic has not panicked itself.
    was_panicking: bool,
    home: Home,
    meters: Meters,
    start_ns: u64,
}

enum Home {
    /// The thread that it opened on, where it is current until it closes.
    Thread,
    /// Whichever thread polls it.
    Future(Option<Roaming>),
}

impl Call {
    #[inline]
    pub(super) fn new(
        site: &'static Site,
        spec: &'static Spec,
        purpose: Purpose,
        listener: Option<Arc<dyn Listener>>,
    ) -> Self {
        let (name, fields) = (Cow::Borrowed(spec.name), Fields::default());
        Self { site, spec, purpose, name, device: None, fields, caller: None, listener, open: None }
    }

    /// Opens the call inside this thread's current scope. Unless it is a future's, it becomes
    /// current itself. The clock starts last, so that none of this is billed to it.
    #[inline]
    pub(super) fn open(&mut self, unmetered: &Unmetered, is_future: bool) {
        let parent = stack::current(unmetered);
        // A future is first polled later than it was made, perhaps in a call that is passed over.
        if is_future && parent.as_ref().is_some_and(|parent| parent.muted) {
            self.purpose = Purpose::Muted;
        }
        let muted = matches!(self.purpose, Purpose::PassedOver | Purpose::Muted);
        let (place, recursive) = Place::inside(parent.as_ref(), self.site, &self.name, muted);
        // So that copies of the report allocate nothing.
        if let Cow::Owned(name) = &self.name
            && let Some(interned) = place.path.interned_name().filter(|interned| interned == name)
        {
            self.name = Cow::Borrowed(interned);
        }

        let devices = |sync| (!self.spec.fast).then_some(Selection { only: self.device, sync });
        let meters = match self.purpose {
            Purpose::Report { .. } => {
                Meters::open(unmetered, devices(self.spec.sync && config::may_sync()))
            }
            Purpose::PassedOver => Meters::open(unmetered, devices(false)),
            Purpose::Muted | Purpose::RecorderOnly => Meters::default(),
        };
        let home = if is_future {
            Home::Future(Roaming::open(unmetered))
        } else {
            heap::open(unmetered, place.id, place.path.live());
            stack::push(unmetered, place.id, place.clone());
            Home::Thread
        };
        let open = self.open.insert(Open {
            place,
            parent: parent.map(|parent| parent.id),
            recursive,
            thread: thread::number(),
            was_panicking: std::thread::panicking(),
            home,
            meters,
            start_ns: 0,
        });
        if let Some(listener) = &self.listener {
            listener.opened(&open.opening(self.name.clone(), self.spec.fast));
        }
        open.start_ns = clock::now_ns();
    }

    pub(super) fn is_open(&self) -> bool {
        self.open.is_some()
    }

    /// Makes a future's call current on this thread.
    pub(super) fn join(&self, unmetered: &Unmetered) -> Option<stack::Joined> {
        let Open { place, home: Home::Future(roaming), .. } = self.open.as_ref()? else {
            return None;
        };
        let none = heap::Chain::default();
        let scopes = roaming.as_ref().map_or(&none, |roaming| &roaming.scopes);
        Some(stack::Joined::new(unmetered, place, scopes))
    }

    /// Closes the call, and gives its report if it has one. Without an `outcome`, it panicked if
    /// the thread has begun to since it opened.
    #[inline]
    pub(super) fn close(
        &mut self,
        unmetered: &Unmetered,
        outcome: Option<Outcome>,
    ) -> Option<Report> {
        let open = self.open.as_mut()?;
        let id = open.place.id;
        let mut report = Report { id, start_ns: open.start_ns, ..Report::default() };
        if matches!(self.purpose, Purpose::Report { .. } | Purpose::PassedOver) {
            open.meters.close(&mut report);
        }
        let tally = match &mut open.home {
            Home::Thread => {
                stack::pop(unmetered, id);
                heap::leave(unmetered, id)
            }
            Home::Future(roaming) => roaming.take().map(Roaming::close),
        };
        if let Some(Tally { net, peak, allocs }) = tally {
            report.heap_delta_bytes = Some(net);
            report.heap_peak_delta_bytes = Some(peak as u64);
            report.heap_allocs = Some(allocs);
        }

        let report = match self.purpose {
            Purpose::Report { emits, checks_budget } => {
                self.describe(&mut report, outcome);
                Some(self.publish(report, emits, checks_budget))
            }
            Purpose::PassedOver => {
                self.site.window.keep(report);
                None
            }
            Purpose::Muted | Purpose::RecorderOnly => None,
        };
        if let Some(listener) = &self.listener {
            listener.closed(&Closing { id, at_ns: clock::now_ns() });
        }
        report
    }

    /// Fills in what the meters do not know.
    #[inline]
    fn describe(&mut self, report: &mut Report, outcome: Option<Outcome>) {
        let Some(open) = &self.open else { return };
        let panicked = !open.was_panicking && std::thread::panicking();
        report.outcome = outcome.or(panicked.then_some(Outcome::Panicked));
        report.parent = open.parent;
        report.scope = std::mem::take(&mut self.name);
        report.path = open.place.path.text();
        (report.file, report.line) = match self.caller {
            Some(caller) => (caller.file().into(), caller.line()),
            None => (self.spec.file.into(), self.spec.line),
        };
        report.thread = open.thread;
        report.rank = rank::in_job();
        report.recursive = open.recursive;
        report.is_async = matches!(open.home, Home::Future(_));
        report.heap_live_bytes = open.place.path.live_bytes();
        report.fields = std::mem::take(&mut self.fields);
        if self.spec.every > 1 {
            report.calls = Some(self.spec.every);
            self.site.window.drain_into(report);
        }
    }

    #[inline]
    fn publish(&self, report: Report, emits: bool, checks_budget: bool) -> Report {
        let events = &self.site.events;
        let report = if emits { events.emit(&self.spec.shape(), report) } else { report };
        if checks_budget {
            for breach in self.spec.budget.breaches(&report) {
                match breach.fault {
                    Fault::Over(_) => events.emit_breach(&report, &breach),
                    Fault::Absent => {
                        warn_once!("{}: {breach}", crate::units::Printable(&report.path));
                    }
                    // The option warns of what is known to be over.
                    Fault::LowerBound(_) => {}
                }
            }
        }
        report
    }
}

impl Open {
    fn opening(&self, scope: Cow<'static, str>, fast: bool) -> Opening {
        let rss = || if fast { None } else { process::rss_bytes() };
        Opening {
            id: self.place.id,
            parent: self.parent,
            scope,
            path: self.place.path.text(),
            thread: self.thread,
            start_ns: clock::now_ns(),
            is_async: matches!(self.home, Home::Future(_)),
            process_heap_bytes: heap::process_bytes(),
            rss_bytes: self.meters.rss_at_entry().or_else(rss),
            devices: self.meters.devices_at_entry(),
        }
    }
}

impl fmt::Debug for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call").field("name", &self.name).finish_non_exhaustive()
    }
}
