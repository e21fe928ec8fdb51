//! The process-wide meters over one call.

use crate::meter::device::{DeviceTimer, DeviceWindow, Selection};
use crate::meter::high_water::{self, Edge, RssPeak};
use crate::meter::space::SpaceWindows;
use crate::meter::{present, process};
use crate::publish::device_times;
use memtrace_core::base::clock;
use memtrace_core::base::fork;
use memtrace_core::base::guard::Unmetered;
use memtrace_core::base::system;
use memtrace_core::heap::ProcessWindow;
use memtrace_cuda::listener;
use memtrace_format::record::DeviceLevel;
use memtrace_format::report::Report;
use memtrace_format::report::Resident;

#[derive(Debug, Default)]
pub(super) struct Meters {
    process_heap: ProcessWindow,
    heap_at_entry: Option<u64>,
    memory_limit_bytes: Option<u64>,
    /// `None` for a `fast` scope, which makes no system call and no driver call.
    slow: Option<Box<Slow>>,
    /// Set at the close of a scope that deferred its wait, until the call takes it.
    pub(super) timer: Option<Box<DeviceTimer>>,
}

#[derive(Debug)]
struct Slow {
    devices: DeviceWindow,
    spaces: SpaceWindows,
    rss: Edge,
    resident: Option<Resident>,
    fork_generation: u32,
}

impl Meters {
    /// Reads the meters at entry, the slow ones only if there are `devices` to read.
    #[inline(always)]
    pub(super) fn open(&mut self, proof: &Unmetered, devices: Option<Selection>) {
        // Here, so that no scope is billed for the first reading of it.
        self.memory_limit_bytes = system::memory_limit();
        listener::start();
        if let Some(devices) = devices {
            self.open_slow(devices);
        }
        self.heap_at_entry = self.process_heap.open(proof);
    }

    #[inline(never)]
    fn open_slow(&mut self, devices: Selection) {
        device_times::publish_ready();
        let devices = DeviceWindow::open(devices);
        let (rss_bytes, resident) = process::rss_with_makeup();
        let (rss, fork_generation) = (rss_edge(rss_bytes), fork::generation());
        self.slow = Some(Box::new(Slow {
            devices,
            spaces: SpaceWindows::open(),
            rss,
            resident,
            fork_generation,
        }));
    }

    pub(super) fn rss_at_entry(&self) -> Option<u64> {
        self.slow.as_ref()?.rss.rss_bytes
    }

    pub(super) fn devices_at_entry(&self) -> Vec<DeviceLevel> {
        self.slow.iter().flat_map(|slow| slow.devices.at_entry()).collect()
    }

    /// Waits for the device, stops the clock, and reads the meters into `report`.
    #[inline]
    pub(super) fn close(&mut self, start_ns: u64, report: &mut Report) {
        if self.slow.is_some() {
            self.close_slow(start_ns, report);
            self.close_heap(report);
        } else {
            self.close_fast(start_ns, report);
        }
    }

    /// [`close`](Self::close) for meters that were opened without devices.
    #[inline(always)]
    pub(super) fn close_fast(&self, start_ns: u64, report: &mut Report) {
        report.elapsed_ns = clock::since_ns(start_ns);
        self.close_heap(report);
    }

    #[inline(always)]
    fn close_heap(&self, report: &mut Report) {
        report.memory_limit_bytes = self.memory_limit_bytes;
        report.process_heap_entry_bytes = self.heap_at_entry;
        let heap = self.heap_at_entry.and_then(|entry| self.process_heap.close(entry));
        (report.process_heap_bytes, report.process_heap_peak_bytes) = heap.unzip();
    }

    #[inline(never)]
    fn close_slow(&mut self, start_ns: u64, report: &mut Report) {
        let Some(slow) = self.slow.take() else { return };
        let Slow { devices, spaces, rss, resident, fork_generation } = *slow;
        let (devices, timer) = devices.close(|| report.elapsed_ns = clock::since_ns(start_ns));
        (report.devices, self.timer) = (devices, timer.map(Box::new));
        if !report.devices.is_empty() {
            present::note_device_reading();
        }
        report.devices.extend(spaces.close());
        let exit = rss_edge(process::rss_bytes());
        // In a child forked since, the figures at entry were the parent's.
        let entry = if fork_generation == fork::generation() { rss } else { Edge::default() };
        (report.rss_bytes, report.resident) = (exit.rss_bytes, resident);
        report.rss_delta_bytes =
            entry.rss_bytes.and_then(|then| exit.rss_bytes?.checked_signed_diff(then));
        (report.rss_peak_bytes, report.rss_peak_exact) =
            RssPeak::between(entry, exit).map(|peak| (peak.bytes, peak.exact)).unzip();
        device_times::publish_ready();
    }
}

fn rss_edge(rss_bytes: Option<u64>) -> Edge {
    Edge { rss_bytes, mark_bytes: high_water::mark_bytes() }
}
