//! The process as it is now, as records.

use super::holdings::{self, Room};
use super::limits::{self, Status};
use super::refusals::{self};
use super::{call_stacks, device, heap, peaks, process, system};
use crate::base::{clock, fork};
use crate::context::ledger::HEAP;
use crate::context::{Ledger, path};
use crate::model::ending::Ending;
use crate::model::holdings::{HighPoint, Refusal};
use crate::model::record::{DeviceLevel, End, Record, Sample};

/// What a run that ended now would have to add to its reports.
#[derive(Debug)]
pub(crate) struct Present {
    refusals: Vec<Refusal>,
    peaks: Vec<HighPoint>,
    sample: Sample,
    end: End,
}

impl Present {
    /// It calls no driver, since the program may be shutting that down.
    pub(crate) fn take(ending: Ending) -> Self {
        heap::flush();
        call_stacks::note_modules();
        let refusals = refusals::all();
        let mut peaks: Vec<_> = ledgers().filter_map(|ledger| peaks::above(ledger, 0)).collect();
        let mut sample = sample(Vec::new(), Room::AMPLE);
        if refusals.iter().any(|refusal| refusal.led_to(ending)) {
            // The heap now has what it took to print a backtrace.
            peaks.retain(|peak| peak.holdings.device.is_some());
            sample.holdings.retain(|holdings| holdings.device.is_some());
        }
        Self {
            refusals,
            peaks,
            sample,
            end: End {
                at_ns: clock::now_ns(),
                ending: Some(ending),
                heap_live_bytes: path::large_bytes_by_path(),
                heap_small_bytes: path::small_bytes_by_path(),
            },
        }
    }

    pub(crate) fn records(&self) -> impl Iterator<Item = Record<'_>> {
        (self.refusals.iter().map(Record::Refusal))
            .chain(self.peaks.iter().map(Record::Peak))
            .chain([Record::Sample(&self.sample), Record::End(&self.end)])
    }
}

/// Follows a running process, and says each time only what is news.
#[derive(Debug, Default)]
pub(crate) struct Pulse {
    /// Each ledger's ordinal, and the peak that was last given for it.
    peaks_given: Vec<(Option<usize>, u64)>,
}

impl Pulse {
    /// Gives `write` any new peak, and a sample.
    pub(crate) fn take(&mut self, mut write: impl FnMut(Record<'_>)) {
        let devices = device::levels_in_background();
        note_device_reading();
        call_stacks::note_modules();
        // A child that inherited a ledger locked would lose its owners.
        let read = fork::postponed(|| (self.new_peaks(), sample(devices, Room::MODEST)));
        if let Some((peaks, sample)) = read {
            peaks.iter().map(Record::Peak).chain([Record::Sample(&sample)]).for_each(&mut write);
        }
    }

    fn new_peaks(&mut self) -> Vec<HighPoint> {
        let new_peak = |ledger: &Ledger| {
            let given = self.peaks_given.iter().position(|&(of, _)| of == ledger.ordinal());
            let peak = peaks::above(ledger, given.map_or(0, |index| self.peaks_given[index].1))?;
            given.map(|index| self.peaks_given.swap_remove(index));
            self.peaks_given.push((ledger.ordinal(), peak.holdings.bytes));
            Some(peak)
        };
        ledgers().filter_map(new_peak).collect()
    }
}

/// Call it when the devices have just been read.
pub(crate) fn note_device_reading() {
    peaks::note_device_reading();
    refusals::note_device_reading();
}

/// Those that hear of every block.
fn ledgers() -> impl Iterator<Item = &'static Ledger> {
    let devices = Ledger::devices().filter(|&(ordinal, _)| device::is_heard_whole(ordinal));
    devices.map(|(_, ledger)| ledger).chain(heap::is_installed().then_some(&HEAP))
}

fn sample(devices: Vec<DeviceLevel>, room: Room) -> Sample {
    let room = room.shared_by(ledgers().count());
    let holdings_of = |ledger: &Ledger| {
        let mut holdings = holdings::of(ledger, &ledger.statement()?, room);
        limits::note_limit(&mut holdings, ledger.ordinal());
        Some(holdings)
    };
    let (holdings, status) = (ledgers().filter_map(holdings_of).collect(), Status::read());
    Sample {
        at_ns: clock::now_ns(),
        holdings,
        rss_bytes: process::rss_bytes(),
        rss_peak_bytes: status.bytes("VmHWM:"),
        rss_file_bytes: status.bytes("RssFile:"),
        memory_limit_bytes: system::memory_limit(),
        devices,
    }
}
