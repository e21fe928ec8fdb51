//! One look at the devices: which are waited for, and who reads each.

use super::history::History;
use super::probe::{OnCard, Probe, Reading};
use super::registry::{self, Registered};
use super::visit::{CardReading, Visit};

/// Which devices a scope reads, and whether it waits for them.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Selection {
    /// One CUDA ordinal, instead of every device in use.
    pub(crate) only: Option<usize>,
    pub(crate) sync: bool,
}

impl Selection {
    pub(super) fn includes(self, history: &History) -> bool {
        self.only.is_none() || history.ordinal() == self.only
    }

    /// Waits for the devices, calls `when_synced`, and then has `read` read each.
    pub(super) fn visit(
        self,
        card: CardReading,
        when_synced: impl FnOnce(),
        mut read: impl FnMut(&'static History, &dyn Probe, bool),
    ) {
        let probes = registry::probes(|history| self.includes(history));
        let has_probe =
            |history: &History| probes.iter().any(|each| std::ptr::eq(each.history, history));
        let wanted = |history: &History| {
            // A probe takes the place of the pool, but only the driver knows the whole card.
            self.includes(history)
                && !(matches!(card, CardReading::OnlyIfNeeded) && has_probe(history))
        };

        // Probes run outside the CUDA visit, which changes the thread's context and capture mode.
        // Of several on CUDA devices none is known to be this thread's, so none is waited for.
        let on_cuda = |each: &Registered| each.history.ordinal().is_some();
        let several = probes.iter().filter(|each| on_cuda(each)).count() > 1;
        let sync =
            |each| self.sync && !(several && on_cuda(each)) && each.history.sync(&*each.probe);
        let synced: Vec<_> = probes.iter().map(sync).collect();
        let mut cards = Vec::new();
        match Visit::begin(card, wanted) {
            Some(visit) => {
                let mut waited_for = None;
                visit.each(|history, device, is_the_threads| {
                    // Waiting on every device can deadlock NCCL.
                    if self.sync && is_the_threads && !has_probe(history) && history.sync(device) {
                        waited_for = history.ordinal();
                    }
                });
                when_synced();
                visit.each(|history, device, _| {
                    if has_probe(history) {
                        cards.extend(device.read().ok().map(|card| (history.name(), card)));
                    } else {
                        read(history, device, history.ordinal() == waited_for);
                    }
                });
            }
            None => when_synced(),
        }
        for (Registered { history, probe }, synced) in probes.iter().zip(synced) {
            let card =
                cards.iter().find(|(name, _)| *name == history.name()).map(|&(_, card)| card);
            read(history, &OnCard { probe: &**probe, card }, synced);
        }
    }
}

/// What every device in use reads now. Nothing is waited for or reset.
pub(crate) fn read_all() -> Vec<(&'static str, Reading)> {
    let mut readings = Vec::new();
    Selection { only: None, sync: false }.visit(
        CardReading::Always,
        || (),
        |history, probe, _| {
            readings.extend(history.read(probe).map(|reading| (history.name(), reading)));
        },
    );
    readings
}
