//! NVIDIA devices, read as a guest: memtrace never initialises the driver, creates a context or
//! changes a pool, and it leaves the thread as it found it. `docs/maintainers/driver.md` has the driver's rules.

use std::cell::Cell;

use super::card::CardReading;
use super::gpu::{self, Gpu};
use super::history::History;
use super::probe::{Probe, ProbeError, Reading};
use super::timing::Mark;
use memtrace_cuda::api;
use memtrace_cuda::driver::{Context, Device, Pushed, Relaxed, Retained};
use memtrace_cuda::events::Lifeline;
use memtrace_cuda::listener::{self, Heard};
use memtrace_cuda::types::code;
use memtrace_cuda::wait;
use memtrace_format::report::WaitedFor;

/// A hold on the contexts that are in use, for the length of one look at them.
pub(super) struct Visit {
    card: CardReading,
    /// The thread's own context, which may be dead.
    current: Option<Context>,
    /// Each device with the thread's context if that is on it, or else with its primary one.
    contexts: Vec<(&'static Gpu, Context)>,
    // Dropping these three, in this order, leaves the thread as it was.
    pushed: Cell<Option<Pushed>>,
    retained: Vec<Retained>,
    _relaxed: Relaxed,
}

impl Visit {
    /// `None` if there is no context through which to reach one of the `wanted` devices.
    pub(super) fn begin(card: CardReading, wanted: impl Fn(&History) -> bool) -> Option<Self> {
        let mut gpus = Gpu::all()?.iter().filter(|gpu| wanted(gpu.history));
        let mut visit = None;
        for gpu in gpus.clone() {
            // Retaining a context that is not active would create it.
            let retained = gpu.device.has_primary_context().and_then(|is_active| {
                if is_active {
                    let visit = Self::get_or_begin(&mut visit, card)?;
                    let retained = gpu.device.retain()?;
                    visit.contexts.push((gpu, retained.context));
                    visit.retained.push(retained);
                }
                Ok(())
            });
            match retained {
                Err(error) if error.is(code::DEINITIALIZED) => gpu::explain(&error),
                Err(error) => gpu.history.warn("reach", &error),
                Ok(()) => {}
            }
        }

        let current =
            visit.as_ref().map_or_else(|| Context::current().ok()?, |visit| visit.current);
        if let Some(current) = current
            && let Ok(visit) = Self::get_or_begin(&mut visit, card)
            && visit.contexts.iter().all(|&(_, primary)| primary != current)
            && let Some(device) = Device::current()
            && let Some(gpu) = gpus.find(|gpu| gpu.device == device)
        {
            listener::meet(current);
            visit.contexts.retain(|(other, _)| other.ordinal != gpu.ordinal);
            let place = visit.contexts.partition_point(|(other, _)| other.ordinal < gpu.ordinal);
            visit.contexts.insert(place, (gpu, current));
        }
        visit.filter(|visit| !visit.contexts.is_empty())
    }

    fn get_or_begin(visit: &mut Option<Self>, card: CardReading) -> api::Result<&mut Self> {
        Ok(match visit {
            Some(visit) => visit,
            none => none.insert(Self {
                card,
                current: Context::current()?,
                contexts: Vec::new(),
                pushed: Cell::new(None),
                retained: Vec::new(),
                _relaxed: Relaxed::begin()?,
            }),
        })
    }

    pub(super) fn devices(&self) -> impl Iterator<Item = Visited<'_>> {
        self.contexts.iter().map(|&(gpu, context)| Visited { visit: self, gpu, context })
    }

    /// The thread's current device, or else the only one. Waiting for all can deadlock NCCL.
    pub(super) fn threads_device(&self) -> Option<Visited<'_>> {
        self.devices().find(|it| self.current == Some(it.context) || self.contexts.len() == 1)
    }
}

/// A device during a visit.
pub(super) struct Visited<'a> {
    visit: &'a Visit,
    pub(super) gpu: &'static Gpu,
    context: Context,
}

impl Visited<'_> {
    fn make_current(&self) -> api::Result {
        let Self { visit, context, .. } = *self;
        let pushed = match visit.pushed.take().filter(|pushed| pushed.0 == context) {
            None if visit.current != Some(context) => Some(context.push()?),
            pushed => pushed,
        };
        visit.pushed.set(pushed);
        Ok(())
    }

    fn lifeline(&self) -> Lifeline {
        if Heard::hears_every_context(self.gpu.ordinal) {
            Lifeline::Listener
        } else if self.visit.retained.iter().any(|primary| primary.context == self.context) {
            Lifeline::Primary(self.gpu.device)
        } else {
            Lifeline::None
        }
    }

    /// Waits for as much of the queued work as is safe.
    pub(super) fn wait(&self) -> Option<WaitedFor> {
        let reach = wait::reach(self.gpu.ordinal);
        let has_waited = self.gpu.history.sync(|| {
            self.make_current()?;
            Ok(wait::for_work(self.context, self.lifeline(), reach)?)
        });
        has_waited.then_some(reach)
    }

    /// Marks that work, without waiting for it.
    pub(super) fn mark(&self) -> Option<Mark> {
        let (history, reach) = (self.gpu.history, wait::reach(self.gpu.ordinal));
        let stamp =
            self.make_current().and_then(|()| wait::stamp(self.context, self.lifeline(), reach));
        let stamp = stamp.inspect_err(|error| history.warn("time", error)).ok()??;
        Some(Mark::new(history.name(), stamp, reach))
    }
}

impl Probe for Visited<'_> {
    fn name(&self) -> &str {
        self.gpu.history.name()
    }

    fn read(&self) -> Result<Reading, ProbeError> {
        self.make_current()?;
        Ok(self.gpu.read(self.visit.card)?)
    }

    fn reset_peak(&self) -> Result<(), ProbeError> {
        self.make_current()?;
        Ok(self.gpu.device.current_pool()?.reset_mark()?)
    }

    fn allows_sampling(&self) -> bool {
        true
    }
}
