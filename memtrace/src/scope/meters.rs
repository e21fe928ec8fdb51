//! The process-wide meters over one call.

use crate::meter::device::{DeviceWindow, Selection};
use crate::meter::heap::{ProcessWindow, Unmetered};
use crate::meter::{clock, process, system};
use crate::recording::DeviceLevel;
use crate::report::Report;
use crate::sys::fork;

#[derive(Debug, Default)]
pub(super) struct Meters {
    devices: Option<DeviceWindow>,
    /// The resident set at entry, and the fork generation that it belongs to.
    rss: Option<(u64, u32)>,
    process_heap: Option<ProcessWindow>,
}

impl Meters {
    /// Reads the meters at entry. `devices` is `None` for a `fast` scope, which makes no system
    /// call and no driver call.
    #[inline]
    pub(super) fn open(unmetered: &Unmetered, devices: Option<Selection>) -> Self {
        // Read for the first time here, so that no scope is billed for it.
        system::memory_limit();
        Self {
            devices: devices.map(DeviceWindow::open),
            rss: devices.and_then(|_| Some((process::rss_bytes()?, fork::generation()))),
            process_heap: ProcessWindow::open(unmetered),
        }
    }

    pub(super) fn rss_at_entry(&self) -> Option<u64> {
        self.rss.map(|(bytes, _)| bytes)
    }

    pub(super) fn devices_at_entry(&self) -> Vec<DeviceLevel> {
        let readings = self.devices.iter().flat_map(DeviceWindow::at_entry);
        let levels = readings.map(|(name, reading)| DeviceLevel {
            device: name.to_owned(),
            vram_source: reading.source,
            vram_current_bytes: reading.in_use,
            vram_total_bytes: reading.total,
        });
        levels.collect()
    }

    /// Waits for the device, stops the clock, and reads the meters into `report`.
    #[inline]
    pub(super) fn close(&mut self, report: &mut Report) {
        let mut stop_clock = || report.elapsed_ns = clock::now_ns() - report.start_ns;
        match self.devices.take() {
            Some(devices) => report.devices = devices.close(stop_clock),
            None => stop_clock(),
        }
        if let Some((at_entry, generation)) = self.rss {
            report.rss_bytes = process::rss_bytes();
            // In a child forked since, the figure at entry was the parent's.
            let same_process = report.rss_bytes.filter(|_| generation == fork::generation());
            report.rss_delta_bytes = same_process.map(|now| now as i64 - at_entry as i64);
        }
        if let Some(window) = &self.process_heap {
            let (current, peak) = window.current_and_peak();
            report.process_heap_entry_bytes = Some(window.entry_bytes);
            report.process_heap_bytes = Some(current);
            report.process_heap_peak_bytes = Some(peak);
        }
        report.memory_limit_bytes = system::memory_limit();
    }
}
