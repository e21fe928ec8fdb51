//! Draws records as a line for each space and a lane for each path.

use std::collections::HashMap;

use super::buckets::{Calls, Extremes, Moment, Point};
use super::past::{Lane, Line, Past};
use super::spikes::{Mark, Spikes};
use super::thinned::Thinned;
use crate::analysis::observation::{self, Observation};
use crate::analysis::space::{PerSpace, Space};
use crate::model::record::Record;
use crate::model::report::Report;

/// The paths that are followed.
const MAX_PATHS: usize = 256;

/// A run's records so far.
#[derive(Debug)]
pub struct Timeline {
    detail: Detail,
    lines: PerSpace<(Thinned<Extremes>, Spikes)>,
    path_numbers: HashMap<String, usize>,
    lanes: Vec<(String, Thinned<Calls>)>,
    /// The path of the latest record, which is often the next one's too.
    latest_path: usize,
    /// Later than 0 once the size cap has removed the beginning.
    start_ns: u64,
    /// Set from a `dropped` line at the start until the next report. The openings between the two
    /// are older than the gap, and are not drawn: a line from them would show levels that are not
    /// on record.
    in_gap: bool,
}

/// How many buckets a timeline keeps.
#[derive(Clone, Copy, Debug)]
pub struct Detail {
    /// For one line or one lane.
    pub each: usize,
    /// For the lanes to share.
    pub all_lanes: usize,
}

impl Timeline {
    /// An empty one.
    pub fn new(detail: Detail) -> Self {
        Self {
            detail,
            lines: PerSpace::default(),
            path_numbers: HashMap::new(),
            lanes: Vec::new(),
            latest_path: 0,
            start_ns: 0,
            in_gap: false,
        }
    }

    /// Adds the next record.
    pub fn add(&mut self, record: Record<'_>) {
        match record {
            Record::Open(opening) => {
                let (path, is_drawn) = (self.path_number(&opening.path), !self.in_gap);
                for observation in observation::at_entry(opening).filter(|_| is_drawn) {
                    self.draw(&observation, Moment::Entry, opening.start_ns, path);
                }
            }
            Record::Report(report) => self.add_report(report),
            Record::Sample(sample) => {
                observation::levels_in(sample).for_each(|it| self.draw_sample(&it));
            }
            Record::Refusal(refusal) => {
                self.draw_sample(&observation::of_holdings(&refusal.holdings, refusal.at_ns));
            }
            Record::Dropped(_) => self.in_gap = self.lanes.is_empty(),
            _ => {}
        }
    }

    /// Takes `past` for all that has happened so far.
    pub fn restore(&mut self, past: &Past) {
        (self.start_ns, self.in_gap) = (0, false);
        self.lanes.iter_mut().for_each(|(_, bars)| *bars = Thinned::default());
        let numbers: Vec<_> = past.lanes.iter().map(|lane| self.path_number(&lane.path)).collect();
        for (lane, number) in past.lanes.iter().zip(&numbers) {
            lane.bars.iter().for_each(|calls| self.add_calls(*number, calls));
        }
        for Line { space, points } in &past.lines {
            let Some((_, (line, spikes))) = self.lines.of(space.resource, space.device.as_deref())
            else {
                continue;
            };
            // The newest records are finer than the past, but their peaks were placed without it.
            let newest = std::mem::take(line).thinned_to(usize::MAX).flat_map(|it| it.points());
            let newest =
                newest.filter(|point| !matches!(point.moment, Moment::Peak | Moment::Bound));
            let renumber = |point: &Point| Point {
                path: point.path.and_then(|path| *numbers.get(path)?),
                ..*point
            };
            for point in points.iter().map(renumber).chain(newest) {
                line.add(point.at_ns, &Extremes::of(point), self.detail.each);
            }
            *spikes = Spikes::default();
            for point in points {
                spikes.mark(Mark::from(point));
            }
        }
    }

    /// All that has happened so far, thinned to about `max_bytes` of JSON.
    pub(crate) fn past(&self, max_bytes: usize) -> Past {
        const LINE_BUCKET_BYTES: usize = 160;
        const LANE_BUCKET_BYTES: usize = 56;

        let each = |bucket_bytes, count: usize| max_bytes / 2 / bucket_bytes / count.max(1);
        let lane = |(number, path): (usize, &str)| Lane {
            path: path.to_owned(),
            bars: self.bars(number, each(LANE_BUCKET_BYTES, self.lanes.len())),
        };
        Past {
            lanes: self.paths().enumerate().map(lane).collect(),
            lines: self.lines(each(LINE_BUCKET_BYTES, self.spaces())),
        }
    }

    /// Where the timeline starts.
    pub fn start_ns(&self) -> u64 {
        self.start_ns
    }

    /// The paths, in the order of their numbers.
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.lanes.iter().map(|(path, _)| &**path)
    }

    /// The calls with the path of this number, as at most `max_buckets` bars.
    pub fn bars(&self, path: usize, max_buckets: usize) -> Vec<Calls> {
        self.lanes[path].1.thinned_to(max_buckets).collect()
    }

    /// How many lines there are.
    pub fn spaces(&self) -> usize {
        self.lines.iter().count()
    }

    /// Each line, as the points of at most `max_buckets` buckets.
    pub fn lines(&self, max_buckets: usize) -> Vec<Line> {
        let line = |(space, (line, _)): &(Space, (Thinned<Extremes>, Spikes))| {
            let mut points: Vec<_> =
                line.thinned_to(max_buckets).flat_map(|it| it.points()).collect();
            points.sort_by_key(|point| (point.at_ns, point.bytes));
            points.dedup();
            Line { space: space.clone(), points }
        };
        self.lines.iter().map(line).collect()
    }

    fn add_report(&mut self, report: &Report) {
        let (path, end_ns) = (self.path_number(&report.path), observation::end_ns(report));
        if std::mem::take(&mut self.in_gap) || end_ns < self.start_ns {
            self.start_ns = end_ns;
        }
        for observation in observation::at_exit(report) {
            self.draw(&observation, Moment::Exit, report.start_ns, path);
        }
        if !report.recursive {
            let (start_ns, total_ns) = (report.start_ns, report.elapsed_ns);
            self.add_calls(path, &Calls { start_ns, end_ns, count: 1, total_ns });
        }
    }

    fn add_calls(&mut self, path: Option<usize>, calls: &Calls) {
        if let Some(path) = path {
            let max_buckets = self.detail.each.min(self.detail.all_lanes / self.lanes.len());
            self.lanes[path].1.add(calls.start_ns, calls, max_buckets);
        }
    }

    fn path_number(&mut self, path: &str) -> Option<usize> {
        if self.lanes.get(self.latest_path).is_none_or(|(latest, _)| latest != path) {
            let known = self.path_numbers.get(path).copied();
            self.latest_path = known.or_else(|| self.new_lane(path))?;
        }
        Some(self.latest_path)
    }

    fn new_lane(&mut self, path: &str) -> Option<usize> {
        let number = self.lanes.len();
        (number < MAX_PATHS).then(|| {
            self.path_numbers.insert(path.to_owned(), number);
            self.lanes.push((path.to_owned(), Thinned::default()));
            number
        })
    }

    fn draw_sample(&mut self, observation: &Observation<'_>) {
        if !self.in_gap {
            self.draw(observation, Moment::Sample, observation.at_ns, None);
        }
    }

    /// Draws an observation at one edge of the call that began at `start_ns`.
    #[inline]
    fn draw(
        &mut self,
        observation: &Observation<'_>,
        edge: Moment,
        start_ns: u64,
        path: Option<usize>,
    ) {
        let Some((_, (line, spikes))) = self.lines.entry(observation) else { return };
        let mut add = |at_ns, bytes, moment| {
            line.add(at_ns, &Extremes::of(Point { at_ns, bytes, moment, path }), self.detail.each);
        };
        if let Some((at_ns, peak)) = spikes.add(observation, start_ns.max(self.start_ns)) {
            add(at_ns, peak.bytes, if peak.exact { Moment::Peak } else { Moment::Bound });
        }
        if let Some(bytes) = observation.bytes {
            add(observation.at_ns, bytes, edge);
        }
    }
}
