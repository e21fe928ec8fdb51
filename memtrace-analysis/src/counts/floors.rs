//! The totals that one scope's calls began on, by which memory without owners is judged.

use memtrace_format::report::{DeviceReport, Report, VramSource};
use memtrace_format::series::{Moment, Series};
use memtrace_format::space::{Resource, SpaceId};
use memtrace_format::units::shortened;
use serde::{Deserialize, Serialize};

use super::totals::MAX_TEXT_BYTES;
use crate::observation::unmapped_rss;
use crate::per_space::PerSpace;

/// More than the spaces of any machine have, so that a damaged recording cannot use up memory.
const MAX_FLOORS: usize = 192;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Floors {
    pub(crate) each: Vec<Floor>,
    /// How many calls have been sampled.
    pub(crate) samples: u64,
    /// When the latest of them began.
    last_start_ns: u64,
    /// Whether a scope around this one has taken over.
    is_stopped: bool,
}

/// One figure of one space, at each call.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Floor {
    #[serde(flatten)]
    pub(crate) space: SpaceId,
    pub(crate) figure: Figure,
    pub(crate) series: Series,
    /// What the calls themselves added to it.
    #[serde(default)]
    pub(crate) net: i64,
    /// What it was at the latest call's exit, or its entry if it is read only then.
    #[serde(default)]
    pub(crate) exit: u64,
    /// The limit less that call's peak.
    #[serde(default)]
    pub(crate) room: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Figure {
    /// What is in use, where its blocks have no owners. Of the resident set it leaves out mapped
    /// files, and of a card that has no better figure it is all.
    InUse,
    /// The same where they have. Those are judged instead.
    Owned,
    /// What the calls themselves have added to a device that has no owners.
    Kept,
    /// What a pool holds, in use or not.
    Reserved,
    /// The most that it had in use during the call.
    Peak,
    /// Of the resident set: mapped files, all writable mappings, Rust's heap with memtrace's own, and
    /// what the C library has handed out beside that and keeps free.
    Mapped,
    Writable,
    Heap,
    Native,
    Retained,
    /// Of a card: what it holds beyond this process's pool, or beyond all that the listener has heard.
    BesidePool,
    BesideProcess,
    /// This process's part of that, where NVML tells it.
    Ours,
}

impl Figure {
    /// The parts of the resident set are read only as a call begins.
    pub(crate) fn is_read_at_entry(self) -> bool {
        matches!(self, Self::Mapped | Self::Writable | Self::Heap | Self::Native | Self::Retained)
    }
}

/// What the scopes with the option `retains` have kept, which is taken off every floor.
#[derive(Debug, Default)]
pub(super) struct Retained(PerSpace<i64>);

impl Retained {
    pub(super) fn add(&mut self, report: &Report) {
        let devices = report.devices.iter();
        let devices =
            devices.map(|it| (it.vram_source.resource(), Some(&*it.device), it.vram_delta_bytes));
        for (resource, device, delta) in
            devices.chain([(Resource::Rss, None, report.rss_delta_bytes)])
        {
            if let Some((_, sum)) = self.0.of(resource, device) {
                *sum = sum.saturating_add(delta.unwrap_or(0));
            }
        }
    }

    fn of(&self, resource: Resource, device: Option<&str>) -> i64 {
        self.0.iter().find(|(space, _)| space.is(resource, device)).map_or(0, |it| it.1)
    }
}

impl Floors {
    pub(crate) fn of(&self, space: &SpaceId, figure: Figure) -> Option<&Floor> {
        self.each.iter().find(|floor| floor.figure == figure && floor.space == *space)
    }

    /// The number of the first call that is known to have begun after `at_ns`.
    pub(crate) fn first_call_after(&self, at_ns: u64) -> Option<u64> {
        let moments = self.each.iter().flat_map(|it| it.series.points()).map(|point| point.at);
        moments.filter(|at| at.at_ns > at_ns).map(|at| at.calls).min()
    }

    pub(super) fn is_sound(&self) -> bool {
        self.each.len() <= MAX_FLOORS
    }

    pub(super) fn stop(&mut self) {
        *self = Self { is_stopped: true, ..Self::default() };
    }

    /// Notes the totals that the call with this number began on. Calls that overlap end out of order,
    /// and one that began before the last is left out.
    pub(super) fn sample(&mut self, calls: u64, report: &Report, retained: &Retained) {
        if self.is_stopped || report.start_ns < self.last_start_ns {
            return;
        }
        (self.samples, self.last_start_ns) = (self.samples.saturating_add(1), report.start_ns);
        let at = Moment { tick: calls, calls, at_ns: report.start_ns };
        let mut sampler = Sampler { floors: &mut self.each, at, retained };
        sampler.resident_set(report);
        report.devices.iter().for_each(|device| sampler.device(device));
    }
}

struct Sampler<'a> {
    floors: &'a mut Vec<Floor>,
    at: Moment,
    retained: &'a Retained,
}

impl Sampler<'_> {
    fn resident_set(&mut self, report: &Report) {
        let Some((exit, delta)) = unmapped_rss(report).zip(report.rss_delta_bytes) else { return };
        let room = report.memory_limit_bytes.map(|limit| limit.saturating_sub(exit));
        let (space, retained) = ((Resource::Rss, None), self.retained.of(Resource::Rss, None));
        self.put(space, Figure::InUse, (exit.saturating_sub_signed(retained), delta), room);
        let (resident, malloc) = (report.resident, report.resident.and_then(|it| it.malloc));
        let own = resident.map_or(0, |it| it.own);
        let parts = [
            (Figure::Heap, report.process_heap_entry_bytes.map(|heap| heap.saturating_add(own))),
            (Figure::Mapped, resident.map(|it| it.mapped)),
            (Figure::Writable, resident.map(|it| it.writable)),
            (Figure::Native, malloc.map(|it| it.native.saturating_sub_signed(retained))),
            (Figure::Retained, malloc.map(|it| it.retained)),
        ];
        for (figure, bytes) in parts {
            bytes.inspect(|&bytes| self.put(space, figure, (bytes, 0), room));
        }
    }

    fn device(&mut self, device: &DeviceReport) {
        let Some((exit, delta)) = device.vram_current_bytes.zip(device.vram_delta_bytes) else {
            return;
        };
        let (name, source) = (shortened(&device.device, MAX_TEXT_BYTES), device.vram_source);
        let (space, card) =
            ((source.resource(), Some(&*name)), (Resource::WholeCard, Some(&*name)));
        // An integrated GPU's card is the machine's memory, with its page cache.
        if device.integrated && source == VramSource::Device {
            return;
        }
        // What else is on the card is not ours to grow into.
        let covered = device.vram_reserved_bytes.unwrap_or(exit);
        let others = device.vram_device_used_bytes.map(|used| used.saturating_sub(covered));
        let taken = device.vram_peak_bytes.saturating_add(others.unwrap_or(0));
        let room = device.vram_total_bytes.map(|total| total.saturating_sub(taken));
        let level = exit.saturating_sub_signed(self.retained.of(space.0, space.1));
        let beside = match source {
            VramSource::Process | VramSource::Space => {
                self.put(space, Figure::Owned, (level, delta), room);
                Figure::BesideProcess
            }
            VramSource::Device => {
                self.put(space, Figure::InUse, (level, delta), room);
                device
                    .vram_device_process_bytes
                    .inspect(|&it| self.put(card, Figure::Ours, (it, 0), room));
                return;
            }
            _ => {
                self.put(space, Figure::InUse, (level, delta), room);
                let is_kept =
                    |it: &&Floor| it.figure == Figure::Kept && it.space.is(space.0, space.1);
                let kept = self.floors.iter().find(is_kept).map_or(0, |it| it.exit);
                self.put(space, Figure::Kept, (kept.saturating_add_signed(delta), 0), room);
                Figure::BesidePool
            }
        };
        if let Some(reserved) = device.vram_reserved_bytes {
            let taken = reserved.saturating_add(others.unwrap_or(0));
            let room = device.vram_total_bytes.map(|total| total.saturating_sub(taken));
            self.put(space, Figure::Reserved, (reserved, 0), room);
            self.put(space, Figure::Peak, (device.vram_peak_bytes, 0), room);
        }
        // The card is read only at exit.
        if let Some(others) = others.filter(|_| !device.integrated) {
            self.put(card, beside, (others, 0), room);
            let ours = device.vram_device_process_bytes.map(|ours| ours.saturating_sub(covered));
            ours.inspect(|&ours| self.put(card, Figure::Ours, (ours, 0), room));
        }
    }

    fn put(
        &mut self,
        (resource, device): (Resource, Option<&str>),
        figure: Figure,
        (exit, delta): (u64, i64),
        room: Option<u64>,
    ) {
        let known =
            self.floors.iter().position(|it| it.figure == figure && it.space.is(resource, device));
        if known.is_none() && self.floors.len() < MAX_FLOORS {
            let (space, series) = (SpaceId::new(resource, device), Series::new());
            self.floors.push(Floor { space, figure, series, net: 0, exit, room });
        } else if known.is_none() {
            return;
        }
        let index = known.unwrap_or(self.floors.len() - 1);
        let floor = &mut self.floors[index];
        floor.series.push(self.at, exit.saturating_sub_signed(delta));
        (floor.net, floor.exit, floor.room) = (floor.net.saturating_add(delta), exit, room);
    }
}
