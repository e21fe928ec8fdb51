//! The little that is kept of a report that is thinned away.

use serde::{Deserialize, Serialize};

use crate::model::report::Report;

/// When a call began, and the host's floors then. A floor that the report lacks is 0.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Mark {
    pub(super) start_ns: u64,
    pub(super) heap_bytes: u64,
    pub(super) rss_bytes: u64,
}

impl Mark {
    #[inline]
    pub(super) fn of(report: &Report) -> Self {
        let rss = report.rss_bytes.zip(report.rss_delta_bytes);
        Self {
            start_ns: report.start_ns,
            heap_bytes: report.process_heap_entry_bytes.unwrap_or(0),
            rss_bytes: rss.map_or(0, |(exit, delta)| exit.saturating_sub_signed(delta)),
        }
    }
}
