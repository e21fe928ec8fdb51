//! The fields of memtrace's events. Each stands here once, with its name beside its value.

use std::fmt::{Arguments, Display};

use tracing::Value;

use memtrace_format::budget::{Amount, Breach};
use memtrace_format::record::DeviceTime;
use memtrace_format::report::{DeviceReport, Outcome, Report, WaitedFor};

/// The targets of memtrace's events.
pub(crate) mod target {
    pub(crate) const SCOPE: &str = "memtrace";
    pub(crate) const DEVICE: &str = "memtrace::device";
    pub(crate) const DEVICE_TIME: &str = "memtrace::device_time";
    pub(crate) const BUDGET: &str = "memtrace::budget";
    pub(crate) const MONITOR: &str = "memtrace::monitor";
    pub(crate) const LOG: &str = "memtrace::log";

    /// A filter on the prefix alone would also take a crate such as `memtrace_candle`.
    pub(crate) fn is_ours(target: &str) -> bool {
        target.strip_prefix(SCOPE).is_some_and(|rest| rest.is_empty() || rest.starts_with("::"))
    }
}

/// Some of an event's fields. One whose value is an empty `Option` is absent.
#[derive(Clone, Copy)]
pub(crate) struct Group<'a> {
    pub(crate) names: &'static [&'static str],
    /// One for each name.
    pub(crate) values: &'a [Option<&'a dyn Value>],
}

impl<'a> Group<'a> {
    pub(crate) fn named(self) -> impl Iterator<Item = (&'a str, &'a dyn Value)> {
        self.names.iter().zip(self.values).filter_map(|(&name, &value)| Some((name, value?)))
    }
}

/// Makes of each group of rows a list of its names, and a function that lends it its values.
macro_rules! groups {
    ($(
        $(#[$doc:meta])*
        $NAMES:ident, $lend:ident($($argument:ident: $type:ty),*) { $($name:ident = $value:expr,)* }
    )*) => {$(
        $(#[$doc])*
        pub(crate) const $NAMES: &[&str] = &[$(stringify!($name)),*];

        #[inline]
        pub(crate) fn $lend($($argument: $type,)* borrower: impl FnOnce(Group<'_>)) {
            borrower(Group { names: $NAMES, values: &[$(Some(&$value)),*] });
        }
    )*};
}

groups! {
    /// Of every scope's event, and all that a `fast` one has besides the user's.
    CALL, of_call(report: &Report, line: &impl Display) {
        // Formatted only if a subscriber looks at it.
        message = format_args!("{line}"),
        scope = &*report.scope,
        path = report.event_path(),
        elapsed_ns = report.elapsed_ns,
        outcome = report.outcome.map(Outcome::as_str),
        calls = report.calls,
        rank = report.rank,
        heap_delta_bytes = report.heap_delta_bytes,
        heap_peak_delta_bytes = report.heap_peak_delta_bytes,
        heap_allocs = report.heap_allocs,
        heap_estimated = report.heap_estimated.then_some(true),
        process_heap_bytes = report.process_heap_bytes,
        process_heap_peak_bytes = report.process_heap_peak_bytes,
        vram_own_delta_bytes = report.vram_own_delta_bytes,
        vram_own_peak_bytes = report.vram_own_peak_bytes,
        vram_allocs = report.vram_allocs,
    }

    /// What the kernel says.
    HOST, of_host(report: &Report) {
        rss_bytes = report.rss_bytes,
        rss_delta_bytes = report.rss_delta_bytes,
        rss_peak_bytes = report.rss_peak_bytes,
        rss_peak_exact = report.rss_peak_exact,
    }

    /// One device, in a scope's event or in one of its own.
    DEVICE, of_device(device: &DeviceReport) {
        device = device.device,
        vram_total_bytes = device.vram_total_bytes,
        vram_delta_bytes = device.vram_delta_bytes,
        vram_current_bytes = device.vram_current_bytes,
        vram_peak_bytes = device.vram_peak_bytes,
        vram_delta_pct = device.vram_delta_pct(),
        vram_current_pct = device.vram_current_pct(),
        vram_peak_pct = device.vram_peak_pct(),
        vram_reserved_bytes = device.vram_reserved_bytes,
        vram_device_used_bytes = device.vram_device_used_bytes,
        vram_device_process_bytes = device.vram_device_process_bytes,
        vram_managed_bytes = device.vram_managed_bytes,
        vram_source = device.vram_source.as_str(),
        vram_peak_exact = device.vram_peak_exact,
        synced = device.synced,
        memtrace_waited_for = device.memtrace_waited_for.map(WaitedFor::as_str),
    }

    /// Says which call an event other than the scope's own is about.
    SUBJECT, of_subject(report: &Report, message: Arguments<'_>) {
        message = message,
        scope = &*report.scope,
        path = report.event_path(),
        rank = report.rank,
    }

    /// A device's time that arrived after its call's event.
    DEVICE_TIME, of_device_time(time: &DeviceTime, rank: Option<u32>, message: Arguments<'_>) {
        message = message,
        scope = &*time.scope,
        path = time.bare_path.unwrap_or(&time.path),
        rank = rank,
        device = &*time.device,
        device_elapsed_ns = time.device_elapsed_ns,
    }

    /// A figure that is over its limit.
    BREACH, of_breach(breach: &Breach, seen: Amount) {
        budget = breach.figure.key(),
        device = breach.device.as_deref(),
        value = seen.value(),
        limit = breach.limit.value(),
        unit = breach.limit.unit(),
    }
}

/// Whether the name is kept for the event's own fields. The macros have the same rule.
pub(crate) fn is_reserved(name: &str) -> bool {
    const PREFIXES: [&str; 5] = ["heap_", "memtrace_", "process_", "rss_", "vram_"];
    CALL.contains(&name) || DEVICE.contains(&name) || PREFIXES.iter().any(|it| name.starts_with(it))
}
