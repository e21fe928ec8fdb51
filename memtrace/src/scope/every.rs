//! The `every` option: which calls report, and the peaks of those in between.

use std::sync::atomic::{AtomicU64, Ordering};

use crate::report::{DeviceReport, Report};
use crate::sync::Lock;

/// The calls of one site since its last report.
#[derive(Debug)]
pub(super) struct Window {
    calls: AtomicU64,
    peaks: Lock<Peaks>,
}

#[derive(Debug, Default)]
struct Peaks {
    heap: Option<u64>,
    process_heap: Option<u64>,
    devices: Vec<DeviceReport>,
}

impl Window {
    pub(super) const fn new() -> Self {
        let peaks = Peaks { heap: None, process_heap: None, devices: Vec::new() };
        Self { calls: AtomicU64::new(0), peaks: Lock::new(peaks) }
    }

    /// Counts a call, and says whether it is one of those that do not report.
    #[inline]
    pub(super) fn passes_over(&self, every: u64) -> bool {
        every > 1 && !(self.calls.fetch_add(1, Ordering::Relaxed) + 1).is_multiple_of(every)
    }

    /// Keeps the peaks of a call that was passed over.
    pub(super) fn keep(&self, report: &mut Report) {
        let mut peaks = self.peaks.lock();
        std::mem::take(&mut *peaks).raise(report);
        *peaks = Peaks {
            heap: report.heap_peak_delta_bytes,
            process_heap: report.process_heap_peak_bytes,
            devices: std::mem::take(&mut report.devices),
        };
    }

    /// Raises a report's peaks to those kept, and starts again.
    pub(super) fn drain_into(&self, report: &mut Report) {
        std::mem::take(&mut *self.peaks.lock()).raise(report);
    }
}

impl Peaks {
    fn raise(self, report: &mut Report) {
        report.heap_peak_delta_bytes = report.heap_peak_delta_bytes.max(self.heap);
        report.process_heap_peak_bytes = report.process_heap_peak_bytes.max(self.process_heap);
        for earlier in self.devices {
            match report.devices.iter_mut().find(|device| device.device == earlier.device) {
                Some(device) if device.vram_source == earlier.vram_source => {
                    device.vram_peak_bytes = device.vram_peak_bytes.max(earlier.vram_peak_bytes);
                    device.vram_peak_exact &= earlier.vram_peak_exact;
                }
                // The pool has come into use since, and the whole card's figure is not the pool's.
                Some(_) => {}
                None => report.devices.push(DeviceReport {
                    device: earlier.device,
                    vram_source: earlier.vram_source,
                    vram_total_bytes: earlier.vram_total_bytes,
                    vram_peak_bytes: earlier.vram_peak_bytes,
                    vram_peak_exact: earlier.vram_peak_exact,
                    ..DeviceReport::default()
                }),
            }
        }
    }
}
