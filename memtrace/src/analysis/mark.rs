//! The little that is kept of a report that is thinned away.

use serde::{Deserialize, Serialize};

use crate::model::held::HeldAtEntry;
use crate::model::report::Report;

/// When a call began, and the floors then. A floor that the report lacks is 0.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Mark {
    pub(super) start_ns: u64,
    pub(super) heap_bytes: u64,
    /// Without mapped files, where the report tells them apart.
    pub(super) rss_bytes: u64,
    pub(super) heap_held: Option<HeldAtEntry>,
    /// What its three owners held on all devices together.
    pub(super) vram_held_bytes: u64,
}

impl Mark {
    #[inline]
    pub(super) fn of(report: &Report) -> Self {
        let rss = report.rss_bytes.zip(report.rss_delta_bytes);
        let rss = rss.map_or(0, |(exit, delta)| exit.saturating_sub_signed(delta));
        let on_devices = (report.vram_held.iter())
            .flat_map(|device| [device.held.own, device.held.caller, device.held.outside]);
        Self {
            start_ns: report.start_ns,
            heap_bytes: report.process_heap_entry_bytes.unwrap_or(0),
            rss_bytes: rss.saturating_sub(report.resident.map_or(0, |resident| resident.mapped)),
            heap_held: report.heap_held,
            vram_held_bytes: on_devices.fold(0, |sum, held| {
                sum.wrapping_add(held.large_bytes).wrapping_add(held.small_bytes)
            }),
        }
    }
}
