//! Events: moments that are reached when the work that was queued before them has run.
//!
//! An event that is touched after its context has ended can crash the process, and asking about a
//! context that has ended is undefined too. So a touch goes ahead only if the context is known to
//! live: it is the thread's own and has the same id, or its [`Lifeline`] says so. The listener, where
//! there is one, holds the context's end back until the touch is over.

#![expect(unsafe_code, reason = "an event is only as alive as its context")]

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::api::{self, Result, output};
use super::driver::{Context, Device};
use super::gate::Gate;
use super::types::{Handle, code};
use memtrace_core::base::guard::Unmetered;
use memtrace_core::base::sync::Lock;

/// How many events a context may be given. They are reused, and go when it does.
const MAX_EVENTS: usize = 1024;

static TIMELINES: Lock<Vec<Arc<Timeline>>> = Lock::new(Vec::new());

/// The work that an event comes after.
#[derive(Clone, Copy, Debug)]
pub(super) enum Work {
    /// All of the context's. Recording the event ruins any capture there.
    Context,
    /// A stream's, and that of the streams that it waits for.
    Stream(Handle),
}

impl Work {
    /// Whether the driver has such events: a stream's from CUDA 12.0, and a context's from 12.5.
    pub(super) fn has_events(self) -> bool {
        let record = match self {
            Self::Context => "cuCtxRecordEvent",
            Self::Stream(_) => "cuEventRecord",
        };
        [record, "cuCtxGetId", "cuEventCreate", "cuEventQuery"].into_iter().all(api::has)
    }
}

/// How a thread that does not have a context current can tell that it lives.
#[derive(Clone, Copy, Debug)]
pub enum Lifeline {
    /// The listener will hear its end.
    Listener,
    /// It is this device's primary context, which can be retained.
    Primary(Device),
    /// It cannot.
    None,
}

/// The events of one context.
#[derive(Debug)]
struct Timeline {
    context: Handle,
    /// A later context may have the same handle, but never the same id.
    id: u64,
    lifeline: Lifeline,
    /// Shut when the context is heard to end.
    gate: Gate,
    created: AtomicUsize,
    idle: Lock<Vec<Handle>>,
}

impl Timeline {
    /// `context` must be current.
    fn of(Context(context): Context, lifeline: Lifeline) -> Result<Arc<Self>> {
        let id = id_of(Handle::NULL)?;
        let mut timelines = TIMELINES.lock();
        if let Some(known) = timelines.iter().find(|it| (it.context, it.id) == (context, id)) {
            return Ok(Arc::clone(known));
        }
        // An earlier context with this handle has ended.
        timelines.retain(|timeline| timeline.context != context);
        let (gate, created, idle) = Default::default();
        let timeline = Arc::new(Self { context, id, lifeline, gate, created, idle });
        timelines.push(Arc::clone(&timeline));
        Ok(timeline)
    }

    /// Makes a call on the context's events, if the context is known to live.
    fn touch<T>(&self, call: impl FnOnce() -> T) -> Option<T> {
        let pass_if_it_is =
            |context| self.gate.pass(|| id_of(context).is_ok_and(|id| id == self.id).then(call))?;
        match self.lifeline {
            _ if Context::current().ok()? == Some(Context(self.context)) => {
                pass_if_it_is(Handle::NULL)
            }
            Lifeline::Listener => pass_if_it_is(self.context),
            Lifeline::Primary(device) if device.has_primary_context().ok()? => {
                let retained = device.retain().ok()?;
                pass_if_it_is(retained.context.0)
            }
            Lifeline::Primary(_) | Lifeline::None => None,
        }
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

/// `context` must live, or be null for the thread's own, of which the driver says if it has ended.
fn id_of(context: Handle) -> Result<u64> {
    output(|id| api::cuCtxGetId(context, id))
}

/// Called as a context begins to end. It returns when none of its events is being touched.
pub(super) fn end_with(context: Handle) {
    end(|timeline| timeline.context == context);
}

/// For when no context's end will be heard any more.
pub(super) fn forget_all() {
    end(|_| true);
}

fn end(is_over: impl Fn(&Timeline) -> bool) {
    let _unmetered = Unmetered::begin();
    let take = || TIMELINES.lock().extract_if(.., |timeline| is_over(timeline)).next();
    std::iter::from_fn(take).for_each(|timeline| timeline.gate.shut());
}

/// A recorded event. Dropping it makes no driver call.
#[derive(Debug)]
pub struct Stamp {
    timeline: Arc<Timeline>,
    event: Handle,
}

/// How far the device has got with a [`Stamp`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// The device has yet to get there.
    Queued,
    /// The device has done all that came before it.
    Reached,
    /// Or it cannot be told from this thread that it has not.
    ContextEnded,
}

impl Stamp {
    /// Marks the `work` that is queued in `context`, which must be current.
    /// `None` if the context has ended or has no event to spare.
    pub(super) fn record(context: Context, lifeline: Lifeline, work: Work) -> Result<Option<Self>> {
        let timeline = Timeline::of(context, lifeline)?;
        let record = |event| {
            let stamp = Self { timeline: Arc::clone(&timeline), event };
            // SAFETY: this runs inside `touch`.
            let recorded = unsafe {
                match work {
                    Work::Context => api::cuCtxRecordEvent(timeline.context, event),
                    Work::Stream(stream) => api::cuEventRecord(event, stream),
                }
            };
            recorded.map(|()| stamp)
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
    pub fn ns_since(&self, start: &Self) -> Option<u64> {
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
