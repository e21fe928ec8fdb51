//! What the scopes inside a call needed, gathered as their reports arrive ahead of its own.

use std::collections::{BTreeMap, HashMap};

use memtrace::Report;

use super::gauge::{Gauges, Reading};

const MAX_PATHS: usize = 1024;
/// More calls are open at once only if their reports are lost. The oldest is then given up.
const MAX_OPEN_CALLS: usize = 1024;

/// A path inside the scope, on the heap or on the devices.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Owner {
    /// The index in [`Owners::paths`].
    pub path: usize,
    pub is_on_device: bool,
}

/// What some calls did, from the level before the first.
#[derive(Clone, Copy, Debug, Default)]
pub struct Use {
    kept: i64,
    pub peak: i64,
    /// The peak above the entry of the call that they were inside, with what other calls kept before.
    pub top: i64,
}

/// The calls inside one.
#[derive(Debug, Default)]
pub struct Inside {
    pub uses: BTreeMap<Owner, Use>,
    /// The process's peak during each path's calls, by gauge and path. It is `None` unless all are exact.
    pub peaks: BTreeMap<(usize, usize), Option<u64>>,
    /// What the calls directly inside have kept so far, on the heap and on the devices.
    kept: [i64; 2],
}

impl Use {
    fn new(kept: i64, peak: i64) -> Self {
        Self { kept, peak, top: peak }
    }

    /// Layers that each keep their activations add up, and those that free them do not.
    fn then(&mut self, next: Self, kept_before: i64) {
        self.peak = self.peak.max(self.kept.saturating_add(next.peak));
        self.kept = self.kept.saturating_add(next.kept);
        self.top = self.top.max(kept_before.saturating_add(next.top));
    }

    fn on_heap(report: &Report) -> Option<Self> {
        Some(Self::new(report.heap_delta_bytes?, report.heap_peak_delta_bytes? as i64))
    }

    /// The scope's own figures, or else the rise of the whole device.
    fn on_device(report: &Report) -> Option<Self> {
        if let Some((kept, peak)) = report.vram_own_delta_bytes.zip(report.vram_own_peak_bytes) {
            return Some(Self::new(kept, peak as i64));
        }
        let device = report.fullest_device()?;
        let above_exit = device.vram_peak_bytes.saturating_sub(device.vram_current_bytes?);
        let kept = device.vram_delta_bytes?;
        Some(Self::new(kept, kept.saturating_add_unsigned(above_exit)))
    }
}

#[derive(Debug, Default)]
pub struct Owners {
    pub paths: Vec<String>,
    indices: HashMap<String, usize>,
    /// By the id of the open call.
    open: BTreeMap<u64, Inside>,
}

impl Owners {
    /// Passes a call inside the scope, and those inside it, to its parent.
    pub fn add(&mut self, report: &Report, path: &str, gauges: &mut Gauges) {
        let Inside { mut uses, mut peaks, .. } = self.take(report.id);
        let own = [Use::on_heap(report), Use::on_device(report)];
        // In a recursion, this call's figures cover those of the same path inside it.
        if let Some(path) = self.index_of(path) {
            for (is_on_device, own) in [false, true].into_iter().zip(own) {
                uses.extend(own.map(|own| (Owner { path, is_on_device }, own)));
            }
            for Reading { space, peak, is_exact, .. } in Reading::all_of(report) {
                peaks.extend(
                    gauges.index_of(&space).map(|it| ((it, path), is_exact.then_some(peak))),
                );
            }
        }
        let Some(parent) = report.parent else { return };
        let so_far = self.open.entry(parent).or_default();
        for (owner, next) in uses {
            so_far
                .uses
                .entry(owner)
                .or_default()
                .then(next, so_far.kept[usize::from(owner.is_on_device)]);
        }
        for (key, next) in peaks {
            let known = so_far.peaks.entry(key).or_insert(next);
            *known = known.zip(next).map(|(known, next)| known.max(next));
        }
        for (kept, own) in so_far.kept.iter_mut().zip(own) {
            *kept = kept.saturating_add(own.map_or(0, |own| own.kept));
        }
        if self.open.len() > MAX_OPEN_CALLS {
            self.open.pop_first();
        }
    }

    /// What was inside a call that has ended.
    pub fn take(&mut self, id: u64) -> Inside {
        self.open.remove(&id).unwrap_or_default()
    }

    pub fn end_recording(&mut self) {
        self.open.clear();
    }

    fn index_of(&mut self, path: &str) -> Option<usize> {
        self.indices.get(path).copied().or_else(|| {
            (self.paths.len() < MAX_PATHS).then(|| {
                self.indices.insert(path.to_owned(), self.paths.len());
                self.paths.push(path.to_owned());
                self.paths.len() - 1
            })
        })
    }
}
