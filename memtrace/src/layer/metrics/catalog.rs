//! Every metric. Dashboards and alerts are written against these names, so none may change.

/// A name, and how the series under it behave.
#[derive(Debug)]
pub(super) struct Metric {
    pub(super) name: &'static str,
    pub(super) help: &'static str,
    pub(super) kind: Kind,
    /// Makes one figure of two, where several names share the label for all others.
    pub(super) combine: fn(f64, f64) -> f64,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Kind {
    Counter,
    /// A series cannot be taken back from an exporter, so one that ends is given a last value.
    Gauge {
        once_gone: f64,
    },
}

const UNKNOWN: f64 = f64::NAN;

const fn counter(name: &'static str, help: &'static str) -> Metric {
    Metric { name, help, kind: Kind::Counter, combine: |a, b| a + b }
}

/// A gauge of something that adds up, and of which there may be none.
const fn amount(name: &'static str, help: &'static str) -> Metric {
    Metric { kind: Kind::Gauge { once_gone: 0.0 }, ..counter(name, help) }
}

/// A gauge of something that is either read or not known.
const fn reading(name: &'static str, help: &'static str) -> Metric {
    Metric { name, help, kind: Kind::Gauge { once_gone: UNKNOWN }, combine: f64::max }
}

pub(super) static LAST_UPDATE: Metric = reading(
    "memtrace_last_update_timestamp_seconds",
    "When memtrace last updated its metrics, in seconds since 1970.",
);

pub(super) static USED: Metric = reading("memtrace_memory_used_bytes", "Memory in use.");
pub(super) static RESERVED: Metric = reading(
    "memtrace_memory_reserved_bytes",
    "Memory that a pool or a cache has taken, in use or not.",
);
pub(super) static PEAK: Metric = reading(
    "memtrace_memory_peak_bytes",
    "The most memory that has been in use. A lower bound for a device that keeps no peak.",
);
pub(super) static LIMIT: Metric = reading(
    "memtrace_memory_limit_bytes",
    "The tightest limit on the memory: the card's, the machine's, a container's or a ulimit.",
);
pub(super) static RSS_PART: Metric =
    reading("memtrace_rss_part_bytes", "One of the parts that the resident set adds up from.");
pub(super) static CHILDREN: Metric = amount(
    "memtrace_children_bytes",
    "What the process's descendants hold, against the same limit.",
);
pub(super) static OWNER: Metric = amount(
    "memtrace_owner_bytes",
    "Live memory that a scope allocated, without its inner scopes'. Small heap blocks are estimated.",
);

pub(super) static CALLS: Metric = counter(
    "memtrace_scope_calls_total",
    "Finished calls of a scope. A lower bound under the option every.",
);
pub(super) static REPORTS: Metric = counter(
    "memtrace_scope_reports_total",
    "Calls of a scope that were timed: all of them, except under the option every.",
);
// These two are gauges because a counter of the `metrics` crate holds only whole numbers.
pub(super) static ELAPSED: Metric = amount(
    "memtrace_scope_elapsed_seconds",
    "The time of a scope's timed calls together. It only rises.",
);
pub(super) static DEVICE_ELAPSED: Metric = amount(
    "memtrace_scope_device_elapsed_seconds",
    "The device's time for a scope's calls together, under deferred sync. It only rises.",
);
pub(super) static MEDIAN: Metric = reading(
    "memtrace_scope_median_seconds",
    "The median time of a scope's calls since the start, within 2%.",
);
pub(super) static P99: Metric = reading(
    "memtrace_scope_p99_seconds",
    "The time that 99% of a scope's calls since the start stayed within, within 2%.",
);
pub(super) static HEAP_PEAK: Metric = reading(
    "memtrace_scope_heap_peak_bytes",
    "The most heap that one call of a scope has needed, above what it began with.",
);
pub(super) static VRAM_OWN_PEAK: Metric = reading(
    "memtrace_scope_vram_own_peak_bytes",
    "The most device memory that one call of a scope has needed, above what it began with.",
);
pub(super) static VRAM_PEAK: Metric = reading(
    "memtrace_scope_vram_peak_bytes",
    "The most in use on the fullest device during a scope. A lower bound if that keeps no peak.",
);

pub(super) static FAILURES: Metric =
    counter("memtrace_failed_allocations_total", "Allocations that were refused.");
pub(super) static FAILURE_SIZE: Metric = reading(
    "memtrace_failed_allocation_bytes",
    "The size of the last allocation that was refused.",
);
pub(super) static FAILURE_RECOVERED: Metric = reading(
    "memtrace_failed_allocation_recovered",
    "1 if the program went on with its work after the last refused allocation, and 0 if not yet.",
);

pub(super) static LEAKED: Metric = amount(
    "memtrace_leak_bytes",
    "How far a leak has grown over the calls of a repeated scope. 0 once the verdict is withdrawn.",
);
pub(super) static LEAK_RATE: Metric = amount(
    "memtrace_leak_per_call_bytes",
    "How much a leak grows with each call of the scope. 0 once the verdict is withdrawn.",
);
pub(super) static LEAK_OWNER: Metric = amount(
    "memtrace_leak_owner_bytes",
    "What is still live of a scope whose allocations pile up, with its inner scopes'.",
);
pub(super) static TIME_LEFT: Metric = Metric {
    name: "memtrace_leak_time_left_seconds",
    help: "The time until a leak reaches the limit, at its pace so far. +Inf once it has ended.",
    kind: Kind::Gauge { once_gone: f64::INFINITY },
    combine: f64::min,
};
