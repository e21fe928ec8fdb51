//! Context events: moments that are reached when all that was queued before them has run.
//!
//! An event that is touched after its context has ended can crash the process. So each touch first
//! checks the context's id, and the listener, where there is one, holds the context's end back
//! until the touch is over.

#![expect(unsafe_code, reason = "an event is only as alive as its context")]

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::api::{self, Result, output};
use super::driver::Context;
use super::gate::Gate;
use super::types::{Handle, code};
use crate::base::guard::Unmetered;
use crate::base::sync::Lock;

/// How many events a context may be given. They are reused, and go when it does.
const MAX_EVENTS: usize = 1024;

static TIMELINES: Lock<Vec<Arc<Timeline>>> = Lock::new(Vec::new());

/// Whether the driver has context events, as those for CUDA 12.5 and later do.
pub(crate) fn are_supported() -> bool {
    ["cuCtxRecordEvent", "cuCtxGetId", "cuEventCreate", "cuEventQuery"].into_iter().all(api::has)
}

/// The events of one context.
#[derive(Debug)]
struct Timeline {
    context: Handle,
    /// A later context may have the same handle, but never the same id.
    id: u64,
    /// Shut when the context is heard to end.
    gate: Gate,
    created: AtomicUsize,
    idle: Lock<Vec<Handle>>,
}

impl Timeline {
    fn of(Context(context): Context) -> Result<Arc<Self>> {
        let id = id_of(context)?;
        let is_it = |timeline: &&Arc<Self>| (timeline.context, timeline.id) == (context, id);
        let earlier = {
            let timelines = TIMELINES.lock();
            if let Some(known) = timelines.iter().find(is_it) {
                return Ok(Arc::clone(known));
            }
            timelines.clone()
        };
        // Without the listener, this is where the ends of other contexts are noticed.
        earlier.iter().filter(|it| it.touch(|| ()).is_none()).for_each(|it| it.gate.shut());

        let mut timelines = TIMELINES.lock();
        timelines.retain(|timeline| !timeline.gate.is_shut());
        Ok(timelines.iter().find(is_it).cloned().unwrap_or_else(|| {
            let (gate, created, idle) = Default::default();
            let timeline = Arc::new(Self { context, id, gate, created, idle });
            timelines.push(Arc::clone(&timeline));
            timeline
        }))
    }

    /// Makes a call on the context's events, unless the context has ended.
    fn touch<T>(&self, call: impl FnOnce() -> T) -> Option<T> {
        self.gate.pass(|| id_of(self.context).is_ok_and(|id| id == self.id).then(call))?
    }

    /// An idle event or a new one, unless there are too many.
    fn event(&self) -> Option<Result<Handle>> {
        let idle = self.idle.lock().pop();
        idle.map(Ok).or_else(|| {
            let one_more = |created| (created < MAX_EVENTS).then_some(created + 1);
            self.created.try_update(Relaxed, Relaxed, one_more).ok()?;
            Some(output(|event| api::cuEventCreate(event, 0)).inspect_err(|_| {
                self.created.fetch_sub(1, Relaxed);
            }))
        })
    }
}

fn id_of(context: Handle) -> Result<u64> {
    output(|id| api::cuCtxGetId(context, id))
}

/// Called as a context begins to end. It returns when none of its events is being touched.
pub(super) fn end_with(context: Handle) {
    let _unmetered = Unmetered::begin();
    let take = || TIMELINES.lock().extract_if(.., |timeline| timeline.context == context).next();
    std::iter::from_fn(take).for_each(|timeline| timeline.gate.shut());
}

/// A recorded event. Dropping it makes no driver call.
#[derive(Debug)]
pub(crate) struct Stamp {
    timeline: Arc<Timeline>,
    event: Handle,
}

/// How far the device has got with a [`Stamp`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Progress {
    Queued,
    Reached,
    ContextEnded,
}

impl Stamp {
    /// Marks all that is queued in `context`, which must be current. It ruins any capture there.
    /// `None` if the context has ended or has no event to spare.
    pub(super) fn record(context: Context) -> Result<Option<Self>> {
        let timeline = Timeline::of(context)?;
        let record = |event| {
            let stamp = Self { timeline: Arc::clone(&timeline), event };
            // SAFETY: this runs inside `touch`.
            unsafe { api::cuCtxRecordEvent(timeline.context, event) }.map(|()| stamp)
        };
        timeline.touch(|| Some(timeline.event()?.and_then(record))).flatten().transpose()
    }

    pub(crate) fn progress(&self) -> Result<Progress> {
        // SAFETY: this runs inside `touch`.
        match self.timeline.touch(|| unsafe { api::cuEventQuery(self.event) }) {
            None => Ok(Progress::ContextEnded),
            Some(Err(error)) if error.is(code::NOT_READY) => Ok(Progress::Queued),
            Some(result) => result.map(|()| Progress::Reached),
        }
    }

    /// The device's time since an earlier stamp of the same context, once both are reached.
    pub(crate) fn ns_since(&self, start: &Self) -> Option<u64> {
        // SAFETY: this runs inside `touch`, and both events are that timeline's.
        let elapsed = |ms: &mut _| unsafe { api::cuEventElapsedTime(ms, start.event, self.event) };
        let is_comparable = Arc::ptr_eq(&self.timeline, &start.timeline);
        let ms = is_comparable.then(|| self.timeline.touch(|| output(elapsed)))??.ok()?;
        Some((f64::from(ms) * 1e6).round() as u64)
    }
}

impl Drop for Stamp {
    fn drop(&mut self) {
        let _unmetered = Unmetered::begin();
        self.timeline.idle.lock().push(self.event);
    }
}
