//! The process as it is now, as records.

use std::collections::HashMap;

use super::holdings::{self, Room};
use super::status::Status;
use super::{call_stacks, device, host, limits, peaks, process, refusals};
use memtrace_core::base::system;
use memtrace_core::base::{clock, fork, sys};
use memtrace_core::context::ledger::HEAP;
use memtrace_core::context::{Ledger, path};
use memtrace_core::heap;
use memtrace_cuda::listener::Heard;
use memtrace_format::ending::Ending;
use memtrace_format::history::History;
use memtrace_format::holdings::{HighPoint, Refusal, own_bytes};
use memtrace_format::record::{DeviceLevel, End, Record, Sample};
use memtrace_format::space::{Resource, SpaceId};

/// What a run that ended now would have to add to its reports.
#[derive(Debug)]
pub(crate) struct Present {
    refusals: Vec<Refusal>,
    peaks: Vec<HighPoint>,
    histories: Vec<History>,
    sample: Sample,
    end: End,
}

impl Present {
    /// It calls no driver, since the program may be shutting that down.
    pub(crate) fn take(ending: Ending) -> Self {
        heap::flush();
        call_stacks::note_modules();
        let refusals = refusals::all();
        let (mut peaks, mut sample, small_bytes) = fork::between(|| {
            let peaks: Vec<_> = ledgers().filter_map(|ledger| peaks::above(ledger, 0)).collect();
            (
                peaks,
                sample(Vec::new(), Room::AMPLE),
                HEAP.statement().as_ref().map(holdings::small_bytes_by_path),
            )
        });
        if refusals.iter().any(|refusal| refusal.led_to(ending)) {
            // The heap now has what it took to print a backtrace.
            peaks.retain(|peak| peak.holdings.device.is_some());
            sample.holdings.retain(|holdings| holdings.device.is_some());
        }
        Self {
            refusals,
            peaks,
            histories: histories(),
            sample,
            end: End {
                at_ns: clock::now_ns(),
                ending: Some(ending),
                heap_live_bytes: path::large_bytes_by_path(),
                heap_small_bytes: small_bytes.unwrap_or_default(),
            },
        }
    }

    pub(crate) fn records(&self) -> impl Iterator<Item = Record<'_>> {
        (self.refusals.iter().map(Record::Refusal))
            .chain(self.peaks.iter().map(Record::Peak))
            .chain(self.histories.iter().map(Record::History))
            .chain([Record::Sample(&self.sample), Record::End(&self.end)])
    }
}

/// Follows a running process, and says each time only what is news.
#[derive(Debug, Default)]
pub(crate) struct Pulse {
    /// The peak that was last given for each space.
    peaks_given: HashMap<&'static SpaceId, u64>,
}

impl Pulse {
    /// Gives `write` any new peak, and a sample. The driver is asked only if `reads_devices`.
    pub(crate) fn take(&mut self, reads_devices: bool, mut write: impl FnMut(Record<'_>)) {
        let mut devices = Vec::new();
        if reads_devices {
            devices = device::levels_in_background();
            note_device_reading();
            call_stacks::note_modules();
        }
        // A child that inherited a ledger locked would lose its owners.
        let read =
            fork::postponed(|| (self.new_peaks(reads_devices), sample(devices, Room::MODEST)));
        if let Some((peaks, sample)) = read {
            peaks.iter().map(Record::Peak).chain([Record::Sample(&sample)]).for_each(&mut write);
        }
    }

    /// A peak's record is long, so unless `all` are wanted, one must be well above the last.
    fn new_peaks(&mut self, all: bool) -> Vec<HighPoint> {
        let new_peak = |ledger: &'static Ledger| {
            let given = self.peaks_given.entry(ledger.space()).or_default();
            let peak = peaks::above(ledger, if all { *given } else { *given + *given / 4 })?;
            *given = peak.holdings.bytes - own_bytes(&peak.holdings.owners);
            Some(peak)
        };
        ledgers().filter_map(new_peak).collect()
    }
}

/// Every owner's history. There are none while memory is short, since their copies would abort the
/// program.
pub(crate) fn histories() -> Vec<History> {
    const BATCH: usize = 16;
    const BATCH_BYTES: usize = 256 << 10;

    let mut histories = Vec::new();
    let mut all = ledgers().flat_map(Ledger::histories);
    while histories.len().is_multiple_of(BATCH)
        && sys::has_spare_bytes(BATCH_BYTES)
        && histories.try_reserve(BATCH).is_ok()
    {
        let known = histories.len();
        fork::between(|| histories.extend(all.by_ref().take(BATCH)));
        if histories.len() == known {
            break;
        }
    }
    if sys::has_spare_bytes(BATCH_BYTES) {
        histories.extend(host::histories());
    }
    histories
}

/// Call it when the devices have just been read.
pub(crate) fn note_device_reading() {
    peaks::note_device_reading();
    refusals::note_device_reading();
}

/// Those that hear of every block.
fn ledgers() -> impl Iterator<Item = &'static Ledger> {
    Ledger::all().filter(|ledger| match ledger.space().resource {
        Resource::Heap => heap::is_installed(),
        Resource::Vram => Heard::with_ledger(ledger).is_some_and(Heard::is_complete),
        _ => true,
    })
}

/// The process now, without asking any driver.
pub(crate) fn sample_of_ledgers() -> Option<Sample> {
    fork::postponed(|| sample(Vec::new(), Room::TOTALS))
}

fn sample(devices: Vec<DeviceLevel>, room: Room) -> Sample {
    let room = room.shared_by(ledgers().count());
    let holdings_of = |ledger: &Ledger| {
        let mut holdings = holdings::of(ledger, &ledger.statement()?, room);
        limits::note_limit(&mut holdings, ledger);
        Some(holdings)
    };
    let (holdings, status) = (ledgers().filter_map(holdings_of).collect(), Status::read());
    Sample {
        at_ns: clock::now_ns(),
        holdings,
        rss_bytes: process::rss_bytes(),
        rss_peak_bytes: status.bytes("VmHWM:").or_else(super::high_water::mark_bytes),
        rss_file_bytes: status.bytes("RssFile:"),
        memory_limit_bytes: system::memory_limit(),
        devices,
        host: host::latest(),
        labels: device::labels(),
    }
}
