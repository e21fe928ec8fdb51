//! Who holds the memory now, and which scopes are open.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::run::Memory;
use crate::run::Run;
use memtrace_analysis::text::{scope_name, size_and_share, source_of};
use memtrace_format::record::Owner;
use memtrace_format::units::counted;
use memtrace_format::units::{Nanos, Printable};
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};

use super::layout::{GAP, Lines, end_of, padded, rule, split_to_fit, start_of, width_of};
use crate::watch::job::Rank;

/// An age counts up to the latest record, which may be a second old. A lesser one says nothing.
const MIN_AGE_NS: u64 = 1_000_000_000;

/// The spaces whose owners are known, the fullest first.
pub fn owned_spaces(rank: &Rank) -> Vec<&Memory> {
    let spaces = rank.run.iter().flat_map(|run| &run.memory);
    let mut spaces: Vec<_> = spaces.filter(|memory| !memory.last_owners.is_empty()).collect();
    spaces.sort_by_key(|memory| memory.fullest_first());
    spaces
}

/// The owners of one of the [`owned_spaces`], counted around.
pub fn owners(rank: &Rank, space: usize, width: usize, rows: usize) -> Lines {
    let spaces = owned_spaces(rank);
    let Some(memory) = space.checked_rem(spaces.len()).map(|index| spaces[index]) else {
        return vec![rule("Owners", None, width), start_of("None on record.", width).dim().into()];
    };
    let mut owners: Vec<_> = memory.last_owners.iter().filter(|owner| owner.bytes > 0).collect();
    owners.sort_by_key(|owner| Reverse(owner.bytes));
    let sum = |owners: &[&Owner]| owners.iter().fold(0, |sum, it| it.bytes.saturating_add(sum));
    let figures = |some: &[&Owner]| {
        size_and_share(sum(some), some.iter().any(|owner| owner.estimated), sum(&owners)) + GAP
    };

    // They are sampled, so they are older than the level above and need not add up to it.
    let age = memory.last_owners_at_ns.map(|ns| format!("at {}", Nanos(ns)).dim());
    let mut lines = vec![rule(&format!("Owners of {}", memory.space.label()), age, width)];
    let (shown, rest) = split_to_fit(&owners, rows);
    lines.extend(shown.iter().map(|&owner| {
        let figures = figures(&[owner]);
        let room = width.saturating_sub(width_of(&figures));
        let name = end_of(&scope_name(&owner.label()), room);
        let source = source_of(owner)
            .map(|source| format!(" {source}"))
            .filter(|source| width_of(&name) + width_of(source) <= room);
        Line::from(vec![figures.into(), name.into(), source.unwrap_or_default().dim()])
    }));
    if !rest.is_empty() {
        lines.push((figures(rest) + &counted(rest.len() as u64, "more owner")).dim().into());
    }
    lines
}

/// The open calls of one path.
#[derive(Default)]
struct Group {
    calls: u64,
    /// Of the oldest.
    age_ns: u64,
    has_innermost: bool,
}

/// A line for each path with open calls, and the age of its oldest. The innermost come first,
/// since they are where the threads are, and of those the one that has taken longest.
pub fn open(run: &Run, is_over: bool, width: usize, rows: usize) -> Lines {
    let mut groups = BTreeMap::new();
    for call in &run.open {
        let age_ns = run.duration_ns.saturating_sub(call.start_ns);
        let group: &mut Group = groups.entry(&*call.path).or_default();
        group.calls += 1;
        group.age_ns = group.age_ns.max(age_ns);
        group.has_innermost |= call.innermost;
    }
    // Without an age, an outer call says nothing that the paths inside it do not.
    groups.retain(|_, group| group.has_innermost || group.age_ns >= MIN_AGE_NS);
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_key(|(path, group)| {
        let age_ns = if group.has_innermost { group.age_ns } else { 0 };
        Reverse((group.has_innermost, age_ns, path.len()))
    });

    let mut lines = vec![rule(if is_over { "Open at the end" } else { "Open" }, None, width)];
    let (shown, rest) = split_to_fit(&groups, rows);
    lines.extend(shown.iter().map(|(path, group)| {
        let age = (group.age_ns >= MIN_AGE_NS).then(|| format!("{GAP}≥{}", Nanos(group.age_ns)));
        let age = age.unwrap_or_default();
        let calls = if group.calls > 1 { format!(" ×{}", group.calls) } else { String::new() };
        let room = width.saturating_sub(width_of(&age));
        let name = end_of(&format!("{}{calls}", Printable(path)), room);
        let line = padded(name.into(), room) + Span::raw(age);
        if group.has_innermost { line } else { line.dim() }
    }));
    if !rest.is_empty() {
        lines.push(format!("and {} more", rest.len()).dim().into());
    }
    if groups.is_empty() {
        lines.push("None.".dim().into());
    }
    lines
}
