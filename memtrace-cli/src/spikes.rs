//! Decides where a call's peak goes on a chart.
//!
//! A peak's time is not recorded, so it is drawn in the middle of its call. Every scope around that
//! call reports it again, and must not draw a second spike.

use crate::reading::{Peak, Reading};

/// Reached only while memory falls for long. Forgetting a mark can repeat a spike, never hide one.
const MAX_MARKS: usize = 4096;

/// What has been drawn of one gauge.
#[derive(Default)]
pub struct Spikes {
    /// The time and bytes of each point that no later one has reached, so in falling order.
    marks: Vec<(u64, u64)>,
}

impl Spikes {
    /// Notes a reading at the end of a call, or at its start. Returns when to draw the call's peak,
    /// unless a point since `start_ns` shows it already.
    pub fn add(&mut self, reading: &Reading<'_>, start_ns: u64) -> Option<(u64, Peak)> {
        let is_hidden = |peak: &Peak| {
            let as_high = self.marks.partition_point(|&(_, bytes)| bytes >= peak.bytes);
            let is_drawn =
                self.marks[..as_high].last().is_some_and(|&(at_ns, _)| at_ns >= start_ns);
            !is_drawn && reading.bytes < Some(peak.bytes)
        };
        let spike =
            reading.peak.filter(is_hidden).map(|peak| (start_ns.midpoint(reading.at_ns), peak));
        if let Some((at_ns, peak)) = spike {
            self.mark(at_ns, peak.bytes);
        }
        if let Some(bytes) = reading.bytes {
            self.mark(reading.at_ns, bytes);
        }
        spike
    }

    fn mark(&mut self, at_ns: u64, bytes: u64) {
        self.marks.truncate(self.marks.partition_point(|&(_, higher)| higher > bytes));
        if self.marks.len() == MAX_MARKS {
            self.marks.drain(MAX_MARKS / 4..MAX_MARKS / 4 * 3);
        }
        self.marks.push((at_ns, bytes));
    }
}
