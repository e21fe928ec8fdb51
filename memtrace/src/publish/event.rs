//! The `tracing` events of one scope in the source.

use std::panic::{AssertUnwindSafe, catch_unwind};

use tracing::{Dispatch, Level, Value};

use super::callsite::EventSite;
use super::capture;
use crate::publish::event_fields::{self as fields, Group, target};
use crate::spec::Spec;
use memtrace_core::base::rank;
use memtrace_format::budget::{Breach, Fault};
use memtrace_format::fields::FieldValue;
use memtrace_format::record::DeviceTime;
use memtrace_format::report::Report;
use memtrace_format::units::{Nanos, Printable};

#[derive(Debug)]
pub(crate) struct ScopeEvents {
    pub(crate) scope: EventSite,
    pub(crate) budget: EventSite,
    device: EventSite,
    device_time: EventSite,
}

impl ScopeEvents {
    pub(crate) const fn new() -> Self {
        Self {
            scope: EventSite::new(),
            budget: EventSite::new(),
            device: EventSite::new(),
            device_time: EventSite::new(),
        }
    }

    /// Registers the scope's event. See [`EventSite::register`].
    #[inline]
    pub(crate) fn register_scope(&'static self, spec: &Spec) -> bool {
        self.scope.register(target::SCOPE, spec.level, spec, || {
            let measured = if spec.fast { [&[][..]; 2] } else { [fields::HOST, fields::DEVICE] };
            [fields::CALL, &measured.concat(), spec.fields].concat()
        })
    }

    /// Registers the event for a broken budget. See [`EventSite::register`].
    pub(crate) fn register_budget(&'static self, spec: &Spec) -> bool {
        let names = || [fields::SUBJECT, fields::BREACH].concat();
        self.budget.register(target::BUDGET, Level::WARN, spec, names)
    }

    /// A copy of one of the user's values, unless it records nothing.
    pub(crate) fn copy_of(&self, value: &dyn Value) -> Option<FieldValue> {
        capture::copy_of(value, &self.scope.metadata()?.fields().iter().next()?)
    }

    /// Emits the scope's event, and one for each device if there are several.
    #[inline]
    pub(crate) fn emit(&'static self, spec: &Spec, report: &Report) {
        guarded(|| {
            fields::of_call(report, report, |call| {
                if spec.fast && spec.fields.is_empty() {
                    self.scope.dispatch_whole(call);
                } else {
                    self.emit_in_full(spec, report, call);
                }
            });
        });
    }

    /// [`emit`](Self::emit) for a [plain](Spec::is_plain) scope.
    #[inline(always)]
    pub(crate) fn emit_plain(&'static self, report: &Report) {
        guarded(|| fields::of_call(report, report, |call| self.scope.dispatch_whole(call)));
    }

    #[inline(never)]
    fn emit_in_full(&'static self, spec: &Spec, report: &Report, call: Group<'_>) {
        let emit = |measured: &[Group<'_>]| {
            let ours = [&call].into_iter().chain(measured).flat_map(|group| group.named());
            let users = report.fields.iter().map(|(name, value)| (name, capture::as_value(value)));
            self.scope.dispatch(ours.chain(users));
        };
        if spec.fast {
            return emit(&[]);
        }
        fields::of_host(report, |host| match report.fullest_device() {
            Some(device) => fields::of_device(device, |device| emit(&[host, device])),
            None => emit(&[host]),
        });
        if report.devices.len() > 1 {
            self.emit_devices(spec, report);
        }
    }

    fn emit_devices(&'static self, spec: &Spec, report: &Report) {
        let names = || [fields::SUBJECT, fields::DEVICE].concat();
        if !self.device.may_be_wanted(spec.level)
            || !self.device.register(target::DEVICE, spec.level, spec, names)
        {
            return;
        }
        for device in &report.devices {
            let message = format_args!("{}  {device}", Printable(&report.path));
            fields::of_subject(report, message, |subject| {
                fields::of_device(device, |device| {
                    self.device.dispatch(subject.named().chain(device.named()));
                });
            });
        }
    }

    /// Call it on the scope's own thread, before [`emit_device_time`](Self::emit_device_time).
    pub(super) fn register_device_time(&'static self, spec: &Spec) {
        let names = || fields::DEVICE_TIME.to_vec();
        self.device_time.register(target::DEVICE_TIME, spec.level, spec, names);
    }

    pub(super) fn emit_device_time(&self, subscriber: &Dispatch, time: &DeviceTime) {
        let (path, elapsed) = (Printable(&time.path), Nanos(time.device_elapsed_ns));
        let message = format_args!("{path}  {elapsed} on {}", time.device);
        fields::of_device_time(time, rank::in_job(), message, |time| {
            guarded(|| self.device_time.dispatch_whole_to(subscriber, time));
        });
    }

    /// Warns that a figure is over its limit.
    pub(crate) fn emit_breach(&'static self, report: &Report, breach: &Breach) {
        let Fault::Over(seen) = breach.fault else { return };
        let message = format_args!("{}: {breach}", Printable(&report.path));
        fields::of_subject(report, message, |subject| {
            fields::of_breach(breach, seen, |breach| {
                guarded(|| self.budget.dispatch(subject.named().chain(breach.named())));
            });
        });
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
