//! The records of which only the last counts, and the peaks and failures that they give.

use serde::{Deserialize, Serialize};

use super::observation;
use super::peak::{OutOfMemory, Peak};
use super::sighting::Sightings;
use super::space::{PerSpace, listing_order};
use crate::model::holdings::{HighPoint, Holdings, Refusal};
use crate::model::record::{End, Record, Sample};
use crate::model::resource::Resource;

/// The last peak and refusal of each space, the last sample, and the end. A live summary is given
/// just these when it is asked for an overview, so it agrees with a recording, which has them all.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Latest {
    high_points: PerSpace<Option<HighPoint>>,
    refusals: PerSpace<Option<Refusal>>,
    sample: Option<Sample>,
    end: Option<End>,
}

impl Latest {
    pub(super) fn is_sound(&self) -> bool {
        self.high_points.is_sound() && self.refusals.is_sound()
    }

    /// The last peak and refusal of each space, and the last sample.
    pub(super) fn records(&self) -> impl Iterator<Item = Record<'_>> {
        (self.high_points.values().map(Record::Peak))
            .chain(self.refusals.values().map(Record::Refusal))
            .chain(self.sample.iter().map(Record::Sample))
    }

    /// Records of other kinds are ignored.
    pub(crate) fn add(&mut self, record: Record<'_>) {
        match record {
            Record::Peak(point) => replace(&mut self.high_points, &point.holdings, point),
            Record::Refusal(refusal) => replace(&mut self.refusals, &refusal.holdings, refusal),
            Record::Sample(sample) => self.sample = Some(sample.clone()),
            Record::End(end) => self.end = Some(end.clone()),
            _ => {}
        }
    }

    pub(crate) fn end(&self) -> Option<&End> {
        self.end.as_ref()
    }

    /// The last failure of each space, devices first.
    pub(crate) fn out_of_memory(&self) -> Vec<OutOfMemory> {
        self.refusals.values().map(OutOfMemory::of).collect()
    }

    /// Each space's peak, devices first: with its owners where they are on record, and otherwise
    /// from what the calls saw.
    pub(crate) fn peaks(&self, mut seen: Sightings) -> Vec<Peak> {
        for observation in self.sample.iter().flat_map(observation::sampled) {
            seen.raise(&observation);
        }
        let mut peaks: Vec<_> = self.high_points.values().map(Peak::reached).collect();
        if !self.has_last_peaks() {
            // The last peak on record may be a second older than the death.
            for holdings in self.last_holdings() {
                take_if_higher(&mut peaks, holdings);
            }
        }
        for highest in seen.peaks() {
            match peaks.iter_mut().find(|it| is_of(it, highest.resource, highest.device.as_deref()))
            {
                Some(peak) if !self.has_last_peaks() => peak.raise_to(highest.bytes),
                Some(_) => {}
                None => peaks.push(highest),
            }
        }
        for peak in &mut peaks {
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

    fn last_holdings(&self) -> impl Iterator<Item = &Holdings> {
        let sampled = self.sample.iter().flat_map(|sample| &sample.holdings);
        sampled.chain(self.refusals.values().map(|refusal| &refusal.holdings))
    }
}

fn replace<T: Clone>(latest: &mut PerSpace<Option<T>>, holdings: &Holdings, record: &T) {
    if let Some((_, slot)) = latest.of(holdings.resource, holdings.device.as_deref()) {
        *slot = Some(record.clone());
    }
}

fn is_of(peak: &Peak, resource: Resource, device: Option<&str>) -> bool {
    (peak.resource, peak.device.as_deref()) == (resource, device)
}

/// A rise of under 1% is not worth losing the scope that reached the peak.
fn take_if_higher(peaks: &mut Vec<Peak>, holdings: &Holdings) {
    let device = holdings.device.as_deref();
    match peaks.iter_mut().find(|peak| is_of(peak, holdings.resource, device)) {
        Some(peak) if holdings.bytes - holdings.bytes / 100 <= peak.bytes => {}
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
