//! What the scopes inside a call needed, gathered as their reports arrive ahead of its own.

use std::collections::BTreeMap;

use memtrace::Report;

const MAX_PATHS: usize = 64;
/// More calls are open at once only if their reports are lost. The oldest is then given up.
const MAX_OPEN_CALLS: usize = 1024;

/// A path inside the scope, on the heap or on the devices.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Owner {
    /// The index in [`Owners::paths`].
    pub path: usize,
    pub is_on_device: bool,
}

/// What some calls of one path did, from the level before the first.
#[derive(Clone, Copy, Debug, Default)]
struct Use {
    kept: i64,
    peak: i64,
}

impl Use {
    /// Layers that each keep their activations add up, and those that free them do not.
    fn then(&mut self, next: Self) {
        self.peak = self.peak.max(self.kept.saturating_add(next.peak));
        self.kept = self.kept.saturating_add(next.kept);
    }

    fn on_heap(report: &Report) -> Option<Self> {
        Some(Self { kept: report.heap_delta_bytes?, peak: report.heap_peak_delta_bytes? as i64 })
    }

    /// The scope's own figures, or else the rise of the whole device.
    fn on_device(report: &Report) -> Option<Self> {
        if let Some((kept, peak)) = report.vram_own_delta_bytes.zip(report.vram_own_peak_bytes) {
            return Some(Self { kept, peak: peak as i64 });
        }
        let device = report.fullest_device()?;
        let above_exit = device.vram_peak_bytes.saturating_sub(device.vram_current_bytes?);
        let kept = device.vram_delta_bytes?;
        Some(Self { kept, peak: kept.saturating_add_unsigned(above_exit) })
    }
}

#[derive(Debug, Default)]
pub struct Owners {
    pub paths: Vec<String>,
    /// By the id of the open call that they were inside.
    open: BTreeMap<u64, BTreeMap<Owner, Use>>,
}

impl Owners {
    /// Passes a call inside the scope, and those inside it, to its parent.
    pub fn add(&mut self, report: &Report, path: &str) {
        let mut uses = self.open.remove(&report.id).unwrap_or_default();
        if let Some(path) = self.index_of(path) {
            for (is_on_device, own) in
                [(false, Use::on_heap(report)), (true, Use::on_device(report))]
            {
                // In a recursion, this call's figures cover those of the same path inside it.
                uses.extend(own.map(|own| (Owner { path, is_on_device }, own)));
            }
        }
        let Some(parent) = report.parent else { return };
        let so_far = self.open.entry(parent).or_default();
        for (owner, next) in uses {
            so_far.entry(owner).or_default().then(next);
        }
        if self.open.len() > MAX_OPEN_CALLS {
            self.open.pop_first();
        }
    }

    /// The peak of each path inside a call that has ended.
    pub fn take(&mut self, id: u64) -> BTreeMap<Owner, u64> {
        let uses = self.open.remove(&id).unwrap_or_default();
        uses.into_iter().map(|(owner, used)| (owner, used.peak as u64)).collect()
    }

    pub fn end_recording(&mut self) {
        self.open.clear();
    }

    fn index_of(&mut self, path: &str) -> Option<usize> {
        self.paths.iter().position(|known| known == path).or_else(|| {
            (self.paths.len() < MAX_PATHS).then(|| {
                self.paths.push(path.to_owned());
                self.paths.len() - 1
            })
        })
    }
}
