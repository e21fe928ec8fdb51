//! A made-up process: it keeps the books that the meters would, and makes the reports.

use std::collections::BTreeMap;

use super::random::Random;
use crate::analysis::row::contains;
use crate::model::held::{
    Census, CensusEntry, Held, HeldAtEntry, HeldOnDevice, LARGE_BYTES, Malloc, Resident,
};
use crate::model::report::{DeviceReport, Report, VramSource};

pub(super) const KIB: u64 = 1 << 10;
pub(super) const MIB: u64 = 1 << 20;
const LIMIT_BYTES: u64 = 80 << 30;
/// As in the allocator.
const SAMPLE_GAP_BYTES: u64 = 32 * KIB;

/// Where the program's memory is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Memory {
    Heap,
    /// A device that the listener hears.
    Device,
    /// A device of which only the total is known.
    Probe,
}

/// An open call, or the code outside scopes.
pub(super) type Place = Option<usize>;

/// Some blocks of one size that live and die together.
#[must_use]
pub(super) struct Blocks {
    place: Place,
    bytes: u64,
    held: Held,
}

struct Call {
    outer: Place,
    holder: usize,
    /// `None` once it has ended.
    report: Option<Box<Report>>,
    level_at_entry: u64,
    net: i64,
    peak: i64,
}

pub(super) struct Process<'a> {
    pub(super) random: Random,
    memory: Memory,
    now_ns: u64,
    calls: Vec<Call>,
    /// The first is the code outside scopes.
    holders: Vec<(String, Held)>,
    by_path: BTreeMap<String, usize>,
    /// How many calls of each path have ended with a census.
    censuses: BTreeMap<String, u8>,
    level: u64,
    native: u64,
    /// What the C library last said of `native`.
    native_seen: u64,
    deliver: &'a mut dyn FnMut(&Report),
}

impl<'a> Process<'a> {
    pub(super) fn new(random: Random, memory: Memory, deliver: &'a mut dyn FnMut(&Report)) -> Self {
        Self {
            random,
            memory,
            now_ns: 0,
            calls: Vec::new(),
            holders: vec![Default::default()],
            by_path: BTreeMap::new(),
            censuses: BTreeMap::new(),
            level: 0,
            native: 0,
            native_seen: 0,
            deliver,
        }
    }

    pub(super) fn work(&mut self, about_ns: u64) {
        self.now_ns += about_ns / 2 + self.random.within(1..=about_ns);
    }

    fn holder_of(&self, place: Place) -> usize {
        place.map_or(0, |call| self.calls[call].holder)
    }

    fn chain(&self, place: Place) -> impl Iterator<Item = usize> {
        std::iter::successors(place, |&call| self.calls[call].outer)
    }

    /// The level of the heap, which a program on a device hardly uses.
    fn heap(&self) -> u64 {
        MIB + if self.memory == Memory::Heap { self.level } else { 0 }
    }

    #[expect(clippy::unnecessary_wraps, reason = "a call is one kind of place")]
    pub(super) fn open(&mut self, outer: Place, name: &str) -> Place {
        self.work(200);
        let around = self.holder_of(outer);
        let path = outer.map_or(name.to_owned(), |_| format!("{}/{name}", self.holders[around].0));
        let holder = *self.by_path.entry(path.clone()).or_insert(self.holders.len());
        if holder == self.holders.len() {
            self.holders.push((path.clone(), Held::default()));
        }
        let mut held = HeldAtEntry {
            open_futures: 0,
            own: self.holders[holder].1,
            caller: outer.map(|_| self.holders[around].1).unwrap_or_default(),
            outside: self.holders[0].1,
        };
        if self.memory == Memory::Heap {
            // Small blocks outside scopes are what remains, so the samples' errors are in them.
            let all = self.holders.iter().map(|(_, it)| it.large_bytes + it.small_bytes);
            held.outside.small_bytes = self.heap().saturating_sub(all.sum());
        }
        if self.native >= self.native_seen + 128 * KIB {
            self.native_seen = self.native;
        }
        let malloc = Some(Malloc { native: self.native_seen, retained: 0 });
        let report = Report {
            // Run-time names differ in their digits, and share a line.
            line: name
                .bytes()
                .filter(u8::is_ascii_alphabetic)
                .fold(1, |line, byte| line * 31 % 9973 + u32::from(byte)),
            scope: name.to_owned().into(),
            path: path.into(),
            file: "program.rs".into(),
            start_ns: self.now_ns,
            memory_limit_bytes: Some(LIMIT_BYTES),
            process_heap_entry_bytes: Some(self.heap()),
            rss_bytes: Some(self.heap() + self.native),
            resident: Some(Resident { mapped: 0, writable: self.heap() + self.native, malloc }),
            heap_held: Some(if self.memory == Memory::Heap {
                held
            } else {
                HeldAtEntry::default()
            }),
            vram_held: Vec::from_iter(
                (self.memory == Memory::Device).then_some(HeldOnDevice { ordinal: 0, held }),
            ),
            ..Report::default()
        };
        let (report, level_at_entry) = (Some(Box::new(report)), self.level);
        self.calls.push(Call { outer, holder, report, level_at_entry, net: 0, peak: 0 });
        Some(self.calls.len() - 1)
    }

    pub(super) fn close(&mut self, place: Place) {
        self.work(200);
        let (heap, Some(call)) = (self.heap(), place) else { return };
        let call = &mut self.calls[call];
        let mut report = call.report.take().unwrap();
        let peak = self.level.max(call.level_at_entry + call.peak as u64);
        let (rss, on_heap) = (heap + self.native, self.memory == Memory::Heap);
        report.elapsed_ns = self.now_ns - report.start_ns;
        report.rss_delta_bytes = rss.checked_signed_diff(report.rss_bytes.replace(rss).unwrap());
        report.process_heap_bytes = Some(heap);
        report.process_heap_peak_bytes = Some(if on_heap { MIB + peak } else { heap });
        let inside =
            self.holders.iter().filter(|(path, _)| on_heap && contains(&report.path, path));
        report.heap_live_bytes = Some(inside.map(|(_, held)| held.large_bytes).sum());
        report.heap_delta_bytes = Some(if on_heap { call.net } else { 0 });
        report.heap_peak_delta_bytes = Some(if on_heap { call.peak as u64 } else { 0 });
        report.devices.extend((!on_heap).then(|| DeviceReport {
            device: "cuda:0".to_owned(),
            vram_source: if self.memory == Memory::Device {
                VramSource::Process
            } else {
                VramSource::Probe
            },
            vram_total_bytes: Some(LIMIT_BYTES),
            vram_delta_bytes: self.level.checked_signed_diff(call.level_at_entry),
            vram_current_bytes: Some(self.level),
            vram_peak_bytes: peak,
            ..DeviceReport::default()
        }));
        let has_inner = self.calls.len() > place.unwrap_or(0) + 1;
        let taken = self.censuses.entry(report.path.to_string()).or_default();
        if self.memory != Memory::Probe && *taken < if has_inner { 12 } else { 1 } {
            *taken += 1;
            report.census = Some(Box::new(self.census()));
        }
        (self.deliver)(&report);
    }

    fn census(&self) -> Census {
        let mut census = Census::default();
        for (path, held) in &self.holders[1..] {
            let on = |memory| if self.memory == memory { *held } else { Held::default() };
            census.add(CensusEntry {
                path: path.clone().into(),
                heap: on(Memory::Heap),
                vram: on(Memory::Device),
            });
        }
        census
    }

    /// One block.
    pub(super) fn allocate(&mut self, place: Place, bytes: u64) -> Blocks {
        self.allocate_in(place, bytes, bytes)
    }

    /// At least `bytes`, in blocks of `block_bytes`.
    pub(super) fn allocate_in(&mut self, place: Place, bytes: u64, block_bytes: u64) -> Blocks {
        let block_bytes = block_bytes.min(bytes).max(1);
        let blocks = bytes.div_ceil(block_bytes);
        let bytes = blocks * block_bytes;
        let held = if block_bytes < LARGE_BYTES {
            let is_sampled = self.memory == Memory::Heap;
            let small_bytes = if is_sampled {
                place.map_or(0, |_| self.sample(blocks, block_bytes))
            } else {
                bytes
            };
            Held { small_bytes, ..Held::default() }
        } else {
            Held { large_bytes: bytes, blocks, small_bytes: 0 }
        };
        self.change(place, held, |total, part| total + part);
        self.level += bytes;
        for call in self.chain(place).collect::<Vec<_>>() {
            let call = &mut self.calls[call];
            call.net += bytes as i64;
            call.peak = call.peak.max(call.net);
        }
        Blocks { place, bytes, held }
    }

    /// What the sampler makes of these blocks: each is picked by chance, and weighted by that.
    fn sample(&mut self, blocks: u64, block_bytes: u64) -> u64 {
        let mean_gap = SAMPLE_GAP_BYTES as f64 / block_bytes as f64;
        let gaps = std::iter::repeat_with(|| self.random.exponential(mean_gap) as u64 + 1);
        let picks = gaps.scan(blocks, |left, gap| left.checked_sub(gap).map(|rest| *left = rest));
        picks.count() as u64 * (block_bytes as f64 / -(-1.0 / mean_gap).exp_m1()).round() as u64
    }

    pub(super) fn free(&mut self, by: Place, all: impl IntoIterator<Item = Blocks>) {
        for Blocks { place, bytes, held } in all {
            self.change(place, held, |total, part| total - part);
            self.level -= bytes;
            // Only a block with an exact owner lowers the calls that allocated it.
            let owners =
                self.chain(place.filter(|_| held.blocks > 0 || self.memory != Memory::Heap));
            let mut credited: Vec<_> = self.chain(by).chain(owners).collect();
            credited.sort_unstable();
            credited.dedup();
            for call in credited {
                self.calls[call].net -= bytes as i64;
            }
        }
    }

    fn change(&mut self, place: Place, part: Held, apply: fn(u64, u64) -> u64) {
        let holder = self.holder_of(place);
        let total = &mut self.holders[holder].1;
        let (before, part) = (<[u64; 3]>::from(*total), <[u64; 3]>::from(part));
        *total = std::array::from_fn(|at| apply(before[at], part[at])).into();
    }

    pub(super) fn malloc(&mut self, bytes: u64) {
        self.native += bytes;
    }
}
