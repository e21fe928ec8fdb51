//! Finds the scope, the fields and the memory that a question is about, or says what there is.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use memtrace::summary::Resource;
use memtrace_format::space::is_host_pool;

use super::gauge::Gauge;
use super::limit::Limit;
use super::question::{Kind, Question};
use super::sweep::Sweep;
use super::tally::{Span, Tally};

const MAX_SUGGESTIONS: usize = 5;
/// The resident set wanders by this much with no growth behind it.
const RSS_NOISE_BYTES: u64 = 16 << 20;

/// The index of the gauge that grows most for its limit, and of any others that may run out first.
pub fn find(sweep: &Sweep, question: &Question) -> Result<(usize, Vec<usize>)> {
    check_scope(sweep, &question.scope)?;
    check_fields(sweep, question)?;
    choose_gauges(sweep, question)
}

fn check_scope(sweep: &Sweep, scope: &str) -> Result<()> {
    if sweep.calls > 0 {
        return Ok(());
    }
    ensure!(
        sweep.cut_short == 0 && !sweep.paths.contains(scope),
        "no call of `{scope}` ran to its end: record it at sizes that fit"
    );
    ensure!(!sweep.paths.is_empty(), "no scope was recorded: put one around each step");
    let last = scope.rsplit('/').next().unwrap_or(scope);
    let mut paths: Vec<_> = sweep.paths.iter().map(String::as_str).collect();
    paths.sort_by_cached_key(|path| {
        let name = path.rsplit('/').next().unwrap_or(path);
        strsim::levenshtein(path, scope).min(strsim::levenshtein(name, last))
    });
    paths.truncate(MAX_SUGGESTIONS);
    bail!("no scope has the path `{scope}`; the nearest are {}", quoted(paths))
}

fn check_fields(sweep: &Sweep, question: &Question) -> Result<()> {
    let scope = &question.scope;
    for (index, field) in question.fields().enumerate() {
        if sweep.tallies.keys().all(|key| key.setting[index].is_none()) {
            let known = quoted(sweep.others.0.iter().map(|other| other.name.as_str()));
            let known = if known.is_empty() { known } else { format!(", but there is {known}") };
            bail!(
                "neither `{scope}` nor a finished call around it has the field `{field}`{known}: \
                 record it with fields({field} = ...)"
            );
        }
    }
    let mut values = sweep.tallies.keys().filter_map(|key| key.setting[0].as_ref());
    if let Some(value) = values.find(|value| value.size().is_none()) {
        bail!(
            "`{0}` is not a number of 0 or more, as in {0}={value}: record the size itself, as \
             fields({0} = items.len()) does",
            question.by
        );
    }
    Ok(())
}

fn choose_gauges(sweep: &Sweep, question: &Question) -> Result<(usize, Vec<usize>)> {
    let gauges = &sweep.gauges.0;
    let growth: Vec<_> = (0..gauges.len()).map(|gauge| growth(sweep, gauge)).collect();
    let heap = gauges.iter().position(|gauge| gauge.space.resource == Resource::Heap);
    let has_a_growing_pool = gauges.iter().zip(&growth).any(|(gauge, &bytes)| {
        bytes > 0 && gauge.space.device.as_deref().is_some_and(is_host_pool)
    });
    let is_wanted =
        |&(index, gauge): &(usize, &Gauge)| match (question.resource, gauge.space.resource) {
            _ if question.device.is_some() => gauge.space.device == question.device,
            (Some(kind), resource) => resource == resource_of(kind),
            (None, Resource::Rss) if has_a_growing_pool => false,
            // With `malloc` tracked, the heap has all that an arena has ever reserved.
            (None, Resource::Heap) if has_a_growing_pool && gauge.piled_up > 0 => false,
            // The heap is the exact figure, so it stands for the host unless it misses most of the growth.
            (None, Resource::Rss) => heap.is_none_or(|heap| {
                growth[index].saturating_sub(RSS_NOISE_BYTES) / 2 > growth[heap]
            }),
            (None, _) => true,
        };
    // Memory with no recorded limit is judged against the smallest that there is.
    let limit = |gauge: &Gauge| gauge.ceiling.map(|ceiling| ceiling.bytes);
    let smallest = gauges.iter().filter_map(limit).min().unwrap_or(1);
    let share = |&(index, gauge): &(usize, &Gauge)| {
        growth[index] as f64 / limit(gauge).unwrap_or(smallest).max(1) as f64
    };
    let wanted = gauges.iter().enumerate().rev().filter(is_wanted);
    if let Some((most, _)) = wanted.clone().max_by(|a, b| share(a).total_cmp(&share(b))) {
        // A size is the limit of one kind of memory.
        let has_one_limit = matches!(question.limit, Some(Limit::Bytes(_)));
        let is_a_rival = |&index: &usize| index != most && growth[index] > 0 && !has_one_limit;
        return Ok((most, wanted.map(|it| it.0).filter(is_a_rival).collect()));
    }
    let names: Vec<_> = gauges.iter().map(Gauge::name).collect();
    let known = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
    bail!(
        "`{}` has no peak of that memory (it has {known}): the heap needs memtrace::Allocator, and \
         the rest a scope that is not `fast`",
        question.scope
    )
}

fn resource_of(kind: Kind) -> Resource {
    match kind {
        Kind::Heap => Resource::Heap,
        Kind::Rss => Resource::Rss,
        Kind::Vram => Resource::Vram,
    }
}

/// How far the peaks of the scope lie apart, or those of a phase that is still below them. Each
/// recording's first call is left out, if there are others.
fn growth(sweep: &Sweep, gauge: usize) -> u64 {
    /// A lower bound that is below an exact peak is no sign of growth, so each has a span of its own.
    #[derive(PartialEq, Eq, PartialOrd, Ord)]
    enum Of {
        Peaks,
        Bounds,
        Phase(usize),
    }

    let is_measured =
        |tally: &Tally| [&tally.peaks, &tally.bounds].iter().any(|it| it.contains_key(&gauge));
    let has_later_calls = sweep.tallies.iter().any(|(key, it)| key.turn > 0 && is_measured(it));
    let mut spans = BTreeMap::<Of, Span>::new();
    for (_, tally) in sweep.tallies.iter().filter(|(key, _)| key.turn > 0 || !has_later_calls) {
        let whole = [(Of::Peaks, &tally.peaks), (Of::Bounds, &tally.bounds)];
        let whole = whole.into_iter().filter_map(|(of, it)| Some((of, *it.get(&gauge)?)));
        let phases = tally.phases.range((gauge, 0)..(gauge + 1, 0));
        let phases = phases.map(|(&(_, path), &peak)| (Of::Phase(path), Span::of(peak)));
        for (of, span) in whole.chain(phases) {
            spans.entry(of).and_modify(|all| *all = all.and(span)).or_insert(span);
        }
    }
    spans.into_values().map(Span::width).max().unwrap_or(0)
}

/// `` `a`, `b` ``.
pub fn quoted<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    names.into_iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
}
