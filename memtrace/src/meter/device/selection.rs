//! One look at the devices: which are waited for, and who reads each.

use super::card::CardReading;
use super::gpu::Gpu;
use super::history::History;
use super::probe::{OnCard, Probe, ProbeError, Reading};
use super::registry::{self, Registered};
use super::timing::Mark;
use super::visit::{Visit, Visited};
use crate::spec::Waiting;
use memtrace_cuda::listener::Heard;
use memtrace_cuda::wait;
use memtrace_format::report::WaitedFor;

/// Which devices a scope reads, and whether it waits for them.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Selection {
    /// One CUDA ordinal, instead of every device in use.
    pub(crate) only: Option<usize>,
    pub(crate) waiting: Waiting,
}

impl Selection {
    pub(super) fn includes(self, history: &History) -> bool {
        self.only.is_none() || history.ordinal() == self.only
    }

    /// Waits for the devices, calls `when_synced`, and then has `read` read each. Where waiting is
    /// deferred, it marks the thread's device instead.
    pub(super) fn visit(
        self,
        card: CardReading,
        when_synced: impl FnOnce(),
        mut read: impl FnMut(&'static History, &dyn Probe, Option<WaitedFor>),
    ) -> Option<Mark> {
        let (waits, defers) = (self.waiting == Waiting::AtEdges, self.waiting == Waiting::Deferred);
        let probes = registry::probes(|history| self.includes(history));
        let has_probe =
            |history: &History| probes.iter().any(|each| std::ptr::eq(each.history, history));
        let probe_waits = |history: &History| has_probe(history) && framework_may_wait(history);
        // A probe takes the place of the pool, but only the driver has the whole card and events.
        let needs_driver = defers || card != CardReading::OnlyIfNeeded;
        let wanted = |history: &History| {
            self.includes(history)
                && (needs_driver || !has_probe(history) || waits && !probe_waits(history))
        };

        // Probes run outside the CUDA visit, which changes the thread's context and capture mode.
        // Of several on CUDA devices none is known to be this thread's, so none is waited for.
        let on_cuda = |each: &Registered| each.history.ordinal().is_some();
        let several = probes.iter().filter(|each| on_cuda(each)).count() > 1;
        let sync = |each: &Registered| {
            waits
                && !(several && on_cuda(each))
                && probe_waits(each.history)
                && wait::through_a_framework(|| each.history.sync(|| each.probe.sync()))
        };
        let synced: Vec<_> = probes.iter().map(sync).collect();

        let visit = Visit::begin(card, wanted);
        let threads = visit.as_ref().and_then(Visit::threads_device);
        let mark = threads.as_ref().filter(|_| defers).and_then(Visited::mark);
        let own_wait = threads
            .filter(|device| waits && !probe_waits(device.gpu.history))
            .and_then(|device| Some((device.gpu.ordinal, device.wait()?)));
        let waited_for = |history: &History| {
            own_wait.filter(|&(ordinal, _)| history.ordinal() == Some(ordinal)).map(|(_, it)| it)
        };
        when_synced();

        let mut cards = Vec::new();
        let mut read_gpu = |gpu: &'static Gpu, device: &dyn Probe| {
            if !has_probe(gpu.history) {
                read(gpu.history, device, waited_for(gpu.history));
            } else if card != CardReading::OnlyIfNeeded {
                cards
                    .extend(gpu.history.in_turn(|| device.read()).ok().map(|it| (gpu.ordinal, it)));
            }
        };
        for gpu in Gpu::known().iter().filter(|gpu| wanted(gpu.history)) {
            let is_this = |ordinal| ordinal == gpu.ordinal;
            match visit.iter().flat_map(Visit::devices).find(|it| is_this(it.gpu.ordinal)) {
                Some(device) => read_gpu(gpu, &device),
                None => OutOfReach::of(gpu).into_iter().for_each(|device| read_gpu(gpu, &device)),
            }
        }
        drop(visit);

        for (Registered { history, probe }, synced) in probes.iter().zip(synced) {
            let card = cards.iter().find(|&&(ordinal, _)| Some(ordinal) == history.ordinal());
            let on_card = OnCard { probe: &**probe, card: card.map(|&(_, card)| card) };
            read(
                history,
                &on_card,
                if synced { Some(WaitedFor::Context) } else { waited_for(history) },
            );
        }
        mark
    }
}

/// A framework's wait on a CUDA device may be for the whole context, as libtorch's is.
fn framework_may_wait(history: &History) -> bool {
    let gpu = history.ordinal().and_then(|ordinal| Gpu::all()?.get(ordinal));
    gpu.is_none_or(|gpu| wait::reach(gpu.ordinal) == WaitedFor::Context)
}

/// A device that only the listener can tell of: its contexts are other threads', or have ended.
struct OutOfReach {
    gpu: &'static Gpu,
    heard: &'static Heard,
}

impl OutOfReach {
    fn of(gpu: &'static Gpu) -> Option<Self> {
        let heard = Heard::of(gpu.ordinal).filter(|it| it.is_complete() && it.is_in_use())?;
        Some(Self { gpu, heard })
    }
}

impl Probe for OutOfReach {
    fn name(&self) -> &str {
        self.gpu.history.name()
    }

    fn read(&self) -> Result<Reading, ProbeError> {
        Ok(self.gpu.read_without_a_context(self.heard)?)
    }

    fn allows_sampling(&self) -> bool {
        true
    }
}
