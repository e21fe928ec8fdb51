//! A formula for the peak that has passed every check, and where it meets a limit.

use anyhow::{Context, Result, bail, ensure};
use memtrace_format::units::Bytes;

use super::evidence::Evidence;
use super::formula::{Point, Sizes};
use super::gauge::Gauge;
use super::model::{Model, TOLERANCE};
use super::question::Question;
use super::room::Room;
use super::sweep::Sweep;

/// There is no answer if the data would bear one below this share of another.
const MIN_AGREEMENT: f64 = 0.75;

pub struct Curve<'a> {
    pub evidence: Evidence<'a>,
    pub model: Model,
}

impl<'a> Curve<'a> {
    /// Fits the gauge at `index`, with terms in the held field at `second`.
    pub fn new(
        sweep: &Sweep,
        question: &'a Question,
        index: usize,
        second: Option<usize>,
    ) -> Result<Self> {
        let (gauge, Question { scope, by, .. }) = (&sweep.gauges.0[index], question);
        let name = gauge.name();
        let evidence = Evidence::gather(sweep, question, index, second)?;
        let is_flat = || {
            format!(
                "the peak of {name} in `{scope}` does not grow with `{by}`: record larger values, \
                 or choose another --resource"
            )
        };
        let model = Model::of(&evidence.points()).with_context(is_flat)?;
        evidence.check_other_fields(sweep, question, model.range)?;
        // A sweep can be over before a leak has lasted long enough for a verdict.
        ensure!(
            gauge.piled_up as f64 <= TOLERANCE * model.range,
            "every call of `{scope}` kept more {name}, {} in all, as a leak does: fix it, or if a \
             buffer grows with `{by}`, record each size twice",
            Bytes(gauge.piled_up)
        );
        let is_level = model.worst_error() <= TOLERANCE * model.worst.bytes;
        ensure!(model.formula().grows() || !(model.fits() || is_level), is_flat());
        if !model.fits() {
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
        Ok(Self { evidence, model })
    }

    /// The sizes of the answer.
    pub fn largest(&self, question: &Question, gauge: &Gauge, room: Room) -> Result<Sizes> {
        let by = &question.by;
        let values = self.evidence.settings.iter().map(|setting| setting.sizes.by);
        let is_whole = values.clone().all(|value| value.fract() == 0.0);
        let least = if is_whole { 1.0 } else { values.fold(f64::INFINITY, f64::min) };
        let at = self.evidence.second.and_then(|held| held.value.size()).unwrap_or(0.0);
        let from = Sizes { by: least, at };
        let reach = self.model.reach(from, room.bytes() as f64).with_context(|| {
            format!(
                "not even {by}={least} is sure to fit: it needs about {} of {}, and the limit leaves {}",
                Bytes(self.model.formula().bytes(from) as u64),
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
        (self.model.formula().bytes(sizes) - self.model.formula().bytes(recorded)).max(0.0)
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
