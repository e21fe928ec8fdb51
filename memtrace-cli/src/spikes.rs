//! Decides where a call's peak goes on a chart.
//!
//! A peak's time is not recorded, so it is drawn in the middle of its call. Every scope around that
//! call reports it again, and must not draw a second spike.

use memtrace::__private::analysis::{Crest, Observation};

/// Reached only while memory falls for long. Forgetting a mark can repeat a spike, never hide one.
const MAX_MARKS: usize = 4096;

/// What has been drawn of one space.
#[derive(Default)]
pub struct Spikes {
    /// The points that are higher than every later one, so in falling order.
    marks: Vec<Mark>,
}

/// A level at a moment.
#[derive(Clone, Copy)]
pub struct Mark {
    pub at_ns: u64,
    pub bytes: u64,
}

impl Spikes {
    /// Notes an observation at the end of a call, or at its start. Returns when to draw the call's peak,
    /// unless a point since `start_ns` shows it already.
    pub fn add(&mut self, observation: &Observation<'_>, start_ns: u64) -> Option<(u64, Crest)> {
        let is_hidden = |peak: &Crest| {
            let as_high = self.marks.partition_point(|mark| mark.bytes >= peak.bytes);
            let is_drawn = self.marks[..as_high].last().is_some_and(|mark| mark.at_ns >= start_ns);
            !is_drawn && observation.bytes < Some(peak.bytes)
        };
        let spike = observation
            .peak
            .filter(is_hidden)
            .map(|peak| (start_ns.midpoint(observation.at_ns), peak));
        if let Some((at_ns, peak)) = spike {
            self.mark(at_ns, peak.bytes);
        }
        if let Some(bytes) = observation.bytes {
            self.mark(observation.at_ns, bytes);
        }
        spike
    }

    fn mark(&mut self, at_ns: u64, bytes: u64) {
        self.marks.truncate(self.marks.partition_point(|mark| mark.bytes > bytes));
        if self.marks.len() == MAX_MARKS {
            self.marks.drain(MAX_MARKS / 4..MAX_MARKS / 4 * 3);
        }
        self.marks.push(Mark { at_ns, bytes });
    }
}
