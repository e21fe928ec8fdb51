//! Turns a report into `tracing` events, and hands it typed to our own layers.

use std::panic::{AssertUnwindSafe, catch_unwind};

use tracing::{Event, Level, Value};

pub(crate) use super::callsite::{EventSite, has_subscriber};
use super::values;
pub(crate) use super::values::capture;
use crate::base::units::Printable;
use crate::model::budget::{Breach, Fault, Figure};
use crate::model::report::Report;
use crate::model::spec::Spec;

/// The targets of memtrace's events.
pub(crate) mod target {
    pub(crate) const SCOPE: &str = "memtrace";
    pub(crate) const DEVICE: &str = "memtrace::device";
    pub(crate) const BUDGET: &str = "memtrace::budget";
    pub(crate) const MONITOR: &str = "memtrace::monitor";
    pub(crate) const LOG: &str = "memtrace::log";

    /// A filter on the prefix alone would also take a crate such as `memtrace_candle`.
    pub(crate) fn is_ours(target: &str) -> bool {
        target.strip_prefix(SCOPE).is_some_and(|rest| rest.is_empty() || rest.starts_with("::"))
    }
}

// It has no destructor, so it is there while other thread-locals' run.
scoped_tls::scoped_thread_local!(static EMITTING: Report);

/// If `event` is a scope's, calls `read` with the report behind it.
#[inline]
pub(crate) fn with_report<T>(event: &Event<'_>, read: impl FnOnce(&Report) -> T) -> Option<T> {
    // Another layer may log in the meantime. Only a scope's event has the target for its name.
    let is_ours = event.metadata().name() == target::SCOPE;
    (is_ours && EMITTING.is_set()).then(|| EMITTING.with(read))
}

/// The events that one scope in the source can emit.
#[derive(Debug)]
pub(crate) struct ScopeEvents {
    pub(crate) scope: EventSite,
    pub(crate) budget: EventSite,
    device: EventSite,
}

impl ScopeEvents {
    pub(crate) const fn new() -> Self {
        Self { scope: EventSite::new(), budget: EventSite::new(), device: EventSite::new() }
    }

    /// Registers the scope's event. See [`EventSite::register`].
    #[inline]
    pub(crate) fn register_scope(&'static self, spec: &Spec) -> bool {
        self.scope.register(target::SCOPE, spec.level, spec, || {
            [values::scope_names(spec.fast), spec.fields].concat()
        })
    }

    /// Registers the event for a broken budget. See [`EventSite::register`].
    pub(crate) fn register_budget(&'static self, spec: &Spec) -> bool {
        self.budget.register(target::BUDGET, Level::WARN, spec, || {
            vec!["message", "scope", "path", "rank", "budget", "device", "value", "limit", "unit"]
        })
    }

    /// Emits the scope's event, and one for each device if there are several.
    #[inline]
    pub(crate) fn emit(&'static self, spec: &Spec, report: &Report) {
        guarded(|| {
            EMITTING.set(report, || {
                values::of_scope(report, spec, |values| self.scope.dispatch(values));
            });
            if report.devices.len() > 1 {
                self.emit_devices(spec, report);
            }
        });
    }

    #[inline(never)]
    fn emit_devices(&'static self, spec: &Spec, report: &Report) {
        if self.device.may_be_wanted(spec.level)
            && self.device.register(target::DEVICE, spec.level, spec, values::device_names)
        {
            for device in &report.devices {
                values::of_device(report, device, |values| self.device.dispatch(values));
            }
        }
    }

    /// Warns that a figure is over its limit.
    pub(crate) fn emit_breach(&'static self, report: &Report, breach: &Breach) {
        let Fault::Over(seen) = breach.fault else { return };
        let budget = match breach.figure {
            Figure::Heap => "heap",
            Figure::Vram => "vram",
            Figure::Rss => "rss",
            Figure::Time => "time",
        };
        let values: [&dyn Value; _] = [
            &format_args!("{}: {breach}", Printable(&report.path)),
            &&*report.scope,
            &&*report.path,
            &report.rank,
            &budget,
            &breach.device.as_deref(),
            &seen.value(),
            &breach.limit.value(),
            &breach.limit.unit(),
        ];
        guarded(|| self.budget.dispatch(&values.map(Some)));
    }
}

/// Runs subscribers from a guard's `Drop`, where their panic could abort the program: during
/// another panic, or in a thread-local's destructor, where the stock formatter has lost its buffer.
#[inline]
fn guarded(dispatch: impl FnOnce()) {
    struct Sentinel;
    impl Drop for Sentinel {
        fn drop(&mut self) {}
    }
    thread_local! {
        /// First touched after a subscriber's thread-locals, and so destroyed before them.
        static SENTINEL: Sentinel = const { Sentinel };
        static HAS_EMITTED: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
    }

    if cfg!(panic = "unwind") {
        // The panic hook has already said what went wrong.
        let _ = catch_unwind(AssertUnwindSafe(dispatch));
    } else if !HAS_EMITTED.replace(true) || SENTINEL.try_with(|_| ()).is_ok() {
        dispatch();
        let _ = SENTINEL.try_with(|_| ());
    }
}
