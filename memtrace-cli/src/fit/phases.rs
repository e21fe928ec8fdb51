//! A formula for each phase of a step.
//!
//! A step's peak is the highest of its phases', and each of those is a sum of tensors' sizes. The one
//! that is highest in a small sweep need not be at the limit, so no one formula will do. A scope inside
//! the step is a phase. So is a stretch of code that has no scope, once it sets some of the peaks.

use super::evidence::{Basis, Evidence, Setting, are_enough};
use super::formula::{Point, Sizes};
use super::model::{Model, TOLERANCE};
use super::sweep::is_inside;

/// A path whose peak is no further above those inside it than this share of the range adds nothing.
const EXPLAINED_SHARE: f64 = 0.002;
/// The search for the highest phase among one path's peaks looks at this many.
const MAX_SEARCHED: usize = 128;
/// A sampled peak that is this share of the range below the formula has missed the true one.
const MISSED_SHARE: f64 = 0.005;

#[derive(Debug)]
pub struct Phase {
    /// An index into the paths inside the scope, or `None` for the scope itself.
    pub path: Option<usize>,
    pub model: Model,
}

/// The phases of the gauge at `index`. `paths` are those inside the scope, and `at` is the value that
/// the second field is held at. Some may fit badly.
pub fn of(evidence: &Evidence<'_>, index: usize, paths: &[String], at: f64) -> Vec<Phase> {
    let search = Search { has_second: evidence.second.is_some(), at };
    let Some(whole) = Model::of(&evidence.points()) else { return Vec::new() };
    let model = match evidence.basis {
        Basis::Exact => return search.in_scopes(&evidence.settings, index, paths, whole),
        Basis::Own => Some(whole),
        Basis::Sampled => search.envelope(evidence.points()),
        Basis::Overlapped => search.envelope(undisturbed(&evidence.points())),
    };
    Vec::from_iter(model.map(|model| Phase { path: None, model }))
}

struct Search {
    has_second: bool,
    at: f64,
}

impl Search {
    fn in_scopes(
        &self,
        settings: &[Setting],
        gauge: usize,
        paths: &[String],
        whole: Model,
    ) -> Vec<Phase> {
        let peak = |setting: &Setting, path: Option<usize>| {
            let inner = |path| setting.tally.phases.get(&(gauge, path)).copied();
            Some(path.map_or(Some(setting.peaks.high), inner)? as f64)
        };
        let mut order: Vec<_> = (0..paths.len()).collect();
        order.sort_by_key(|&path| std::cmp::Reverse(paths[path].len()));

        let mut phases = Vec::<Phase>::new();
        for path in order.into_iter().map(Some).chain([None]) {
            let is_within = |inner: &&Phase| {
                path.zip(inner.path)
                    .is_none_or(|(outer, inner)| is_inside(&paths[inner], &paths[outer]))
            };
            let inner: Vec<_> = phases.iter().filter(is_within).map(|it| it.path).collect();
            // Each peak, and how far it stands above those of the phases inside.
            let all = settings.iter().filter_map(|setting| {
                let point = Point { sizes: setting.sizes, bytes: peak(setting, path)? };
                let highest = inner.iter().filter_map(|&it| peak(setting, it)).fold(0.0, f64::max);
                Some((point, point.bytes - highest))
            });
            let (own, explained): (Vec<_>, Vec<_>) =
                all.partition(|it| inner.is_empty() || it.1 > EXPLAINED_SHARE * whole.range);
            let unseen = explained.iter().map(|it| it.1).fold(0.0, f64::max);
            for phase in phases.iter_mut().filter(|phase| inner.contains(&phase.path)) {
                phase.model.excess = phase.model.excess.max(unseen);
            }

            let [own, explained] =
                [own, explained].map(|it| it.into_iter().map(|it| it.0).collect::<Vec<_>>());
            let mut models = self.regimes(&own);
            if models.is_empty() && !self.are_overtaken(&own, &explained) {
                let all = [&own[..], &explained].concat();
                let points = if are_enough(&own, self.has_second) { &own } else { &all };
                models.extend(Model::of(points).filter(|_| are_enough(points, self.has_second)));
            }
            // What fits no formula is left for the path around it to answer for. The step's own peaks
            // are no measure of that alone, since a phase that does not grow may set them all.
            let fits = |it: &Model| it.worst_error() <= TOLERANCE * whole.range.max(it.range);
            models.retain(|it| path.is_none() || fits(it));
            phases.extend(models.into_iter().map(|model| Phase { path, model }));
        }
        if phases.is_empty() {
            phases.push(Phase { path: None, model: whole });
        }
        phases
    }

    /// Exact formulas for one path's peaks, the highest first. There are none unless they account for
    /// every peak that has not been overtaken.
    fn regimes(&self, points: &[Point]) -> Vec<Model> {
        if let Some(model) =
            Model::of(points).filter(|it| it.is_exact() && are_enough(points, self.has_second))
        {
            return vec![model];
        }
        let mut points = points.to_vec();
        points.sort_by(|a, b| b.bytes.total_cmp(&a.bytes));
        let Some(highest) = self.highest_regime(&points) else { return Vec::new() };
        let is_above = |it: &Point| it.bytes > highest.formula().bytes(it.sizes) + highest.slack();
        let (above, on_it): (Vec<_>, Vec<_>) = points.into_iter().partition(is_above);
        let others = self.regimes(&above);
        if others.is_empty() && !self.are_overtaken(&above, &on_it) {
            return Vec::new();
        }
        [highest].into_iter().chain(others).collect()
    }

    /// The exact formula of as many of the highest points as have one. No peak may lie below a phase's,
    /// and two points more than it has terms must bear it out.
    fn highest_regime(&self, highest_first: &[Point]) -> Option<Model> {
        let step = highest_first.len().div_ceil(MAX_SEARCHED).max(1);
        let searched: Vec<_> = highest_first.iter().step_by(step).copied().collect();
        let counts = std::iter::successors(Some(searched.len()), |&n| n.checked_sub(1 + n / 16));
        let tops = counts.skip(1).map(|count| &searched[..count]);
        tops.take_while(|top| are_enough(top, self.has_second)).find_map(|top| {
            Model::of(top).filter(|model| {
                let is_below =
                    |it: &Point| it.bytes < model.formula().bytes(it.sizes) - model.slack();
                model.is_exact()
                    && model.formula().0.len() + 2 <= top.len()
                    && !highest_first.iter().any(is_below)
            })
        })
    }

    /// Whether each of the `points` has one among the `others` that is further on the way to the answer.
    fn are_overtaken(&self, points: &[Point], others: &[Point]) -> bool {
        let distance = |sizes: Sizes| (sizes.at - self.at).abs();
        points.iter().all(|Point { sizes, .. }| {
            others
                .iter()
                .any(|it| it.sizes.by >= sizes.by && distance(it.sizes) <= distance(*sizes))
        })
    }

    /// The formula along the top of some lower bounds.
    fn envelope(&self, mut points: Vec<Point>) -> Option<Model> {
        let mut model = Model::of(&points).filter(|_| are_enough(&points, self.has_second))?;
        loop {
            let floor = |it: &Point| model.formula().bytes(it.sizes) - MISSED_SHARE * model.range;
            let high: Vec<_> = points.iter().filter(|it| it.bytes >= floor(it)).copied().collect();
            let is_better = high.len() < points.len() && are_enough(&high, self.has_second);
            match is_better.then(|| Model::of(&high)).flatten() {
                Some(better) => (model, points) = (better, high),
                None => return Some(model),
            }
        }
    }
}

/// The points that are no higher than any that is as large in both fields.
fn undisturbed(points: &[Point]) -> Vec<Point> {
    let is_contradicted = |it: &Point| {
        let is_larger =
            |other: &&Point| other.sizes.by >= it.sizes.by && other.sizes.at >= it.sizes.at;
        points
            .iter()
            .filter(is_larger)
            .any(|larger| larger.bytes <= it.bytes && !std::ptr::eq(larger, it))
    };
    points.iter().filter(|it| !is_contradicted(it)).copied().collect()
}
