//! One space over time: its level, and who held it.

use super::buckets::{Extremes, Moment, Point};
use super::estimate::Part;
use super::owners::Owners;
use super::past::Line;
use super::spikes::{Mark, Spikes};
use super::thinned::Thinned;
use crate::analysis::observation::Observation;
use crate::analysis::space::Space;
use crate::model::record::Opening;
use crate::model::report::Report;
use crate::model::resource::Resource;

#[derive(Debug, Default)]
pub(super) struct Track {
    levels: Thinned<Extremes>,
    /// How coarse the levels were that came from a checkpoint.
    past_stretch_ns: u64,
    spikes: Spikes,
    pub(super) owners: Owners,
}

impl Track {
    /// Draws an observation at one edge of the call that began at `start_ns`, and gives the point
    /// for the call's peak if that needed one.
    #[inline]
    pub(super) fn draw(
        &mut self,
        observation: &Observation<'_>,
        edge: Moment,
        start_ns: u64,
        path: Option<usize>,
        max_buckets: usize,
    ) -> Option<Point> {
        let spike = self.spikes.add(observation, start_ns).map(|(at_ns, peak)| {
            let moment = if peak.exact { Moment::Peak } else { Moment::Bound };
            Point { at_ns, bytes: peak.bytes, moment, path }
        });
        let at_ns = observation.at_ns;
        let level = observation.bytes.map(|bytes| Point { at_ns, bytes, moment: edge, path });
        for point in spike.into_iter().chain(level) {
            self.levels.add(point.at_ns, &Extremes::of(point), max_buckets);
        }
        spike
    }

    /// Estimates the owners as a call begins.
    pub(super) fn estimate_at_entry(&mut self, opening: &Opening, level: u64, max_buckets: usize) {
        let Some(estimate) = self.owners.estimate(opening.start_ns) else { return };
        let caller = opening.path.strip_suffix(&*opening.scope).unwrap_or_default();
        estimate.settle(level, caller.rsplit_once('/').map_or("", |(caller, _)| caller));
        estimate.enter(&opening.path);
        self.owners.add_estimate(opening.start_ns, level, max_buckets);
    }

    /// Estimates the owners at a call's peak and at its end.
    pub(super) fn estimate_at_exit(
        &mut self,
        report: &Report,
        exit: &Observation<'_>,
        spike: Option<Point>,
        max_buckets: usize,
    ) {
        let Some(estimate) = self.owners.estimate(exit.at_ns) else { return };
        let ordinal = exit.device.and_then(|name| name.strip_prefix("cuda:")?.parse().ok());
        let on_device = report.vram_held.iter().find(|it| Some(it.ordinal) == ordinal);
        // A census adds all devices up.
        let (held, part): (_, Option<Part>) = match exit.resource {
            Resource::Heap => (report.heap_held, Some(|entry| entry.heap)),
            _ if report.vram_held.len() > 1 => (on_device.map(|it| it.held), None),
            _ => (on_device.map(|it| it.held), Some(|entry| entry.vram)),
        };
        if let Some(held) = &held {
            estimate.correct(report, held);
            self.owners.note_that_owners_are_known();
        }
        let census = held.and(report.census.as_deref()).zip(part);
        // A peak that is drawn among the calls inside this one has owners that are not known.
        let spike = spike.filter(|point| point.at_ns >= self.owners.estimated_until_ns());
        let spike = spike.map(|point| (point.at_ns, point.bytes, None));
        let end = exit.bytes.map(|level| (exit.at_ns, level, census));
        for (at_ns, level, census) in spike.into_iter().chain(end) {
            let Some(estimate) = self.owners.estimate(at_ns) else { return };
            if let Some((census, part)) = census {
                estimate.count(census, part);
            }
            estimate.settle(level, &report.path);
            self.owners.add_estimate(at_ns, level, max_buckets);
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
    pub(super) fn line(&self, space: &Space, max_buckets: usize) -> Line {
        let levels = self.levels.thinned_to(max_buckets);
        let mut points: Vec<_> = levels.values().flat_map(Extremes::points).collect();
        points.sort_by_key(|point| (point.at_ns, point.bytes));
        points.dedup();
        let stretch_ns = levels.stretch_ns().max(self.past_stretch_ns);
        Line { space: space.clone(), points, stretch_ns }
    }
}
