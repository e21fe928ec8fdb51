//! A device's own time over a scope that did not wait for it.

use std::time::Instant;

use super::gpu::Gpu;
use memtrace_cuda::driver::Relaxed;
use memtrace_cuda::events::{Progress, Stamp};
use memtrace_cuda::wait;
use memtrace_format::report::WaitedFor;

/// The work that was queued on a device at one edge of a scope.
#[derive(Debug)]
pub(super) struct Mark {
    device: &'static str,
    stamp: Stamp,
    reach: WaitedFor,
}

impl Mark {
    pub(super) fn new(device: &'static str, stamp: Stamp, reach: WaitedFor) -> Self {
        Self { device, stamp, reach }
    }

    pub(super) fn until(self, end: Self) -> DeviceTimer {
        DeviceTimer { start: self.stamp, end: Self { reach: self.reach.min(end.reach), ..end } }
    }
}

/// Will have the time, once the device has done a scope's work.
#[derive(Debug)]
pub(crate) struct DeviceTimer {
    start: Stamp,
    end: Mark,
}

/// What a [`DeviceTimer`] has to tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Timed {
    NotYet,
    ElapsedNs(u64),
    /// The context has ended or failed.
    Never,
}

impl DeviceTimer {
    pub(crate) fn device(&self) -> &'static str {
        self.end.device
    }

    /// The work that the time covers.
    pub(crate) fn reach(&self) -> WaitedFor {
        self.end.reach
    }

    /// Waits for the time until the `deadline`, which may have passed.
    pub(crate) fn read(&self, deadline: Instant) -> Timed {
        // A forked child has no devices, and must leave its parent's events alone.
        let relaxed = (!Gpu::known().is_empty()).then(Relaxed::begin);
        let Some(Ok(_relaxed)) = relaxed else { return Timed::Never };
        let end = &self.end.stamp;
        match wait::for_stamp(end, Some(deadline)) {
            Ok(Progress::Queued) => Timed::NotYet,
            Ok(Progress::Reached) => {
                end.ns_since(&self.start).map_or(Timed::Never, Timed::ElapsedNs)
            }
            Ok(Progress::ContextEnded) | Err(_) => Timed::Never,
        }
    }
}
