//! Scopes that stay on one thread.

use std::marker::PhantomData;
use std::panic::Location;

use super::call::{Call, Purpose};
use super::entry::{Entry, run_time_name};
use super::site::Site;
use crate::spec::Spec;
use memtrace_core::base::guard::{self, Unmetered};
use memtrace_core::base::{clock, env, thread};
use memtrace_core::context;
use memtrace_format::report::Report;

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

impl Entry {
    /// Opens the call on this thread.
    #[inline]
    pub fn open(self) -> ScopeGuard {
        let Self { mut call, unmetered, .. } = self;
        call.open(&unmetered);
        ScopeGuard { call: Some(call), stays_on_its_thread: PhantomData }
    }
}

/// The guard of a call that nothing is listening to.
#[inline]
pub const fn no_scope() -> ScopeGuard {
    ScopeGuard { call: None, stays_on_its_thread: PhantomData }
}

impl Drop for ScopeGuard {
    #[inline]
    fn drop(&mut self) {
        if let Some(call) = self.call.take() {
            call.end();
        }
    }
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
    let mut guard = begin_measured(name, caller).map_or_else(no_scope, Entry::open);
    let start_ns = clock::now_ns();
    let output = work();
    let mut report = None;
    if let Some(call) = guard.call.take() {
        call.end_with(None, Some(&mut report));
    }
    let report = report.map(guard::hand_over).map(Report::into_public);
    (output, report.unwrap_or_else(|| time_only(name, caller, start_ns)))
}

fn begin_measured(name: &str, caller: &'static Location<'static>) -> Option<Entry> {
    static SITE: Site = Site::new();
    const SPEC: Spec = Spec { module: module_path!(), file: file!(), line: line!(), ..Spec::BLANK };

    Unmetered::begin().map(|unmetered| {
        let emits = !env::is_off()
            && !context::is_muted(&unmetered)
            && SITE.events.scope.may_be_wanted(SPEC.level)
            && SITE.events.register_scope(&SPEC);
        let purpose = Purpose::Report { emits, checks_budget: false };
        let mut call = Call::new(&unmetered, &SITE, &SPEC, purpose);
        (call.name, call.caller) = (Some(run_time_name(name)), Some(caller));
        Entry { call, fields_seen: 0, unmetered }
    })
}

#[cold]
fn time_only(name: &str, caller: &'static Location<'static>, start_ns: u64) -> Report {
    let mut report = Report::default();
    (report.start_ns, report.elapsed_ns) = (start_ns, clock::since_ns(start_ns));
    (report.scope, report.path) = (run_time_name(name), run_time_name(name));
    (report.file, report.line, report.thread) =
        (caller.file().into(), caller.line(), thread::number());
    report
}
