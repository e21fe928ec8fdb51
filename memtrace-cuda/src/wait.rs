//! Waits for a context's work, or marks it for later, without ruining a graph capture.
//!
//! A wait for the whole context ruins any capture in it, and only the listener can tell of one on a
//! non-blocking stream. So without the listener a scope waits for the default streams alone. That
//! is harmless to such a capture, and the driver tells of the others.
//!
//! The context must be current, and the thread in relaxed capture mode.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use super::api::{self, Result};
use super::captures;
use super::driver::{self, Context};
use super::events::{Lifeline, Progress, Stamp, Work};
use super::listener::Heard;
use super::types::{Handle, code};
use memtrace_core::base::env;
use memtrace_core::base::warning::warn_once;
use memtrace_format::report::WaitedFor;

/// A sleep lasts at least 50 µs, which would be much of a shorter wait.
const BUSY_FOR: Duration = Duration::from_millis(1);
/// After that each sleep is this part of the wait so far, which bounds what it adds to the wait.
const SLEEP_DIVISOR: u32 = 128;
const LONGEST_SLEEP: Duration = Duration::from_millis(1);

/// Set once a wait has ruined a capture, as one under `MEMTRACE_SYNC=context` may.
static HAS_RUINED_A_CAPTURE: AtomicBool = AtomicBool::new(false);
/// Set once the driver has told of a capture, which it does for blocking and per-thread streams.
static HAS_SEEN_A_CAPTURE: AtomicBool = AtomicBool::new(false);

/// How much of a device's work scopes may wait for.
pub fn reach(ordinal: usize) -> WaitedFor {
    let is_allowed = Heard::hears_every_capture(ordinal) || env::insists_on_the_context();
    if is_allowed && !HAS_RUINED_A_CAPTURE.load(Relaxed) {
        WaitedFor::Context
    } else {
        WaitedFor::DefaultStreams
    }
}

fn work_within(reach: WaitedFor) -> Work {
    match reach {
        WaitedFor::Context => Work::Context,
        // The legacy stream waits for every blocking stream, so it would ruin a capture that another
        // thread began on one just after the check. A program that makes such captures gets the
        // thread's own stream, which waits for the legacy stream and for no other.
        _ if HAS_SEEN_A_CAPTURE.load(Relaxed) => Work::Stream(Handle::PER_THREAD_STREAM),
        _ => Work::Stream(Handle::LEGACY_STREAM),
    }
}

/// Waits for the work that is queued in the context within `reach`, and says whether it did.
///
/// It polls an event where it can: a sync makes a pool hand back its cache, which the program then
/// pays to get again.
pub fn for_work(context: Context, lifeline: Lifeline, reach: WaitedFor) -> Result<bool> {
    let work = work_within(reach);
    if work.has_events() {
        match unless_capturing(|| Stamp::record(context, lifeline, work)) {
            Ok(None) => return Ok(false),
            Ok(Some(Some(stamp))) => return Ok(for_stamp(&stamp, None)? == Progress::Reached),
            // If the trouble is the device's and not the event's, the sync says so too.
            Ok(Some(None)) | Err(_) => {}
        }
    }
    let sync = || match work {
        Work::Context => api::cuCtxSynchronize(),
        Work::Stream(stream) => api::cuStreamSynchronize(stream),
    };
    Ok(unless_capturing(sync)?.is_some())
}

/// Marks the work that is queued in the context within `reach`, unless that cannot be done now.
pub fn stamp(context: Context, lifeline: Lifeline, reach: WaitedFor) -> Result<Option<Stamp>> {
    let work = work_within(reach);
    if !work.has_events() {
        warn_once!("no device times: `sync = deferred` needs a driver for CUDA 12.5 or later");
        return Ok(None);
    }
    Ok(unless_capturing(|| Stamp::record(context, lifeline, work))?.flatten())
}

/// Polls until the stamp is no longer queued, or the `deadline` has passed.
pub fn for_stamp(stamp: &Stamp, deadline: Option<Instant>) -> Result<Progress> {
    let started = Instant::now();
    loop {
        let (progress, now) = (stamp.progress()?, Instant::now());
        if progress != Progress::Queued || deadline.is_some_and(|deadline| now >= deadline) {
            return Ok(progress);
        }
        match now - started {
            waited if waited < BUSY_FOR => thread::yield_now(),
            waited => thread::sleep((waited / SLEEP_DIVISOR).min(LONGEST_SLEEP)),
        }
    }
}

/// Runs a framework's own wait, unless the listener has heard of a capture that it might ruin.
pub fn through_a_framework(wait: impl FnOnce() -> bool) -> bool {
    captures::GATE.pass(wait) == Some(true)
}

/// Makes a call that might ruin a capture, unless one is known of.
fn unless_capturing<T>(call: impl FnOnce() -> Result<T>) -> Result<Option<T>> {
    if driver::sees_capture()? {
        HAS_SEEN_A_CAPTURE.store(true, Relaxed);
        return Ok(None);
    }
    match captures::GATE.pass(call).transpose() {
        Err(error)
            if error.is(code::STREAM_CAPTURE_UNSUPPORTED)
                || error.is(code::STREAM_CAPTURE_IMPLICIT) =>
        {
            HAS_RUINED_A_CAPTURE.store(true, Relaxed);
            HAS_SEEN_A_CAPTURE.store(true, Relaxed);
            let asked =
                if env::insists_on_the_context() { " under MEMTRACE_SYNC=context" } else { "" };
            warn_once!(
                "a scope's wait{asked} spoiled a CUDA graph capture: {}. Scopes now wait for the \
                 default streams alone",
                error.cause
            );
            Ok(None)
        }
        result => result,
    }
}
