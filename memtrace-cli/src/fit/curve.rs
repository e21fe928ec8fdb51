//! Formulas for the peak that have passed every check, and where the highest meets a limit.

use anyhow::{Context, Result, bail, ensure};
use memtrace_format::units::Bytes;

use super::evidence::{Basis, Evidence};
use super::formula::{Point, Sizes};
use super::gauge::Gauge;
use super::model::{Model, Reach, TOLERANCE};
use super::phases::{self, Phase};
use super::question::Question;
use super::room::Room;
use super::sweep::Sweep;
use super::tally::Span;

/// There is no answer if the data would bear one below this share of another.
const MIN_AGREEMENT: f64 = 0.75;

pub struct Curve<'a> {
    pub evidence: Evidence<'a>,
    /// There is at least one.
    phases: Vec<Phase>,
    /// The step's highest peak less its lowest.
    pub range: f64,
}

impl<'a> Curve<'a> {
    /// Fits the gauge at `index`, with terms in the held field at `second`.
    pub fn new(
        sweep: &Sweep,
        question: &'a Question,
        (index, basis): (usize, Basis),
        second: Option<usize>,
    ) -> Result<Self> {
        let (gauge, Question { scope, by, .. }) = (&sweep.gauges.0[index], question);
        let name = gauge.name();
        let evidence = Evidence::gather(sweep, question, (index, basis), second)?;
        let is_flat = || {
            format!(
                "the peak of {name} in `{scope}` does not grow with `{by}`: record larger values, \
                 or choose another --resource"
            )
        };
        let at = evidence.second.and_then(|held| held.value.size()).unwrap_or(0.0);
        let phases = phases::of(&evidence, index, &sweep.owners.paths, at);
        ensure!(!phases.is_empty(), is_flat());
        let peaks = evidence.settings.iter().map(|it| Span::of(it.peaks.high)).reduce(Span::and);
        let range = phases
            .iter()
            .map(|it| it.model.range)
            .fold(peaks.map_or(0, Span::width) as f64, f64::max);
        evidence.check_other_fields(sweep, question, range)?;
        // A sweep can be over before a leak has lasted long enough for a verdict.
        ensure!(
            gauge.piled_up as f64 <= TOLERANCE * range,
            "every call of `{scope}` kept more {name}, {} in all, as a leak does: fix it, or if a \
             buffer grows with `{by}`, record each size twice",
            Bytes(gauge.piled_up)
        );
        let misfit =
            phases.iter().map(|it| &it.model).find(|it| it.worst_error() > TOLERANCE * range);
        let is_level = misfit.is_none_or(|it| it.worst_error() <= TOLERANCE * it.worst.bytes);
        ensure!(phases.iter().any(|it| it.model.formula().grows()) || !is_level, is_flat());
        if let Some(model) = misfit {
            let Point { sizes, bytes } = model.worst;
            let at = evidence.second.map(|held| format!(", {}={}", held.field, sizes.at));
            let every = if sweep.is_thinned { ", without `every`" } else { "" };
            bail!(
                "the peak of {name} in `{scope}` fits no formula in `{by}` well: the best gives {} \
                 at {by}={}{}, where {} was recorded. Record larger values, each twice{every}, \
                 with a field for whatever else changes",
                Bytes(model.formula().bytes(sizes) as u64),
                sizes.by,
                at.unwrap_or_default(),
                Bytes(bytes as u64)
            );
        }
        Ok(Self { evidence, phases, range })
    }

    /// The phase that may be highest at `sizes`. Of equals, the innermost.
    pub fn highest(&self, sizes: Sizes) -> &Phase {
        let top = |it: &Phase| it.model.formula().bytes(sizes) + it.model.margin(sizes);
        self.phases
            .iter()
            .fold(&self.phases[0], |best, it| if top(it) > top(best) { it } else { best })
    }

    /// The peak at `sizes`, by the formulas alone.
    pub fn bytes(&self, sizes: Sizes) -> f64 {
        self.phases.iter().map(|it| it.model.formula().bytes(sizes)).fold(0.0, f64::max)
    }

    /// The sizes of the answer.
    pub fn largest(&self, question: &Question, gauge: &Gauge, room: Room) -> Result<Sizes> {
        let by = &question.by;
        let values = self.evidence.settings.iter().map(|setting| setting.sizes.by);
        let is_whole = values.clone().all(|value| value.fract() == 0.0);
        let least = if is_whole { 1.0 } else { values.fold(f64::INFINITY, f64::min) };
        let at = self.evidence.second.and_then(|held| held.value.size()).unwrap_or(0.0);
        let from = Sizes { by: least, at };
        let mut reaches = self.phases.iter().map(|it| it.model.reach(from, room.bytes() as f64));
        let reach = reaches.try_fold(Reach::ENDLESS, |so_far, it| Some(so_far.or_less(it?)));
        let reach = reach.with_context(|| {
            format!(
                "not even {by}={least} is sure to fit: it needs about {} of {}, and the limit leaves {}",
                Bytes(self.bytes(from) as u64),
                gauge.name(),
                Bytes(room.bytes())
            )
        })?;
        ensure!(reach.safe.is_finite(), "the peak does not grow with `{by}` at that --at");

        let rounded = |value: f64| if is_whole { value.floor() } else { to_four_digits(value) };
        ensure!(
            reach.lowest >= MIN_AGREEMENT * reach.highest,
            "the recorded peaks leave the answer anywhere from {by}={} to {}: record values nearer \
             to that{}",
            rounded(reach.lowest),
            if reach.highest.is_finite() {
                rounded(reach.highest).to_string()
            } else {
                "any".to_owned()
            },
            if self.evidence.second.is_some() {
                ", and vary each field apart from the other"
            } else {
                ""
            }
        );
        Ok(Sizes { by: rounded(reach.safe), at })
    }

    /// How much the peak rises from the largest recorded value to `sizes`.
    pub fn rise_to(&self, sizes: Sizes) -> f64 {
        let recorded = Sizes { by: self.largest_recorded(|sizes| sizes.by), ..sizes };
        (self.bytes(sizes) - self.bytes(recorded)).max(0.0)
    }

    pub fn largest_recorded(&self, field: fn(Sizes) -> f64) -> f64 {
        self.evidence.settings.iter().map(|setting| field(setting.sizes)).fold(0.0, f64::max)
    }

    pub fn in_words(&self, model: &Model, question: &Question) -> String {
        model.formula().in_words(&question.by, self.evidence.second.map_or("", |held| &held.field))
    }
}

/// Rounds down.
fn to_four_digits(value: f64) -> f64 {
    if value == 0.0 {
        return value;
    }
    let scale = 10_f64.powf((3.0 - value.log10().floor()).max(0.0));
    (value * scale).floor() / scale
}
