//! The records of which only the last counts, and the peaks and failures that they give.

use std::collections::BTreeMap;

use memtrace_format::history::{History, Size};
use memtrace_format::holdings::{HighPoint, Holdings, Refusal, own_bytes};
use memtrace_format::host::Host;
use memtrace_format::record::{End, Record, Sample};
use memtrace_format::space::{Resource, SpaceId, listing_order};

use crate::counts::{Facts, Levels};
use crate::observation;
use crate::peak::{OutOfMemory, Peak, RefusedCalls};
use crate::per_space::PerSpace;

/// More than a process has owners, and what their text may come to. Only a damaged file reaches them.
const MAX_HISTORIES: usize = 1 << 15;
const MAX_TEXT_BYTES: usize = 32 << 20;

/// The last peak and refusal of each space, the last history of each owner, the last sample, and the
/// end. A live summary is given just these when it is asked for an overview, so it agrees with a
/// recording, which has them all.
#[derive(Clone, Debug, Default)]
pub struct Latest {
    high_points: PerSpace<Option<HighPoint>>,
    refusals: PerSpace<Option<Refusal>>,
    histories: PerSpace<BTreeMap<(String, Size), History>>,
    history_count: usize,
    text_bytes: usize,
    sample: Option<Sample>,
    end: Option<End>,
}

impl Latest {
    /// Records of other kinds are ignored.
    pub fn add(&mut self, record: Record<'_>) {
        match record {
            Record::Peak(point @ HighPoint { holdings, .. }) => {
                if let Some((_, last)) =
                    self.high_points.of(holdings.resource, holdings.device.as_deref())
                {
                    *last = Some(point.clone());
                }
            }
            Record::Refusal(refusal) => self.add_refusal(refusal),
            Record::History(history) => self.add_history(history.clone()),
            Record::Sample(sample) => self.sample = Some(sample.clone()),
            Record::End(end) => self.end = Some(end.clone()),
            _ => {}
        }
    }

    /// Older formats have a line for each refusal, and no count.
    fn add_refusal(&mut self, refusal: &Refusal) {
        let Holdings { resource, device, .. } = &refusal.holdings;
        if let Some((_, last)) = self.refusals.of(*resource, device.as_deref()) {
            let so_far =
                |it: &Refusal| it.count.saturating_add(u64::from(it.at_ns != refusal.at_ns));
            let count =
                if refusal.count > 0 { refusal.count } else { last.as_ref().map_or(1, so_far) };
            *last = Some(Refusal { count, ..refusal.clone() });
        }
    }

    /// Like [`add`](Self::add), without a copy.
    pub fn add_history(&mut self, history: History) {
        let History { space, path, file, size, lineage, .. } = &history;
        let Some((_, known)) = self.histories.of(space.resource, space.device.as_deref()) else {
            return;
        };
        let (key, text_bytes) =
            ((history.label(), *size), path.len() + file.len() + size_of_val(&lineage[..]));
        if !known.contains_key(&key) {
            if self.history_count == MAX_HISTORIES || self.text_bytes + text_bytes > MAX_TEXT_BYTES
            {
                return;
            }
            (self.history_count, self.text_bytes) =
                (self.history_count + 1, self.text_bytes + text_bytes);
        }
        known.insert(key, history);
    }

    /// Those of owners.
    pub(crate) fn histories(&self) -> impl Iterator<Item = &History> {
        let owned = self.histories.iter().filter(|(space, _)| *space != SpaceId::RSS);
        owned.flat_map(|(_, of_space)| of_space.values())
    }

    /// The history of a part of the resident set, if that has moved.
    pub(crate) fn part(&self, key: &str) -> Option<&History> {
        let (_, parts) = self.histories.iter().find(|(space, _)| *space == SpaceId::RSS)?;
        parts.values().find(|history| history.path == key)
    }

    /// What has been read of the host.
    pub fn host(&self) -> Option<&Host> {
        self.sample.as_ref()?.host.as_deref()
    }

    /// The owners of a space at its peak and at its last readings.
    pub(crate) fn all_holdings_of<'a>(
        &'a self,
        space: &'a SpaceId,
    ) -> impl Iterator<Item = &'a Holdings> {
        let all = self
            .last_holdings()
            .map(|it| it.1)
            .chain(self.high_points.values().map(|it| &it.holdings));
        all.filter(|it| space.is(it.resource, it.device.as_deref()))
    }

    /// The last sample.
    pub fn sample(&self) -> Option<&Sample> {
        self.sample.as_ref()
    }

    /// The latest owners of a space that are on record, and when they were read.
    pub fn holdings_of(&self, space: &SpaceId) -> Option<(u64, &Holdings)> {
        let all =
            self.last_holdings().filter(|(_, it)| space.is(it.resource, it.device.as_deref()));
        all.max_by_key(|&(at_ns, _)| at_ns)
    }

    /// `None` until the run has ended.
    pub fn end(&self) -> Option<&End> {
        self.end.as_ref()
    }

    /// The last failure of each space, devices first.
    pub(crate) fn out_of_memory(&self, facts: &Facts) -> Vec<OutOfMemory> {
        let failure = |it: &Refusal| OutOfMemory {
            calls: RefusedCalls::around(&it.path, facts),
            ..OutOfMemory::of(it)
        };
        self.refusals.values().map(failure).collect()
    }

    /// Each space's peak, devices first: with its owners where they are on record, and otherwise
    /// from what the calls saw.
    pub(crate) fn peaks(&self, seen: &Levels) -> Vec<Peak> {
        let mut seen = seen.clone();
        for observation in self.sample.iter().flat_map(observation::sampled) {
            seen.note(&observation);
        }
        let mut peaks: Vec<_> = self.high_points.values().map(Peak::reached).collect();
        if !self.has_last_peaks() {
            // The last peak on record may be a second older than the death.
            for (_, holdings) in self.last_holdings() {
                take_if_higher(&mut peaks, holdings);
            }
        }
        for highest in seen.peaks() {
            match peaks.iter_mut().find(|it| is_of(it, highest.resource, highest.device.as_deref()))
            {
                Some(peak) => {
                    peak.reserved_bytes = peak.reserved_bytes.max(highest.reserved_bytes);
                    if !self.has_last_peaks() {
                        peak.raise_to(highest.bytes);
                    }
                }
                None => peaks.push(highest),
            }
        }
        for peak in &mut peaks {
            let mut labels = self.sample.iter().flat_map(|sample| &sample.labels);
            let labels = labels.find(|it| is_of(peak, Resource::Vram, Some(&it.device)));
            peak.buffers = labels.map(|it| it.buffers.clone()).unwrap_or_default();
            peak.reserved_bytes = peak.reserved_bytes.map(|bytes| bytes.max(peak.bytes));
            peak.exact &= self.has_last_peaks();
            peak.limit_bytes = peak.limit_bytes.filter(|&limit| limit > 0);
        }
        peaks.sort_by(|a, b| {
            (listing_order(a.resource), &a.device).cmp(&(listing_order(b.resource), &b.device))
        });
        without_idle_cards(&peaks)
    }

    /// Whether the peaks on record were read as the run ended.
    fn has_last_peaks(&self) -> bool {
        let was_aborted = |ending| self.refusals.values().any(|refusal| refusal.led_to(ending));
        self.end.as_ref().is_some_and(|end| !end.ending.is_some_and(was_aborted))
    }

    fn last_holdings(&self) -> impl Iterator<Item = (u64, &Holdings)> {
        let sampled =
            self.sample.iter().flat_map(|it| it.holdings.iter().map(|held| (it.at_ns, held)));
        sampled.chain(self.refusals.values().map(|refusal| (refusal.at_ns, &refusal.holdings)))
    }
}

fn is_of(peak: &Peak, resource: Resource, device: Option<&str>) -> bool {
    (peak.resource, peak.device.as_deref()) == (resource, device)
}

/// A rise of under 1% is not worth losing the scope that reached the peak.
fn take_if_higher(peaks: &mut Vec<Peak>, holdings: &Holdings) {
    let (device, bytes) =
        (holdings.device.as_deref(), holdings.bytes.saturating_sub(own_bytes(&holdings.owners)));
    match peaks.iter_mut().find(|peak| is_of(peak, holdings.resource, device)) {
        Some(peak) if bytes - bytes / 100 <= peak.program_bytes() => {}
        Some(peak) => *peak = Peak::held(holdings),
        None => peaks.push(Peak::held(holdings)),
    }
}

/// A card is read whole until its pool is first used, which says nothing once this process's own
/// figure is higher.
fn without_idle_cards(peaks: &[Peak]) -> Vec<Peak> {
    let is_outdone = |card: &Peak| {
        let is_own = |own: &&Peak| is_of(own, Resource::Vram, card.device.as_deref());
        card.resource == Resource::WholeCard
            && peaks.iter().find(is_own).is_some_and(|own| own.bytes >= card.bytes)
    };
    peaks.iter().filter(|peak| !is_outdone(peak)).cloned().collect()
}
