//! What a report says of each kind of memory, and what holds for that memory over a whole sweep.

use memtrace::summary::Resource;
use memtrace::{Report, VramSource};
use memtrace_analysis::text::space_name;
use memtrace_format::holdings::{Holdings, Limit, LimitKind};
use memtrace_format::space::{SpaceId, is_host_pool};

use super::filling::{Filling, Taken};

/// The heap, the resident set, and more devices than a machine has.
const MAX_GAUGES: usize = 130;

/// A recorded limit.
#[derive(Clone, Copy, Debug)]
pub struct Ceiling {
    pub bytes: u64,
    /// What counts against it and is no part of the peak.
    pub outside: u64,
}

/// One call's figures for one space.
pub struct Reading {
    pub space: SpaceId,
    pub peak: u64,
    pub is_exact: bool,
    /// The level at entry.
    pub entry: Option<u64>,
    /// How far the call itself raised the level, whatever other calls did.
    pub own_peak: Option<u64>,
    /// Whether a peak that is not exact is the highest of a probe's readings.
    is_sampled: bool,
    /// The level at exit, if the call left it higher than it found it.
    raised_to: Option<u64>,
    ceiling: Option<Ceiling>,
    /// On the host, what else counts against `ulimit -d`.
    other_data: Option<u64>,
    is_pooled: bool,
    taken: Option<Taken>,
    own_bytes: u64,
}

impl Reading {
    pub fn all_of(report: &Report) -> impl Iterator<Item = Self> {
        let devices = report.devices.iter().map(|device| {
            // A space such as `cuda:0/libtorch` shares its card with all else that is on that.
            let outer = device.device.split_once('/').map(|(outer, _)| outer);
            let card = report.devices.iter().find(|it| Some(&*it.device) == outer);
            let beside_pool =
                card.unwrap_or(device).vram_device_used_bytes.zip(device.vram_reserved_bytes);
            let outside = beside_pool.map_or(0, |(card, pool)| card.saturating_sub(pool));
            let of_the_host = report.memory_limit_bytes.filter(|_| is_host_pool(&device.device));
            let of_the_host = of_the_host.zip(report.rss_bytes).map(|(bytes, rss)| {
                let taken = device.vram_reserved_bytes.or(device.vram_current_bytes);
                Ceiling { bytes, outside: rss.saturating_sub(taken.unwrap_or(0)) }
            });
            let at_exit = device.vram_current_bytes.zip(device.vram_delta_bytes);
            let entry = at_exit.map(|(bytes, delta)| bytes.saturating_sub_signed(delta));
            Self {
                space: SpaceId {
                    resource: if device.vram_source == VramSource::Space {
                        Resource::Space
                    } else {
                        Resource::Vram
                    },
                    device: Some(device.device.clone()),
                },
                peak: device.vram_peak_bytes,
                is_exact: device.vram_peak_exact,
                entry,
                other_data: data_beside(report, device.vram_reserved_bytes.or(entry)),
                own_peak: report
                    .vram_own_peak_bytes
                    .filter(|_| device.vram_source == VramSource::Process),
                is_sampled: device.vram_source == VramSource::Probe,
                raised_to: device.vram_current_bytes.filter(|_| device.vram_delta_bytes > Some(0)),
                ceiling: device
                    .vram_total_bytes
                    .map(|bytes| Ceiling { bytes, outside })
                    .or(of_the_host),
                is_pooled: device.vram_reserved_bytes.is_some()
                    && (device.vram_source != VramSource::Space || card.is_some()),
                taken: device
                    .vram_reserved_bytes
                    .map(Taken::Reserved)
                    .or_else(|| resident_at_peak(report, entry)),
                own_bytes: 0,
            }
        });
        let on_host = |resource, peak, outside| Self {
            space: SpaceId { resource, device: None },
            peak,
            is_exact: true,
            entry: None,
            own_peak: None,
            is_sampled: false,
            raised_to: None,
            other_data: None,
            taken: None,
            ceiling: report.memory_limit_bytes.map(|bytes| Ceiling { bytes, outside }),
            is_pooled: false,
            own_bytes: report.resident.map_or(0, |it| it.own),
        };
        let heap = report.process_heap_peak_bytes.map(|peak| {
            let at_exit = report.process_heap_bytes;
            let outside = report.rss_bytes.zip(at_exit).map(|(rss, heap)| rss.saturating_sub(heap));
            Self {
                entry: report.process_heap_entry_bytes,
                own_peak: report.heap_peak_delta_bytes,
                other_data: data_beside(report, report.process_heap_entry_bytes),
                taken: resident_at_peak(report, report.process_heap_entry_bytes),
                raised_to: at_exit.filter(|_| at_exit > report.process_heap_entry_bytes),
                ..on_host(Resource::Heap, peak, outside.unwrap_or(0))
            }
        });
        let rss = report.rss_peak_bytes.or(report.rss_bytes).map(|peak| Self {
            is_exact: report.rss_peak_exact == Some(true),
            ..on_host(Resource::Rss, peak, 0)
        });
        devices.chain(heap).chain(rss)
    }
}

/// What counted against `ulimit -d` as the call began, beside what a space had `taken`. What `malloc`
/// keeps free is there to be used again.
fn data_beside(report: &Report, taken: Option<u64>) -> Option<u64> {
    let resident = report.resident?;
    let retained = resident.malloc.map_or(0, |it| it.retained);
    Some(resident.writable.saturating_sub(retained).saturating_sub(taken?))
}

/// What a space's blocks made resident at the call's peak, given what it had at `entry`.
fn resident_at_peak(report: &Report, entry: Option<u64>) -> Option<Taken> {
    let peak = report.rss_peak_bytes.filter(|_| report.rss_peak_exact == Some(true))?;
    let rise =
        peak.saturating_sub(report.rss_bytes?.saturating_sub_signed(report.rss_delta_bytes?));
    let retained = report.resident?.malloc?.retained;
    Some(Taken::Resident(entry?.saturating_add(retained).saturating_add(rise)))
}

/// One space over the sweep.
#[derive(Debug)]
pub struct Gauge {
    pub space: SpaceId,
    /// The limit that left the least room.
    pub ceiling: Option<Ceiling>,
    /// A `ulimit` that applied, if what else counted against it was never recorded.
    pub unmeasured_ulimit: Option<u64>,
    /// Whether it is handed out by a pool, which cannot be filled to the last byte.
    pub is_pooled: bool,
    /// Whether its peaks that are not exact are the highest of a probe's readings.
    pub is_sampled: bool,
    /// The most that was in use beside a call's own peak.
    pub beside_a_call: u64,
    /// The most that children held, which counts against the host's limit.
    pub children: u64,
    /// The most of the heap that memtrace itself had, which is no part of any peak.
    pub own_bytes: u64,
    /// The most that a recording's calls piled up, where every one of them added to it.
    pub piled_up: u64,
    pile: Pile,
    /// On the host, how well its calls have filled what was taken for them.
    pub filling: Filling,
}

/// The levels at the exits of one recording's calls.
#[derive(Clone, Copy, Debug)]
enum Pile {
    Empty,
    Rising { first: u64, last: u64, calls: u64 },
    Broken,
}

impl Gauge {
    /// `heap`, `VRAM on cuda:0`.
    pub fn name(&self) -> String {
        space_name(self.space.resource, self.space.device.as_deref())
    }

    /// `outside` is what else counts against it.
    fn add_ulimit(&mut self, limit: Limit, outside: Option<u64>) {
        match outside {
            Some(outside) => self.tighten(Some(Ceiling { bytes: limit.bytes, outside })),
            None => self.unmeasured_ulimit = Some(limit.bytes),
        }
    }

    fn tighten(&mut self, ceiling: Option<Ceiling>) {
        let room = |it: &Ceiling| it.bytes.saturating_sub(it.outside);
        self.ceiling = self.ceiling.into_iter().chain(ceiling).min_by_key(room);
    }
}

/// The spaces that the scope's calls have figures for.
#[derive(Debug, Default)]
pub struct Gauges(pub Vec<Gauge>);

impl Gauges {
    /// The index of a space's gauge, unless there are too many.
    pub fn index_of(&mut self, space: &SpaceId) -> Option<usize> {
        self.0.iter().position(|it| it.space == *space).or_else(|| {
            (self.0.len() < MAX_GAUGES).then(|| {
                self.0.push(Gauge {
                    space: space.clone(),
                    ceiling: None,
                    unmeasured_ulimit: None,
                    is_pooled: false,
                    is_sampled: false,
                    beside_a_call: 0,
                    children: 0,
                    own_bytes: 0,
                    piled_up: 0,
                    pile: Pile::Empty,
                    filling: Filling::default(),
                });
                self.0.len() - 1
            })
        })
    }

    /// Takes note of a reading of the scope's, and gives the index of its gauge.
    pub fn add(&mut self, reading: &Reading, ulimit: Option<Limit>) -> Option<usize> {
        let index = self.index_of(&reading.space)?;
        let gauge = &mut self.0[index];
        gauge.tighten(reading.ceiling);
        let is_allocated_on_the_host =
            gauge.space == SpaceId::HEAP || gauge.space.device.as_deref().is_some_and(is_host_pool);
        if let Some(limit) = ulimit.filter(|_| is_allocated_on_the_host) {
            gauge.add_ulimit(
                limit,
                reading.other_data.filter(|_| limit.kind == LimitKind::DataSize),
            );
        }
        if let Some((entry, taken)) =
            reading.entry.zip(reading.taken).filter(|_| is_allocated_on_the_host)
        {
            gauge.filling.add(entry, reading.peak, taken);
        }
        gauge.is_pooled |= reading.is_pooled;
        gauge.is_sampled |= reading.is_sampled;
        let beside = reading.own_peak.map_or(0, |own| reading.peak.saturating_sub(own));
        gauge.beside_a_call = gauge.beside_a_call.max(beside);
        gauge.own_bytes = gauge.own_bytes.max(reading.own_bytes);
        gauge.pile = match (gauge.pile, reading.raised_to) {
            (Pile::Empty, Some(level)) => Pile::Rising { first: level, last: level, calls: 1 },
            (Pile::Rising { first, last, calls }, Some(level)) if level > last => {
                Pile::Rising { first, last: level, calls: calls + 1 }
            }
            _ => Pile::Broken,
        };
        Some(index)
    }

    /// Takes note of a `ulimit` that may have been set since the recording began.
    pub fn add_ulimit(&mut self, holdings: &Holdings) {
        let is_ulimit = |kind| matches!(kind, LimitKind::AddressSpace | LimitKind::DataSize);
        let limit = holdings.limit.filter(|limit| is_ulimit(limit.kind));
        let gauge = self.0.iter_mut().find(|it| it.space.resource == holdings.resource);
        if let Some((gauge, limit)) = gauge.zip(limit) {
            gauge.add_ulimit(limit, holdings.beside.other_bytes);
        }
    }

    /// `children` is the most that the process's descendants held.
    pub fn end_recording(&mut self, children: u64) {
        for gauge in &mut self.0 {
            if gauge.space.device.as_deref().is_none_or(is_host_pool) {
                gauge.children = gauge.children.max(children);
            }
            let pile = std::mem::replace(&mut gauge.pile, Pile::Empty);
            // Fewer calls may all be warm-up.
            if let Pile::Rising { first, last, calls: 4.. } = pile {
                gauge.piled_up = gauge.piled_up.max(last - first);
            }
        }
    }
}
