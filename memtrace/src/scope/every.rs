//! The `every` option: which calls report, and the peaks of those in between.

use std::collections::BTreeMap;

use crate::meter::high_water::{self, RssPeak};
use memtrace_core::base::sync::PerProcess;
use memtrace_format::report::{DeviceReport, Report};

/// The calls of one site since their last report, for each path that it
/// has. A function that training and evaluation both call must not report one's peak as the other's.
#[derive(Debug)]
pub(super) struct Windows(PerProcess<BTreeMap<usize, Window>>);

#[derive(Debug, Default)]
struct Window {
    calls: u64,
    peaks: Peaks,
}

#[derive(Debug, Default)]
struct Peaks {
    heap: Option<u64>,
    is_heap_estimated: bool,
    vram_own: Option<u64>,
    process_heap: Option<u64>,
    rss: Option<RssPeak>,
    devices: Vec<DeviceReport>,
}

impl Windows {
    pub(super) const fn new() -> Self {
        Self(PerProcess::new(BTreeMap::new()))
    }

    /// Counts a call, and says whether it is one of those that do not report.
    pub(super) fn passes_over(&self, path: usize, every: u64) -> bool {
        let mut windows = self.0.lock();
        let window = windows.entry(path).or_default();
        window.calls += 1;
        !window.calls.is_multiple_of(every)
    }

    /// Keeps the peaks of a call that was passed over.
    #[inline(never)]
    pub(super) fn keep(&self, path: usize, report: &mut Report) {
        let mut windows = self.0.lock();
        let peaks = &mut windows.entry(path).or_default().peaks;
        std::mem::take(peaks).raise(report);
        *peaks = Peaks {
            heap: report.heap_peak_delta_bytes,
            is_heap_estimated: report.heap_estimated,
            vram_own: report.vram_own_peak_bytes,
            process_heap: report.process_heap_peak_bytes,
            rss: (report.rss_peak_bytes.zip(report.rss_peak_exact))
                .map(|(bytes, exact)| RssPeak { bytes, exact }),
            devices: std::mem::take(&mut report.devices),
        };
    }

    /// Raises a report's peaks to those kept, and starts again.
    #[inline(never)]
    pub(super) fn drain_into(&self, path: usize, report: &mut Report) {
        std::mem::take(&mut self.0.lock().entry(path).or_default().peaks).raise(report);
    }
}

impl Peaks {
    fn raise(self, report: &mut Report) {
        report.heap_estimated |= self.is_heap_estimated;
        report.heap_peak_delta_bytes = report.heap_peak_delta_bytes.max(self.heap);
        report.vram_own_peak_bytes = report.vram_own_peak_bytes.max(self.vram_own);
        report.process_heap_peak_bytes = report.process_heap_peak_bytes.max(self.process_heap);
        if let Some(earlier) = self.rss {
            report.rss_peak_bytes = report.rss_peak_bytes.max(Some(earlier.bytes));
            // No call has gone above a peak that is still the kernel's mark.
            let still_stands =
                || earlier.exact && high_water::mark_bytes().is_some_and(|it| it <= earlier.bytes);
            report.rss_peak_exact = Some(report.rss_peak_exact == Some(true) || still_stands());
        }
        for earlier in self.devices {
            match report.devices.iter_mut().find(|device| device.device == earlier.device) {
                Some(device) if device.vram_source == earlier.vram_source => {
                    device.vram_peak_bytes = device.vram_peak_bytes.max(earlier.vram_peak_bytes);
                    device.vram_peak_exact &= earlier.vram_peak_exact;
                }
                // The pool has come into use since, and the whole card's figure is not the pool's.
                Some(_) => {}
                None => {
                    let DeviceReport {
                        device, vram_source, vram_total_bytes, vram_peak_bytes, ..
                    } = earlier;
                    let mut gone = DeviceReport::of_peak(
                        device,
                        vram_source,
                        vram_total_bytes,
                        vram_peak_bytes,
                    );
                    gone.vram_peak_exact = earlier.vram_peak_exact;
                    report.devices.push(gone);
                }
            }
        }
    }
}
