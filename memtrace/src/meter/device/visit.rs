//! NVIDIA devices, read as a guest: memtrace never initialises the driver, creates a context or
//! changes a pool, and it leaves the thread as it found it. `docs/cuda.md` has the driver's rules.

use std::cell::Cell;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::gpu::{self, Gpu};
use super::history::History;
use super::probe::{Probe, ProbeError, Reading};
use crate::base::warning::warn_once;
use crate::cuda::api::{self, Result};
use crate::cuda::driver::{self, Context, Pushed, Retained};
use crate::cuda::types::code;
use crate::model::report::VramSource;

/// Set once a sync has ruined a graph capture that could not be seen.
static RUINED_A_CAPTURE: AtomicBool = AtomicBool::new(false);

/// When to ask the driver about the whole card, which takes far longer than asking about the pool.
#[derive(Clone, Copy, Debug)]
pub(super) enum CardReading {
    /// When the pool is unused, and for the card's total.
    OnlyIfNeeded,
    /// Also otherwise, except on a host where that is slow.
    UnlessSlow,
    Always,
}

/// A hold on the primary contexts that are in use, for the length of one look at them.
pub(super) struct Visit {
    card: CardReading,
    /// The thread's own context, which may be dead.
    current: Option<Context>,
    // Dropping these three, in this order, leaves the thread as it was.
    pushed: Cell<Option<Pushed>>,
    retained: Vec<(&'static Gpu, Retained)>,
    _relaxed: driver::Relaxed,
}

impl Visit {
    /// `None` if none of the `wanted` devices is in use.
    pub(super) fn begin(card: CardReading, wanted: impl Fn(&History) -> bool) -> Option<Self> {
        let mut visit = None;
        for gpu in Gpu::all()?.iter().filter(|gpu| wanted(gpu.history)) {
            // Retaining a context that is not active would create it.
            let retained = gpu.device.has_primary_context().and_then(|active| {
                if active {
                    let visit = match &mut visit {
                        Some(visit) => visit,
                        none => none.insert(Self::relaxed(card)?),
                    };
                    visit.retained.push((gpu, gpu.device.retain()?));
                }
                Ok(())
            });
            match retained {
                Err(error) if error.is(code::DEINITIALIZED) => gpu::explain(&error),
                Err(error) => gpu.history.warn("reach", &error),
                Ok(()) => {}
            }
        }
        visit
    }

    fn relaxed(card: CardReading) -> Result<Self> {
        Ok(Self {
            card,
            current: Context::current()?,
            pushed: Cell::new(None),
            retained: Vec::new(),
            _relaxed: driver::Relaxed::begin()?,
        })
    }

    /// Each device as a probe, and whether it is the thread's current one or else the only one.
    pub(super) fn each(&self, mut visit: impl FnMut(&'static History, &dyn Probe, bool)) {
        for &(gpu, Retained { context, .. }) in &self.retained {
            let is_the_threads = self.current == Some(context) || self.retained.len() == 1;
            visit(gpu.history, &Visited { visit: self, gpu, context }, is_the_threads);
        }
    }

    fn make_current(&self, context: Context) -> Result {
        let pushed = match self.pushed.take().filter(|pushed| pushed.0 == context) {
            None if self.current != Some(context) => Some(context.push()?),
            pushed => pushed,
        };
        self.pushed.set(pushed);
        Ok(())
    }
}

struct Visited<'a> {
    visit: &'a Visit,
    gpu: &'static Gpu,
    context: Context,
}

impl Probe for Visited<'_> {
    fn name(&self) -> &str {
        self.gpu.history.name()
    }

    fn read(&self) -> std::result::Result<Reading, ProbeError> {
        let gpu = self.gpu;
        self.visit.make_current(self.context)?;
        let Some(pool) = gpu.read_pool()? else {
            let used = gpu.read_card()?;
            let (source, total) = (VramSource::Device, gpu.total_bytes());
            return Ok(Reading { card_used: Some(used), source, total, ..Reading::new(used) });
        };
        let reads_card = match self.visit.card {
            CardReading::OnlyIfNeeded => gpu.total_bytes().is_none(),
            CardReading::UnlessSlow => gpu.card_is_due(),
            CardReading::Always => true,
        };
        let warn = |error: &api::Error| gpu.history.warn("read the whole card of", error);
        let card_used = reads_card.then(|| gpu.read_card().inspect_err(warn).ok()).flatten();
        Ok(Reading { card_used, total: gpu.total_bytes(), ..pool })
    }

    fn sync(&self) -> std::result::Result<bool, ProbeError> {
        if RUINED_A_CAPTURE.load(Relaxed) {
            return Ok(false);
        }
        self.visit.make_current(self.context)?;
        if driver::sees_capture()? {
            return Ok(false);
        }
        match api::cuCtxSynchronize() {
            Err(error) if error.is(code::STREAM_CAPTURE_UNSUPPORTED) => {
                RUINED_A_CAPTURE.store(true, Relaxed);
                warn_once!(
                    "a scope's sync ran into a CUDA graph capture and spoiled it: {}. Scopes no \
                     longer synchronize; set MEMTRACE_SYNC=none to keep the capture",
                    error.cause
                );
                Ok(false)
            }
            result => Ok(result.map(|()| true)?),
        }
    }

    fn reset_peak(&self) -> std::result::Result<(), ProbeError> {
        self.visit.make_current(self.context)?;
        Ok(self.gpu.device.current_pool()?.reset_mark()?)
    }

    fn allows_sampling(&self) -> bool {
        true
    }
}
