//! The device times of scopes that deferred their wait, held until the device has done the work.

use std::collections::VecDeque;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use tracing::Dispatch;
use tracing::dispatcher::{self, WeakDispatch};

use super::event::ScopeEvents;
use super::sink::{self, Sink, Sinks};
use crate::meter::device::{DeviceTimer, Timed};
use crate::spec::Spec;
use memtrace_core::base::guard::Unmetered;
use memtrace_core::base::sync::Lock;
use memtrace_format::record::{DeviceTime, Record};
use memtrace_format::report::Report;

/// How long the end of a run waits for work that is still queued. The program itself might not.
const PATIENCE_AT_THE_END: Duration = Duration::from_secs(5);

/// Oldest first. Each holds two events, which bounds them.
static QUEUE: Lock<VecDeque<Pending>> = Lock::new(VecDeque::new());
static WAS_USED: AtomicBool = AtomicBool::new(false);

/// It goes where the call's report went, whichever thread finds it ready, and keeps neither the
/// subscriber nor a sink from ending.
struct Pending {
    timer: DeviceTimer,
    time: DeviceTime,
    events: &'static ScopeEvents,
    subscriber: WeakDispatch,
    sinks: Vec<Weak<dyn Sink>>,
}

/// Promises a device time to the thread's subscriber, and to the sinks that got the report.
pub(crate) fn defer(
    timer: DeviceTimer,
    report: &Report,
    (events, spec): (&'static ScopeEvents, &Spec),
    sinks: &Sinks,
) {
    events.register_device_time(spec);
    let time = DeviceTime {
        id: report.id,
        scope: report.scope.clone(),
        path: report.path.clone(),
        bare_path: report.bare_path,
        device: timer.device().into(),
        start_ns: report.start_ns,
        device_elapsed_ns: 0,
    };
    let subscriber = dispatcher::get_default(Dispatch::downgrade);
    let sinks = sinks.iter().map(Arc::downgrade).collect();
    WAS_USED.store(true, Relaxed);
    QUEUE.lock().push_back(Pending { timer, time, events, subscriber, sinks });
}

/// Publishes the times that are known by now.
#[inline]
pub(crate) fn publish_ready() {
    if WAS_USED.load(Relaxed) {
        publish_until(Instant::now(), None);
    }
}

/// Waits for the times that are still to come, and publishes them. A sink that is being dropped can
/// no longer be reached otherwise, and passes itself.
pub(crate) fn publish_the_rest(ending: Option<&dyn Sink>) {
    if WAS_USED.load(Relaxed) {
        publish_until(Instant::now() + PATIENCE_AT_THE_END, ending);
    }
}

#[inline(never)]
fn publish_until(deadline: Instant, ending: Option<&dyn Sink>) {
    let _unmetered = Unmetered::begin();
    let count = QUEUE.lock().len();
    // No lock is held while the driver or a subscriber runs.
    for mut pending in std::iter::from_fn(|| QUEUE.lock().pop_front()).take(count) {
        match pending.timer.read(deadline) {
            Timed::NotYet => return QUEUE.lock().push_front(pending),
            Timed::Never => {}
            Timed::ElapsedNs(elapsed_ns) => {
                pending.time.device_elapsed_ns = elapsed_ns;
                pending.publish(ending);
            }
        }
    }
}

impl Pending {
    fn publish(&self, ending: Option<&dyn Sink>) {
        if let Some(subscriber) = self.subscriber.upgrade() {
            self.events.emit_device_time(&subscriber, &self.time);
        }
        let record = Record::DeviceTime(&self.time);
        sink::deliver(&self.sinks.iter().filter_map(Weak::upgrade).collect::<Sinks>(), record);
        let was_missed = |ending: &&dyn Sink| {
            let is_it = |sink: &Weak<_>| std::ptr::addr_eq(sink.as_ptr(), *ending);
            self.sinks.iter().any(|sink| is_it(sink) && sink.strong_count() == 0)
        };
        if let Some(said) = ending.filter(was_missed).and_then(|sink| sink.accept(record)) {
            memtrace_core::base::stderr::write(&said);
        }
    }
}
