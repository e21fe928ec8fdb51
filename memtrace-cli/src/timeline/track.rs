//! One space over time: its level, and who held it.

use super::buckets::{Extremes, Moment, Point};

use super::owners::Owners;
use super::past::Line;
use super::spikes::{Mark, Spikes};
use super::thinned::Thinned;
use memtrace_analysis::observation::Observation;
use memtrace_format::space::SpaceId;

#[derive(Debug, Default)]
pub(super) struct Track {
    levels: Thinned<Extremes>,
    /// What a pool or a cache has taken.
    reserved: Thinned<Extremes>,
    /// How coarse the levels were that came from a checkpoint.
    past_stretch_ns: u64,
    spikes: Spikes,
    pub(super) owners: Owners,
}

impl Track {
    /// Draws an observation at one edge of the call that began at `start_ns`.
    #[inline]
    pub(super) fn draw(
        &mut self,
        observation: &Observation<'_>,
        edge: Moment,
        start_ns: u64,
        path: Option<usize>,
        max_buckets: usize,
    ) {
        let spike = self.spikes.add(observation, start_ns).map(|(at_ns, peak)| {
            let moment = if peak.exact { Moment::Peak } else { Moment::Bound };
            Point { at_ns, bytes: peak.bytes, moment, path }
        });
        let at_ns = observation.at_ns;
        let level = observation.bytes.map(|bytes| Point { at_ns, bytes, moment: edge, path });
        for point in spike.into_iter().chain(level) {
            self.levels.add(point.at_ns, &Extremes::of(point), max_buckets);
        }
        if let Some(bytes) = observation.reserved_bytes {
            let point = Point { at_ns, bytes, moment: Moment::Sample, path: None };
            self.reserved.add(at_ns, &Extremes::of(point), max_buckets / 4);
        }
    }

    /// Takes `past` for all the levels so far. `numbers` are those that its paths have here.
    pub(super) fn restore(&mut self, past: &Line, numbers: &[Option<usize>], max_buckets: usize) {
        // The newest records are finer than the past, but their peaks were placed without it.
        let newest = std::mem::take(&mut self.levels);
        let newest = (newest.values().flat_map(Extremes::points))
            .filter(|point| !matches!(point.moment, Moment::Peak | Moment::Bound));
        let renumber = |point: &Point| Point {
            path: point.path.and_then(|path| *numbers.get(path)?),
            ..*point
        };
        for point in past.points.iter().map(renumber).chain(newest) {
            self.levels.add(point.at_ns, &Extremes::of(point), max_buckets);
        }
        (self.spikes, self.past_stretch_ns) = (Spikes::default(), past.stretch_ns);
        for point in &past.points {
            self.spikes.mark(Mark::from(point));
        }
    }

    /// Gives each point's path the number that `numbers` has for it.
    pub(super) fn renumber(&mut self, numbers: &[Option<usize>]) {
        for point in self.levels.values_mut().flat_map(Extremes::points_mut) {
            point.path = point.path.and_then(|path| numbers[path]);
        }
    }

    /// Of equals, the first.
    pub(super) fn highest(&self) -> Option<Point> {
        self.levels.values().map(Extremes::high).min_by_key(|point| std::cmp::Reverse(point.bytes))
    }

    /// The points of at most `max_buckets` buckets.
    pub(super) fn line(&self, space: &SpaceId, max_buckets: usize) -> Line {
        let levels = self.levels.thinned_to(max_buckets);
        let mut points: Vec<_> = levels.values().flat_map(Extremes::points).collect();
        // A peak outside scopes, or in calls whose records are gone, has only its own record.
        let highest = self.highest().map_or(0, |point| point.bytes);
        let unseen = self.owners.peak().filter(|peak| peak.bytes - peak.bytes / 100 > highest);
        points.extend(unseen.map(|it| Point {
            at_ns: it.at_ns,
            bytes: it.bytes,
            moment: Moment::Peak,
            path: None,
        }));
        points.sort_by_key(|point| (point.at_ns, point.bytes));
        points.dedup();
        let stretch_ns = levels.stretch_ns().max(self.past_stretch_ns);
        let reserved = self.reserved.thinned_to(max_buckets / 4);
        let mut reserved: Vec<_> = reserved.values().flat_map(Extremes::points).collect();
        reserved.sort_by_key(|point| point.at_ns);
        reserved.dedup();
        Line { space: space.clone(), points, reserved, stretch_ns }
    }
}
