//! Picks the peaks to learn from, and refuses those that would mislead.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail, ensure};
use memtrace::summary::Resource;
use memtrace_format::units::Bytes;
use memtrace_format::units::counted;

use super::formula::{Point, Sizes};
use super::gauge::Gauge;
use super::model::TOLERANCE;
use super::others::Seen;
use super::question::{Held, Question, Value};
use super::subject::quoted;
use super::sweep::Sweep;
use super::tally::{Span, Tally};

/// Three values decide a parabola, and the fourth checks it.
const MIN_VALUES: usize = 4;
/// The field that is asked about supplies the checks for the second.
const MIN_SECOND_VALUES: usize = 3;

/// The tallies at one pair of sizes, by their turn in the warm-up.
type Turns<'a> = BTreeMap<u64, &'a Tally>;

/// Which figures are learnt from. Each is tried only where those before it give no answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Basis {
    /// The process's exact peaks.
    Exact,
    /// A probe's highest readings too. A reading may miss a peak, so the highest count.
    Sampled,
    /// Where calls overlap: each call's own peak, on top of the most that was ever beside one.
    Own,
    /// The same where calls have no figures of their own. A call has seen another's peak if a larger
    /// one has had a lower.
    Overlapped,
}

impl Basis {
    pub fn all_for(sweep: &Sweep, gauge: &Gauge) -> impl Iterator<Item = Self> + use<> {
        let is_a_pools = gauge.space.resource != Resource::Rss;
        let usable = [
            (Self::Exact, true),
            (Self::Sampled, gauge.is_sampled),
            (Self::Own, sweep.has_overlaps),
            (Self::Overlapped, sweep.has_overlaps && is_a_pools),
        ];
        usable.into_iter().filter_map(|(basis, is_usable)| is_usable.then_some(basis))
    }

    fn peaks(self, tally: &Tally, index: usize, gauge: &Gauge) -> Option<Span> {
        let bounds = tally.bounds.get(&index).filter(|_| gauge.is_sampled && self != Self::Exact);
        match self {
            Self::Own => {
                Some(Span::of(tally.own_peaks.get(&index)?.saturating_add(gauge.beside_a_call)))
            }
            _ => tally.peaks.get(&index).into_iter().chain(bounds).copied().reduce(Span::and),
        }
    }
}

/// The calls at one pair of sizes.
#[derive(Debug)]
pub struct Setting {
    pub sizes: Sizes,
    pub peaks: Span,
    pub tally: Tally,
}

/// The peaks of one gauge, for the calls that match the question.
#[derive(Debug)]
pub struct Evidence<'a> {
    pub basis: Basis,
    pub settings: Vec<Setting>,
    /// The held field that the formula has terms in. The others select calls.
    pub second: Option<&'a Held>,
    /// The first calls that were left out.
    pub warm_up: Vec<Point>,
}

impl<'a> Evidence<'a> {
    /// `second` is an index in `question.at`.
    pub fn gather(
        sweep: &Sweep,
        question: &'a Question,
        (gauge, basis): (usize, Basis),
        second: Option<usize>,
    ) -> Result<Self> {
        let peaks_of = |tally: &Tally| basis.peaks(tally, gauge, &sweep.gauges.0[gauge]);
        let mut turns = BTreeMap::<_, Turns<'_>>::new();
        let mut all_values = BTreeSet::new();
        for (key, tally) in &sweep.tallies {
            let Some(sizes) = sizes_of(&key.setting, question, second) else { continue };
            all_values.insert(sizes.by.to_bits());
            if peaks_of(tally).is_some() {
                let pair = [sizes.by, sizes.at].map(f64::to_bits);
                turns.entry(pair).or_default().insert(key.turn, tally);
            }
        }

        // A setting whose only witness is a recording's very first call is left out if it can be.
        let rests_on_first =
            |turns: &Turns<'_>| turns.get(&0).is_some_and(|_| !is_repeated(sweep, turns, 0));
        let others =
            turns.iter().filter(|(_, turns)| !rests_on_first(turns)).map(|(pair, _)| *pair);
        let can_spare_first = is_enough(others, second.is_some());
        let mut evidence = Self {
            basis,
            settings: Vec::new(),
            second: second.map(|it| &question.at[it]),
            warm_up: Vec::new(),
        };
        for (pair, turns) in &turns {
            let [by, at] = pair.map(f64::from_bits);
            let sizes = Sizes { by, at };
            let is_spared = can_spare_first && rests_on_first(turns);
            let mut tally = Tally::default();
            for (&turn, calls) in turns {
                if is_spared || is_repeated(sweep, turns, turn) {
                    evidence
                        .warm_up
                        .extend(peaks_of(calls).map(|it| Point { sizes, bytes: it.high as f64 }));
                } else {
                    tally.merge(calls);
                }
            }
            if let Some(peaks) = peaks_of(&tally) {
                evidence.settings.push(Setting { sizes, peaks, tally });
            }
        }

        let is_enough = is_enough(turns.into_keys(), second.is_some());
        ensure!(all_values.len() >= MIN_VALUES, too_few(question, all_values.len(), second));
        ensure!(is_enough, only_bounds(sweep, question, gauge));
        Ok(evidence)
    }

    /// The highest peak of each setting.
    pub fn points(&self) -> Vec<Point> {
        let point = |it: &Setting| Point { sizes: it.sizes, bytes: it.peaks.high as f64 };
        self.settings.iter().map(point).collect()
    }

    /// Refuses a field that varies, unless the calls show that the peak does not follow it.
    pub fn check_other_fields(&self, sweep: &Sweep, question: &Question, range: f64) -> Result<()> {
        let is_suspect = |field: usize| {
            let seen =
                self.settings.iter().filter_map(|it| Some((it, *it.tally.others.get(&field)?)));
            let scatter = seen.clone().filter(|(_, seen)| *seen == Seen::Several);
            match scatter.map(|(setting, _)| setting.peaks.width()).max() {
                Some(bytes) => self.basis == Basis::Exact && bytes as f64 > TOLERANCE * range,
                None => seen.map(|(_, seen)| seen).reduce(Seen::and) == Some(Seen::Several),
            }
        };
        let suspects: Vec<_> = (sweep.others.0.iter().enumerate())
            .filter(|&(field, other)| !other.is_a_counter(sweep.calls) && is_suspect(field))
            .map(|(_, other)| other.name.as_str())
            .filter(|name| question.ignore.iter().all(|ignored| ignored != name))
            .collect();
        let Some(first) = suspects.first() else { return Ok(()) };
        bail!(
            "`{}` is not all that varies, and the peak may follow {} too: hold a field with --at \
             {first}=VALUE, or pass --ignore {first} if it does not matter",
            question.by,
            quoted(suspects.iter().copied())
        )
    }
}

/// Whether the calls of one `turn` were made again later, so that they can be taken for warm-up.
fn is_repeated(sweep: &Sweep, turns: &Turns<'_>, turn: u64) -> bool {
    turns.range(turn + 1..).any(|(_, later)| {
        turns[&turn].others.iter().all(|(field, seen)| {
            sweep.others.0[*field].is_a_counter(sweep.calls)
                || later.others.get(field).is_none_or(|it| it == seen || *it == Seen::Several)
        })
    })
}

/// The held field with the most recorded values, if any has enough for terms of its own.
pub fn second_field(sweep: &Sweep, question: &Question) -> Option<usize> {
    let values = |index: usize| {
        let sizes =
            sweep.tallies.keys().filter_map(|key| sizes_of(&key.setting, question, Some(index)));
        sizes.map(|sizes| sizes.at.to_bits()).collect::<BTreeSet<_>>().len()
    };
    let numeric = (0..question.at.len()).filter(|&index| question.at[index].value.size().is_some());
    numeric.max_by_key(|&index| values(index)).filter(|&index| values(index) >= MIN_SECOND_VALUES)
}

/// `None` for a call that lacks a field, or has another value than it is held at.
pub fn sizes_of(
    setting: &[Option<Value>],
    question: &Question,
    second: Option<usize>,
) -> Option<Sizes> {
    let mut sizes = Sizes { by: setting[0].as_ref()?.size()?, at: 0.0 };
    for (index, (value, held)) in setting[1..].iter().zip(&question.at).enumerate() {
        if Some(index) == second {
            sizes.at = value.as_ref()?.size()?;
        } else if value.as_ref() != Some(&held.value) {
            return None;
        }
    }
    Some(sizes)
}

/// Whether the points have enough different values for a formula and its check.
pub fn are_enough(points: &[Point], has_second: bool) -> bool {
    is_enough(points.iter().map(|it| [it.sizes.by, it.sizes.at].map(f64::to_bits)), has_second)
}

fn is_enough(pairs: impl Iterator<Item = [u64; 2]>, has_second: bool) -> bool {
    let (by, at): (BTreeSet<_>, BTreeSet<_>) = pairs.map(|[by, at]| (by, at)).unzip();
    by.len() >= MIN_VALUES && (!has_second || at.len() >= MIN_SECOND_VALUES)
}

fn too_few(question: &Question, values: usize, second: Option<usize>) -> String {
    let selecting = question.at.iter().enumerate().filter(|(index, _)| Some(*index) != second);
    let held: Vec<_> = selecting.map(|(_, it)| format!(" at {}={}", it.field, it.value)).collect();
    let or_else = if second.is_none() && question.at.iter().any(|it| it.value.size().is_some()) {
        format!(", either there or over {MIN_SECOND_VALUES} values of the held field")
    } else {
        String::new()
    };
    format!(
        "`{}` has {}{}: record at least {MIN_VALUES} different ones, such as 1, 2, 4 and 8{or_else}",
        question.by,
        counted(values as u64, "value"),
        held.concat()
    )
}

fn only_bounds(sweep: &Sweep, question: &Question, gauge: usize) -> String {
    let gauge = &sweep.gauges.0[gauge];
    let remedy = match gauge.space.resource {
        Resource::Rss => {
            "it is exact only in a call that takes the process higher than before, so record the \
             sizes from the smallest up, or each in a process of its own"
        }
        Resource::Heap => "record every call with memtrace::Allocator installed",
        _ if gauge.is_sampled => "record more calls, at more different sizes",
        _ => "record where the device's peaks are exact, which `memtrace doctor` checks",
    };
    format!(
        "too many peaks of {} in `{}` are only a lower bound, or absent: {remedy}",
        gauge.name(),
        question.scope
    )
}

/// Refuses a run in which a peak depends on how many calls came before it.
pub fn check_no_leak(sweep: &Sweep, gauge: usize) -> Result<()> {
    let gauge = &sweep.gauges.0[gauge];
    let is_part = |resource| resource == Resource::Heap && gauge.space.resource == Resource::Rss;
    let leak = sweep.leaks.iter().find(|leak| {
        leak.device == gauge.space.device
            && (leak.device.is_some()
                || leak.resource == gauge.space.resource
                || is_part(leak.resource))
    });
    let Some(leak) = leak else { return Ok(()) };
    let (bytes, unit) = match leak.bytes_per_call {
        0 => (leak.bytes_per_second, "a second"),
        bytes => (bytes, "a call"),
    };
    bail!(
        "`{}` leaks {} of {} {unit}, so no size fits for long: fix the leak, which `memtrace \
         report` shows, and record again",
        leak.path,
        Bytes(bytes),
        gauge.name()
    )
}
