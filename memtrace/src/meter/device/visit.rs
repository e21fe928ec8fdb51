//! NVIDIA devices, read as a guest: memtrace never initialises the driver, creates a context or
//! changes a pool, and it leaves the thread as it found it. `docs/cuda.md` has the driver's rules.

use std::cell::Cell;

use super::card::CardReading;
use super::gpu::{self, Gpu};
use super::history::History;
use super::probe::{Probe, ProbeError, Reading};
use crate::cuda::api;
use crate::cuda::driver::{Context, Device, Pushed, Relaxed, Retained};
use crate::cuda::events::Stamp;
use crate::cuda::types::code;
use crate::cuda::{listener, wait};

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

    /// Marks the work that is queued, without waiting for it.
    pub(super) fn stamp(&self) -> Option<Stamp> {
        let stamp = self.make_current().and_then(|()| wait::stamp(self.context));
        stamp.inspect_err(|error| self.gpu.history.warn("time", error)).ok()?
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

    fn sync(&self) -> Result<bool, ProbeError> {
        self.make_current()?;
        Ok(wait::for_context(self.context)?)
    }

    fn reset_peak(&self) -> Result<(), ProbeError> {
        self.make_current()?;
        Ok(self.gpu.device.current_pool()?.reset_mark()?)
    }

    fn allows_sampling(&self) -> bool {
        true
    }
}
