//! Decides where a call's peak goes on a chart.
//!
//! A peak's time is not recorded, so it is drawn in the middle of its call. Every scope around that
//! call reports it again, and must not draw a second spike.

use super::buckets::Point;
use memtrace_analysis::observation::{Crest, Observation};

/// Reached only while memory falls for long. Forgetting a mark can repeat a spike, never hide one.
const MAX_MARKS: usize = 4096;

/// What has been drawn of one space.
#[derive(Debug, Default)]
pub struct Spikes {
    /// The points that are higher than every later one, so in falling order.
    marks: Vec<Mark>,
}

/// A level at a moment.
#[derive(Clone, Copy, Debug)]
pub struct Mark {
    /// The moment.
    pub at_ns: u64,
    /// The level.
    pub bytes: u64,
}

impl From<&Point> for Mark {
    fn from(point: &Point) -> Self {
        Self { at_ns: point.at_ns, bytes: point.bytes }
    }
}

impl Spikes {
    /// Notes an observation at the end of a call, or at its start. Returns when to draw the call's peak,
    /// unless a point since `start_ns` shows it already.
    pub fn add(&mut self, observation: &Observation<'_>, start_ns: u64) -> Option<(u64, Crest)> {
        let is_hidden = |peak: &Crest| {
            let is_drawn = || {
                let as_high = self.marks.partition_point(|mark| mark.bytes >= peak.bytes);
                self.marks[..as_high].last().is_some_and(|mark| mark.at_ns >= start_ns)
            };
            observation.bytes < Some(peak.bytes) && !is_drawn()
        };
        let spike = observation
            .peak
            .filter(is_hidden)
            .map(|peak| (start_ns.midpoint(observation.at_ns), peak));
        if let Some((at_ns, peak)) = spike {
            self.mark(Mark { at_ns, bytes: peak.bytes });
        }
        if let Some(bytes) = observation.bytes {
            self.mark(Mark { at_ns: observation.at_ns, bytes });
        }
        spike
    }

    /// Notes a point that has been drawn.
    #[inline]
    pub fn mark(&mut self, new: Mark) {
        while self.marks.pop_if(|mark| mark.bytes <= new.bytes).is_some() {}
        if self.marks.len() == MAX_MARKS {
            self.marks.drain(MAX_MARKS / 4..MAX_MARKS / 4 * 3);
        }
        self.marks.push(new);
    }
}
