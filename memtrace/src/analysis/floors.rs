//! Every space as the calls of one scope found it: what leaks are judged from.

use serde::{Deserialize, Serialize};

use super::floor::{Beside, Detail, Floor, Levels};
use super::mark::Mark;
use super::observation::resource_of;
use super::point::Tick;
use super::series::Series;
use super::totals::MAX_TEXT_BYTES;
use crate::base::units::shortened;
use crate::model::report::{DeviceReport, Report, VramSource};
use crate::model::resource::Resource;

/// More spaces than any machine has, so that a damaged recording cannot use up memory.
const MAX_FLOORS: usize = 66;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Floors {
    each: Vec<Floor>,
    /// Its figures are the numbers of the calls, so that it tells how many began in any time.
    pub(super) clock: Series,
    /// `heap_live_bytes` at each exit, from reports that tell no more of owners than that.
    pub(super) live: Series,
    /// When the latest call began.
    pub(super) last_start_ns: u64,
    /// The most futures that were open scopes as one of its calls began.
    pub(super) most_open_futures: u64,
    /// Whether some series has had a notable new high since the alarm last looked.
    #[serde(skip)]
    pub(super) has_risen: bool,
}

impl Floors {
    pub(super) fn iter(&self) -> impl Iterator<Item = &Floor> {
        self.each.iter()
    }

    pub(super) fn of(&self, space: (Resource, Option<&str>)) -> Option<&Floor> {
        self.iter().find(|floor| floor.space() == space)
    }

    /// Notes the floors that call number `call` began on.
    #[inline]
    pub(super) fn sample(&mut self, call: u64, report: &Report) {
        let tick = self.tick(call, report.start_ns);
        self.sample_heap(tick, report);
        self.sample_resident_set(tick, report);
        for device in &report.devices {
            self.sample_device(tick, device);
        }
        for device in &report.vram_held {
            self.with(Resource::Vram, Some(&format!("cuda:{}", device.ordinal)), |floor| {
                // A `fast` scope has no figures of the device itself.
                if report.devices.is_empty() {
                    let peak = report.vram_own_peak_bytes.unwrap_or(0);
                    floor.count(report.vram_own_delta_bytes.unwrap_or(0), peak);
                }
                floor.sample_owners(tick, &device.held)
            });
        }
    }

    /// Like [`sample`](Self::sample), for a call whose report was thinned away.
    pub(super) fn sample_mark(&mut self, call: u64, mark: &Mark) {
        if mark.start_ns < self.last_start_ns {
            return;
        }
        let tick = self.tick(call, mark.start_ns);
        for floor in &mut self.each {
            match (floor.resource, &mut floor.detail) {
                (Resource::Heap, _) => {
                    floor.level.extend(tick, mark.heap_bytes);
                    mark.heap_held.inspect(|held| _ = floor.sample_owners(tick, held));
                }
                (Resource::Rss, _) => floor.level.extend(tick, mark.rss_bytes),
                // A report is thinned only while these stay as they were.
                (_, Detail::Owners(owners)) => {
                    owners.own.repeat(tick);
                    owners.caller.repeat(tick);
                    owners.outside.repeat(tick);
                }
                _ => {}
            }
        }
    }

    #[inline]
    fn tick(&mut self, call: u64, at_ns: u64) -> Tick {
        let tick = Tick { call, at_ns };
        self.last_start_ns = self.last_start_ns.max(at_ns);
        self.clock.push(Tick { call, at_ns: self.last_start_ns }, call);
        tick
    }

    #[inline]
    fn sample_heap(&mut self, tick: Tick, report: &Report) {
        let open_futures = report.heap_held.map_or(0, |held| held.open_futures);
        self.most_open_futures = self.most_open_futures.max(open_futures);
        if let (Some(live), None) = (report.heap_live_bytes, report.heap_held) {
            self.live.push(tick, live);
        }
        let Some((entry, exit)) = report.process_heap_entry_bytes.zip(report.process_heap_bytes)
        else {
            return;
        };
        // The limit is on the resident set, which holds more than the heap.
        let peak = report.process_heap_peak_bytes.max(unmapped_rss(report)).unwrap_or(exit);
        let headroom = report.memory_limit_bytes.map(|limit| limit.saturating_sub(peak));
        self.with(Resource::Heap, None, |floor| {
            let net = report.heap_delta_bytes.unwrap_or(exit.wrapping_sub(entry) as i64);
            floor.count(net, report.heap_peak_delta_bytes.unwrap_or(0));
            floor.sample_levels(tick, Levels { entry, exit, headroom })
                | report.heap_held.as_ref().is_some_and(|held| floor.sample_owners(tick, held))
        });
    }

    #[inline]
    fn sample_resident_set(&mut self, tick: Tick, report: &Report) {
        let Some((exit, delta)) = unmapped_rss(report).zip(report.rss_delta_bytes) else { return };
        let headroom = report.memory_limit_bytes.map(|limit| limit.saturating_sub(exit));
        let levels = Levels { entry: exit.saturating_sub_signed(delta), exit, headroom };
        self.with(Resource::Rss, None, |floor| {
            floor.count(delta, 0);
            floor.sample_levels(tick, levels)
                | report.resident.is_some_and(|resident| floor.sample_resident(tick, resident))
        });
    }

    fn sample_device(&mut self, tick: Tick, device: &DeviceReport) {
        let Some((exit, delta)) = device.vram_current_bytes.zip(device.vram_delta_bytes) else {
            return;
        };
        let name = shortened(&device.device, MAX_TEXT_BYTES);
        // What else is on the card is not ours to grow into.
        let covered = device.vram_reserved_bytes.unwrap_or(exit);
        let others = device.vram_device_used_bytes.map(|used| used.saturating_sub(covered));
        let room = device.vram_total_bytes.map(|total| total.saturating_sub(others.unwrap_or(0)));
        let headroom = room.map(|room| room.saturating_sub(device.vram_peak_bytes));
        let levels = Levels { entry: exit.saturating_sub_signed(delta), exit, headroom };
        let ours = device.vram_device_process_bytes;

        let card = if resource_of(device.vram_source) == Resource::Vram {
            self.with(Resource::Vram, Some(&name), |floor| {
                floor.reserved = covered;
                floor.count(delta, device.vram_peak_bytes.saturating_sub(levels.entry));
                floor.sample_levels(tick, levels)
            });
            let is_heard = device.vram_source == VramSource::Process;
            let beside = if is_heard { Beside::Process } else { Beside::Pool };
            // The card is read only at exit.
            let levels = others.map(|others| Levels { entry: others, exit: others, headroom });
            levels.map(|levels| (beside, levels, ours.map(|ours| ours.saturating_sub(covered))))
        } else {
            Some((Beside::Nothing, levels, ours))
        };
        // An integrated GPU's card is the machine's memory, with its page cache.
        if let Some((beside, levels, ours)) = card.filter(|_| !device.integrated) {
            self.with(Resource::WholeCard, Some(&name), |floor| {
                floor.count(delta, 0);
                floor.sample_card(tick, beside, ours) | floor.sample_levels(tick, levels)
            });
        }
    }

    #[inline]
    fn with(
        &mut self,
        resource: Resource,
        device: Option<&str>,
        sample: impl FnOnce(&mut Floor) -> bool,
    ) {
        let known = self.each.iter().position(|floor| floor.space() == (resource, device));
        let index = known.unwrap_or(self.each.len());
        if known.is_none() && index < MAX_FLOORS {
            self.each.reserve_exact(1);
            self.each.push(Floor::new(resource, device));
        }
        self.has_risen |= self.each.get_mut(index).is_some_and(sample);
    }

    fn series(&self) -> impl Iterator<Item = &Series> {
        self.iter().flat_map(Floor::series).chain([&self.clock, &self.live])
    }

    /// About the memory that it takes on the heap.
    pub(super) fn footprint(&self) -> usize {
        self.series().map(|series| size_of::<Series>() + series.footprint()).sum()
    }

    pub(super) fn is_sound(&self) -> bool {
        self.each.len() <= MAX_FLOORS && self.series().all(Series::is_sound)
    }
}

/// The resident set at exit, without the files that were mapped at entry: the kernel can drop those.
#[inline]
fn unmapped_rss(report: &Report) -> Option<u64> {
    Some(report.rss_bytes?.saturating_sub(report.resident.map_or(0, |resident| resident.mapped)))
}
