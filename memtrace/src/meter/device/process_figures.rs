//! The listener's figures over one scope.

use super::gpu::Gpu;
use memtrace_cuda::listener::{Heard, HeardWindow};
use memtrace_format::report::{DeviceReport, VramSource};

/// The ledgers of the devices that had been heard of at a scope's entry.
#[derive(Debug)]
pub(super) struct ProcessWindows(Vec<HeardWindow>);

impl ProcessWindows {
    pub(super) fn open() -> Self {
        Self(Heard::all().filter(|heard| heard.is_complete()).map(Heard::window).collect())
    }

    /// Call it before the devices are read, which enters what graphs have taken since.
    pub(super) fn close(mut self) -> Vec<ProcessFigures> {
        let close = |heard: &'static Heard| {
            let window = match self.0.iter().position(|window| window.is_of(heard)) {
                Some(index) => self.0.swap_remove(index),
                None => heard.window_since_the_start(),
            };
            ProcessFigures { highest_before_reading: window.highest(), window }
        };
        Heard::all().filter(|heard| heard.is_complete()).map(close).collect()
    }
}

/// One device's ledger at a scope's exit.
pub(super) struct ProcessFigures {
    window: HeardWindow,
    highest_before_reading: u64,
}

impl ProcessFigures {
    pub(super) fn gpu(&self) -> Option<&'static Gpu> {
        Gpu::known().get(self.window.ordinal())
    }

    /// Gives a report from the listener its delta and its peak.
    pub(super) fn complete(&self, report: &mut DeviceReport) {
        let (VramSource::Process, Some(current)) = (report.vram_source, report.vram_current_bytes)
        else {
            return;
        };
        let window = &self.window;
        let start = window.level_at_start();
        // Graphs take and give back memory at moments that are not heard. What they took may have
        // stood on top of the highest level, and what they gave back may not have.
        let (peak, ceiling) = if window.saw_a_trim() {
            (start.max(current), u64::MAX)
        } else {
            (window.highest(), self.highest_before_reading + window.graph_growth())
        };
        report.vram_delta_bytes = current.checked_signed_diff(start);
        (report.vram_peak_bytes, report.vram_peak_exact) = (peak, peak >= ceiling);
    }

    /// The report of a device that was used inside the scope, and is not in use at its exit.
    pub(super) fn of_an_idle_device(&self) -> Option<DeviceReport> {
        let gpu = self.gpu().filter(|_| self.highest_before_reading > 0)?;
        let reading = gpu.read_ledger(Heard::of(gpu.ordinal)?);
        let mut report =
            DeviceReport::of_peak(gpu.history.name().to_owned(), reading.source, reading.total, 0);
        report.vram_current_bytes = Some(reading.in_use);
        self.complete(&mut report);
        Some(report)
    }
}
