//! Scopes that stay on one thread.

use std::marker::PhantomData;
use std::panic::Location;

use tracing::Level;

use super::call::{Call, Purpose};
use super::site::{Prepared, Site, run_time_name};
use super::stack;
use crate::budget::Budget;
use crate::meter::clock;
use crate::meter::heap::{self, Unmetered};
use crate::report::Report;
use crate::spec::Spec;
use crate::{config, hook, thread};

/// An open scope, which reports when it is dropped. [`resource_scope!`](crate::resource_scope)
/// without a block gives one.
///
/// It counts what its thread does, so it is not `Send`, and must not be held across an `.await`.
#[derive(Debug)]
#[must_use = "the scope ends when its guard is dropped: bind it, as in `let _scope = ...`"]
pub struct ScopeGuard {
    call: Option<Box<Call>>,
    stays_on_its_thread: PhantomData<*const ()>,
}

// A tracked function's body may be anywhere that an untracked one may, `catch_unwind` included.
impl std::panic::UnwindSafe for ScopeGuard {}
impl std::panic::RefUnwindSafe for ScopeGuard {}

impl Prepared {
    /// Opens the call on this thread.
    #[inline]
    pub fn enter(self) -> ScopeGuard {
        ScopeGuard { call: self.0.and_then(open), stays_on_its_thread: PhantomData }
    }
}

impl Drop for ScopeGuard {
    #[inline]
    fn drop(&mut self) {
        if let Some(call) = self.call.take() {
            close(call, |_| ());
        }
    }
}

#[inline(never)]
fn open(mut call: Box<Call>) -> Option<Box<Call>> {
    call.open(&Unmetered::begin()?, false);
    Some(call)
}

/// Closes the call, and gives what `keep` takes of its report.
#[inline(never)]
fn close<T>(mut call: Box<Call>, keep: impl FnOnce(&mut Report) -> T) -> Option<T> {
    let unmetered = Unmetered::begin()?;
    call.close(&unmetered, None);
    let kept = keep(call.report());
    call.recycle(&unmetered);
    Some(kept)
}

/// Runs `work` as a scope and returns its report, with or without a subscriber.
///
/// It emits the scope's event too, at level `info`, if a subscriber wants that. Inside a
/// subscriber or a probe, where no scope opens, the report has only the time.
///
/// ```
/// let (squares, report) = memtrace::measure("squares", || {
///     (0..1000_u64).map(|n| n * n).collect::<Vec<_>>()
/// });
/// assert_eq!(squares.len(), 1000);
/// assert!(report.elapsed_ns > 0);
/// ```
#[track_caller]
pub fn measure<T>(name: impl AsRef<str>, work: impl FnOnce() -> T) -> (T, Report) {
    let (name, caller) = (name.as_ref(), Location::caller());
    let mut guard = prepare_measured(name, caller).enter();
    let start_ns = clock::now_ns();
    let output = work();
    let report = guard.call.take().and_then(|call| close(call, std::mem::take));
    (output, report.map_or_else(|| time_only(name, caller, start_ns), heap::hand_over))
}

fn prepare_measured(name: &str, caller: &'static Location<'static>) -> Prepared {
    static SITE: Site = Site::new();
    const SPEC: Spec = Spec {
        name: "",
        level: Level::INFO,
        module: module_path!(),
        file: file!(),
        line: line!(),
        fields: &[],
        every: 1,
        sync: true,
        fast: false,
        budget: Budget::new(),
    };

    Prepared(Unmetered::begin().map(|unmetered| {
        let is_on = !config::is_off();
        let emits = is_on && !stack::is_muted(&unmetered) && SITE.events.scope_is_wanted(&SPEC);
        let purpose = Purpose::Report { emits, checks_budget: false };
        let listener = hook::listener().filter(|_| is_on);
        let mut call = Call::new(&unmetered, &SITE, &SPEC, purpose, listener);
        let report = call.report();
        (report.scope, report.file, report.line) =
            (run_time_name(name), caller.file().into(), caller.line());
        call
    }))
}

#[cold]
fn time_only(name: &str, caller: &'static Location<'static>, start_ns: u64) -> Report {
    Report {
        elapsed_ns: clock::since_ns(start_ns),
        start_ns,
        scope: run_time_name(name),
        path: run_time_name(name),
        file: caller.file().into(),
        line: caller.line(),
        thread: thread::number(),
        ..Report::default()
    }
}
