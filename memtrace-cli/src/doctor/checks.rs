//! The assumptions that the CUDA backend rests on. Each check gets a fresh process.

mod capture;
mod context;
mod events;
mod listener;
mod memory;
mod scope;

use super::answer::Answer;

pub struct Check {
    pub name: &'static str,
    pub assumption: &'static str,
    /// Takes the device's ordinal.
    pub run: fn(u16) -> Answer,
}

/// The other checks run only if this one passes.
pub const DRIVER_STARTS: Check = Check {
    name: "driver-starts",
    assumption: "The driver initialises",
    run: context::driver_starts,
};

pub const CHECKS: &[Check] = &[
    Check {
        name: "required-symbols",
        assumption: "It has every function that a scope needs",
        run: context::required_symbols,
    },
    Check {
        name: "uninitialised",
        assumption: "Before cuInit it refuses calls and stays uninitialised",
        run: context::uninitialised,
    },
    Check {
        name: "context-state",
        assumption: "It says whether a context exists, without creating one",
        run: context::state,
    },
    Check {
        name: "context-visit",
        assumption: "Retain, push, pop and release leave everything as it was",
        run: context::visit,
    },
    Check {
        name: "sync-waits",
        assumption: "A sync waits for work on a non-blocking stream",
        run: memory::sync_waits,
    },
    Check {
        name: "whole-card",
        assumption: "The card's free memory follows plain allocations",
        run: memory::whole_card,
    },
    Check {
        name: "pool-used",
        assumption: "The pool counts what is in use, within what it reserves",
        run: memory::pool_used,
    },
    Check {
        name: "high-mark",
        assumption: "The high mark keeps a spike that has been freed",
        run: memory::high_mark,
    },
    Check {
        name: "reset-to-current",
        assumption: "A reset moves the high mark to what is in use",
        run: memory::reset_to_current,
    },
    Check {
        name: "busy-stream",
        assumption: "Use changes at the call, even on a busy stream",
        run: memory::busy_stream,
    },
    Check {
        name: "sync-releases",
        assumption: "By default a sync hands unused pool memory back",
        run: memory::sync_releases,
    },
    Check {
        name: "teardown-used",
        assumption: "Pool memory outlives the context",
        run: memory::teardown_used,
    },
    Check {
        name: "teardown-mark",
        assumption: "The high mark outlives the context",
        run: memory::teardown_mark,
    },
    Check {
        name: "capture-reads",
        assumption: "Relaxed reads are harmless on a thread that captures",
        run: capture::reads_here,
    },
    Check {
        name: "capture-reads-other",
        assumption: "Relaxed reads are harmless while another thread captures",
        run: capture::reads_elsewhere,
    },
    Check {
        name: "capture-blocking",
        assumption: "The legacy stream tells of a blocking stream's capture",
        run: capture::blocking_stream_is_seen,
    },
    Check {
        name: "capture-per-thread",
        assumption: "The legacy stream tells of a per-thread stream's capture",
        run: capture::per_thread_stream_is_seen,
    },
    Check {
        name: "capture-sync",
        assumption: "A sync during a hidden capture says so",
        run: capture::sync_is_refused,
    },
    Check {
        name: "scope-figures",
        assumption: "Nested scopes report exact deltas and peaks",
        run: scope::figures,
    },
    Check {
        name: "scope-in-capture",
        assumption: "A scope leaves a capture that it can see intact",
        run: scope::in_capture,
    },
    Check {
        name: "context-id",
        assumption: "A context's id is its own, even if its handle is not",
        run: context::id,
    },
    Check {
        name: "event-waits",
        assumption: "A context event waits for work on a non-blocking stream",
        run: events::waits,
    },
    Check {
        name: "event-keeps-cache",
        assumption: "Polling a context event leaves the pool its cache",
        run: events::keeps_cache,
    },
    Check {
        name: "event-time",
        assumption: "Two context events time the work between them",
        run: events::time,
    },
    Check {
        name: "capture-event",
        assumption: "A context event during a hidden capture says so",
        run: capture::event_is_refused,
    },
    Check {
        name: "legacy-waits",
        assumption: "An event on the legacy stream waits for a per-thread stream",
        run: events::legacy_waits,
    },
    Check {
        name: "capture-legacy",
        assumption: "An event on the legacy stream leaves a hidden capture intact",
        run: capture::legacy_event,
    },
    Check {
        name: "capture-queries",
        assumption: "Asking about events and graphs is harmless in a capture",
        run: capture::queries,
    },
    Check {
        name: "capture-destroy",
        assumption: "A capture ends with its stream",
        run: capture::ends_with_its_stream,
    },
    Check {
        name: "teardown-plain",
        assumption: "Plain memory ends with the context",
        run: memory::teardown_plain,
    },
    Check {
        name: "virtual-lifetime",
        assumption: "Virtual memory lasts until it is released and unmapped",
        run: memory::virtual_lifetime,
    },
    Check {
        name: "graph-memory",
        assumption: "A captured allocation is the graph's, from its launch",
        run: memory::graph_memory,
    },
    Check {
        name: "nvml-share",
        assumption: "NVML's figure for this process follows its allocations",
        run: memory::nvml_share,
    },
    Check {
        name: "listener-start",
        assumption: "Listening leaves the driver uninitialised",
        run: listener::start,
    },
    Check {
        name: "listener-plain",
        assumption: "Plain and pitched memory is heard",
        run: listener::plain,
    },
    Check {
        name: "listener-pool",
        assumption: "What is heard of pools adds up to their counters",
        run: listener::pools,
    },
    Check {
        name: "listener-virtual",
        assumption: "Virtual memory is heard",
        run: listener::virtual_memory,
    },
    Check {
        name: "listener-managed",
        assumption: "Managed memory is heard, and counted apart",
        run: listener::managed,
    },
    Check {
        name: "listener-graph",
        assumption: "A graph's memory is counted once, from its launch",
        run: listener::graph,
    },
    Check {
        name: "listener-thread",
        assumption: "A call is heard on the thread that makes it",
        run: listener::thread,
    },
    Check {
        name: "listener-capture",
        assumption: "A capture on a non-blocking stream is heard, and left intact",
        run: listener::capture,
    },
    Check {
        name: "listener-teardown",
        assumption: "A context's end is heard",
        run: listener::teardown,
    },
];
