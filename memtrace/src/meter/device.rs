//! Device memory: CUDA's, and that of any registered probe.

#[cfg(all(feature = "cuda", target_os = "linux"))]
mod cuda;
mod gauge;
mod probe;
mod sampler;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

pub(crate) use self::cuda::list as list_cuda;
use self::gauge::{Gauge, Opened};
use self::probe::OnCard;
pub use self::probe::{Probe, ProbeError, Reading};
use crate::base::sync::Lock;
use crate::meter::heap::Unmetered;
use crate::model::report::DeviceReport;

/// What stands in for the CUDA backend where it is not built: a driver that is never there.
#[cfg(not(all(feature = "cuda", target_os = "linux")))]
mod cuda {
    use super::{CardReading, Gauge, Probe};

    pub(super) enum Visit {}

    impl Visit {
        pub(super) fn begin(_: CardReading, _: impl Fn(&Gauge) -> bool) -> Option<Self> {
            None
        }

        pub(super) fn each(&self, _: impl FnMut(&'static Gauge, &dyn Probe, bool)) {
            match *self {}
        }
    }

    pub(super) fn check_ordinal(_: usize) {}

    pub(crate) fn list() -> Vec<(usize, String, Option<u64>)> {
        Vec::new()
    }
}

#[derive(Clone)]
struct Registered {
    gauge: &'static Gauge,
    probe: Arc<dyn Probe + Send + Sync>,
}

static PROBES: Lock<Vec<Registered>> = Lock::new(Vec::new());
static ANY_PROBE: AtomicBool = AtomicBool::new(false);

/// Adds a device to every scope that opens from now on. See [`Probe`].
///
/// It takes the place of an earlier probe with the same name. One named `cuda:0` takes the place
/// of what the driver says about that device, except for the whole card's figures.
pub fn register_probe(probe: impl Probe + Send + Sync + 'static) {
    let _unmetered = Unmetered::begin();
    let gauge = Gauge::named(probe.name());
    let registered = Registered { gauge, probe: Arc::new(probe) };
    // Bound, so that the old probe is dropped after the lock.
    let _replaced = {
        let mut probes = PROBES.lock();
        let same = probes.iter().position(|other| std::ptr::eq(other.gauge, gauge));
        probes.push(registered);
        same.map(|index| probes.remove(index))
    };
    gauge.restart();
    ANY_PROBE.store(true, Ordering::Release);
}

/// When to ask the driver about the whole card, which takes far longer than asking about the pool.
#[derive(Clone, Copy, Debug)]
enum CardReading {
    /// When the pool is unused, and for the card's total.
    OnlyIfNeeded,
    /// Also otherwise, except on a host where that is slow.
    UnlessSlow,
    Always,
}

/// Which devices a scope reads, and whether it waits for them.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Selection {
    /// One CUDA ordinal, instead of every device in use.
    pub(crate) only: Option<usize>,
    pub(crate) sync: bool,
}

impl Selection {
    fn includes(self, gauge: &Gauge) -> bool {
        self.only.is_none() || gauge.ordinal() == self.only
    }

    /// Waits for the devices, calls `when_synced`, and then has `read` read each.
    fn visit(
        self,
        card: CardReading,
        when_synced: impl FnOnce(),
        mut read: impl FnMut(&'static Gauge, &dyn Probe, bool),
    ) {
        let mut probes = Vec::new();
        if ANY_PROBE.load(Ordering::Acquire) {
            probes.clone_from(&PROBES.lock());
            probes.retain(|each| self.includes(each.gauge));
        }
        let has_probe = |gauge: &Gauge| probes.iter().any(|each| std::ptr::eq(each.gauge, gauge));
        let wanted = |gauge: &Gauge| {
            // A probe takes the place of the pool, but only the driver knows the whole card.
            self.includes(gauge) && !(matches!(card, CardReading::OnlyIfNeeded) && has_probe(gauge))
        };

        // Probes run outside the CUDA visit, which changes the thread's context and capture mode.
        // Of several on CUDA devices none is known to be this thread's, so none is waited for.
        let on_cuda = |each: &Registered| each.gauge.ordinal().is_some();
        let several = probes.iter().filter(|each| on_cuda(each)).count() > 1;
        let sync = |each| self.sync && !(several && on_cuda(each)) && each.gauge.sync(&*each.probe);
        let synced: Vec<_> = probes.iter().map(sync).collect();
        let mut cards = Vec::new();
        match cuda::Visit::begin(card, wanted) {
            Some(visit) => {
                let mut waited_for = None;
                visit.each(|gauge, device, is_the_threads| {
                    // Waiting on every device can deadlock NCCL.
                    if self.sync && is_the_threads && !has_probe(gauge) && gauge.sync(device) {
                        waited_for = gauge.ordinal();
                    }
                });
                when_synced();
                visit.each(|gauge, device, _| {
                    if has_probe(gauge) {
                        cards.extend(device.read().ok().map(|card| (gauge.name(), card)));
                    } else {
                        read(gauge, device, gauge.ordinal() == waited_for);
                    }
                });
            }
            None => when_synced(),
        }
        for (Registered { gauge, probe }, synced) in probes.iter().zip(synced) {
            let card = cards.iter().find(|(name, _)| *name == gauge.name()).map(|&(_, card)| card);
            read(gauge, &OnCard { probe: &**probe, card }, synced);
        }
    }
}

/// The devices over one scope.
#[derive(Debug)]
pub(crate) struct DeviceWindow {
    selection: Selection,
    /// Tells what was first seen inside the scope from what was there before.
    readings_before: u64,
    opened: Vec<Opened>,
}

impl DeviceWindow {
    pub(crate) fn open(selection: Selection) -> Self {
        let mut opened = Vec::new();
        selection.visit(
            CardReading::OnlyIfNeeded,
            || (),
            |gauge, probe, synced| opened.extend(gauge.open(probe, synced)),
        );
        if let Some(ordinal) = selection.only.filter(|_| opened.is_empty()) {
            cuda::check_ordinal(ordinal);
        }
        // After the visit, so that a device whose reading failed there is not taken for a new one.
        Self { selection, readings_before: gauge::readings(), opened }
    }

    /// Each device's name and what it read at entry.
    pub(crate) fn at_entry(&self) -> impl Iterator<Item = (&'static str, &Reading)> {
        self.opened.iter().map(|opened| (opened.gauge.name(), &opened.reading))
    }

    pub(crate) fn close(self, when_synced: impl FnOnce()) -> Vec<DeviceReport> {
        let entry = |gauge| self.opened.iter().find(|opened| std::ptr::eq(opened.gauge, gauge));
        let (mut reports, mut present) = (Vec::new(), Vec::new());
        self.selection.visit(CardReading::UnlessSlow, when_synced, |gauge, probe, synced| {
            present.push(gauge.name());
            reports.extend(gauge.close(probe, entry(gauge), self.readings_before, synced));
        });

        // Contexts that were destroyed inside the scope.
        if !self.opened.is_empty() || gauge::readings() > self.readings_before {
            Gauge::for_each(|gauge| {
                if !present.contains(&gauge.name()) && self.selection.includes(gauge) {
                    reports.extend(gauge.close_unread(entry(gauge), self.readings_before));
                }
            });
        }
        reports
    }
}

/// What every device in use reads now. Nothing is waited for or reset.
pub(crate) fn read_all() -> Vec<(&'static str, Reading)> {
    let mut readings = Vec::new();
    Selection { only: None, sync: false }.visit(
        CardReading::Always,
        || (),
        |gauge, probe, _| readings.extend(gauge.read(probe).map(|reading| (gauge.name(), reading))),
    );
    readings
}
