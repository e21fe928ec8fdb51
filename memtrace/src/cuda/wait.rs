//! Waits for a context's work, or marks it for later, without ruining a graph capture.
//!
//! The context must be current, and the thread in relaxed capture mode.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use super::api::{self, Result};
use super::captures;
use super::driver::{self, Context};
use super::events::{self, Progress, Stamp};
use super::listener::Heard;
use super::types::code;
use crate::base::warning::warn_once;

/// A sleep lasts at least 50 µs, which would be much of a shorter wait.
const BUSY_FOR: Duration = Duration::from_millis(1);
/// After that each sleep is this part of the wait so far, which bounds what it adds to the wait.
const SLEEP_DIVISOR: u32 = 128;
const LONGEST_SLEEP: Duration = Duration::from_millis(1);

/// Set once a capture that could be neither seen nor heard has been ruined.
static HAS_GIVEN_UP: AtomicBool = AtomicBool::new(false);

/// Waits for all that is queued in the context, and says whether it did.
///
/// It polls an event where it can: `cuCtxSynchronize` makes a pool hand back its cache, which the
/// program then pays to get again.
pub(crate) fn for_context(context: Context) -> Result<bool> {
    if events::are_supported() {
        match unless_capturing(|| Stamp::record(context)) {
            Ok(None) => return Ok(false),
            Ok(Some(Some(stamp))) => return Ok(for_stamp(&stamp, None)? == Progress::Reached),
            // If the trouble is the device's and not the event's, the sync says so too.
            Ok(Some(None)) | Err(_) => {}
        }
    }
    Ok(unless_capturing(api::cuCtxSynchronize)?.is_some())
}

/// Marks all that is queued in the context, unless that cannot be done now.
pub(crate) fn stamp(context: Context) -> Result<Option<Stamp>> {
    if !events::are_supported() {
        warn_once!("no device times: `sync = deferred` needs a driver for CUDA 12.5 or later");
        return Ok(None);
    }
    Ok(unless_capturing(|| Stamp::record(context))?.flatten())
}

/// Polls until the stamp is no longer queued, or the `deadline` has passed.
pub(crate) fn for_stamp(stamp: &Stamp, deadline: Option<Instant>) -> Result<Progress> {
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
pub(crate) fn through_a_framework(wait: impl FnOnce() -> bool) -> bool {
    captures::GATE.pass(wait) == Some(true)
}

/// Makes a call that would ruin a capture, unless there is one.
fn unless_capturing<T>(call: impl FnOnce() -> Result<T>) -> Result<Option<T>> {
    // The listener has not heard of a capture that began before it did.
    if HAS_GIVEN_UP.load(Relaxed) || driver::sees_capture()? {
        return Ok(None);
    }
    match captures::GATE.pass(call).transpose() {
        Err(error) if error.is(code::STREAM_CAPTURE_UNSUPPORTED) => {
            let advice = if Heard::is_listening() {
                "It began before memtrace did; call `memtrace::init()` earlier"
            } else {
                HAS_GIVEN_UP.store(true, Relaxed);
                "Scopes no longer synchronize; install CUPTI or set MEMTRACE_SYNC=none"
            };
            warn_once!(
                "a scope's sync ran into a CUDA graph capture and spoiled it: {}. {advice} to keep \
                 the capture",
                error.cause
            );
            Ok(None)
        }
        result => result,
    }
}
