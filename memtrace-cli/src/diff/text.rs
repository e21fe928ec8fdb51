//! A comparison for a terminal.

use std::iter;

use memtrace_analysis::text::{scope_name, source_of};
use memtrace_format::units::{Bytes, Printable};

use super::change::{Change, Judgement};
use super::compare::{Comparison, PeakChange, Scope};
use super::owners::OwnerChange;
use crate::output;

/// A peak's other owners are shown only if they fail.
const MAX_OWNERS: usize = 8;
const MAX_BLAMED: usize = 3;

/// The process's peaks, the owners whose share of those has changed, and the scopes.
pub fn table(comparison: &Comparison<'_>) -> String {
    let peaks = comparison.peaks.iter().flat_map(|it| [&it.change].into_iter().chain(&it.reserved));
    let process = rows("(process)".to_owned(), peaks);
    let owners = comparison.peaks.iter().flat_map(|peak| peak.owners.iter().enumerate());
    let owners = owners
        .filter(|(place, it)| *place < MAX_OWNERS || it.change.judgement == Judgement::Regressed)
        .flat_map(|(_, it)| rows(scope_name(&it.owner.label()), [&it.change]));
    let scopes = comparison.scopes.iter().flat_map(scope_rows);
    let header = ["scope", "figure", "base", "new", "change", ""];
    let rows = process.into_iter().chain(owners).chain(scopes);
    output::columns(&header, rows, |column| (2..5).contains(&column))
}

/// For a peak that fails, the scopes that it grew in.
pub fn blame(peak: &PeakChange<'_>) -> Option<String> {
    peak.changes().find(|change| change.judgement == Judgement::Regressed)?;
    let has_failed = |change: &Change| change.judgement == Judgement::Regressed;
    if let Some(reserved) =
        peak.reserved.as_ref().filter(|it| has_failed(it) && !has_failed(&peak.change))
    {
        return Some(format!(
            "{} grew, and what is in use did not: it is the cache",
            reserved.figure
        ));
    }
    let grown = peak.owners.iter().take_while(|owner| owner.growth > 0).take(MAX_BLAMED);
    let (figure, grown) = (&peak.change.figure, grown.map(describe).collect::<Vec<_>>());
    if grown.is_empty() {
        return Some(format!("the {figure} grew, and is in {}", scope_name(peak.reached_in?)));
    }
    Some(format!("the {figure} grew: {}", grown.join("; ")))
}

fn describe(OwnerChange { owner, growth, .. }: &OwnerChange) -> String {
    let source = source_of(owner).map(|source| format!(" ({source})"));
    let (name, sign) = (scope_name(&owner.label()), if owner.estimated { "≈" } else { "" });
    format!("{name}{} holds {sign}{} more", source.unwrap_or_default(), Bytes(*growth as u64))
}

fn scope_rows(scope: &Scope<'_>) -> Vec<Vec<String>> {
    let path = Printable(scope.path).to_string();
    let Some(side) = scope.only_in else { return rows(path, &scope.changes) };
    let mut row = vec![String::new(); 6];
    (row[0], row[5]) = (path, side.not_compared().to_owned());
    vec![row]
}

/// Only the first has the name.
fn rows<'a>(name: String, changes: impl IntoIterator<Item = &'a Change>) -> Vec<Vec<String>> {
    let row = |(name, change): (String, &Change)| {
        let [base, new] = change.values();
        vec![
            name,
            change.figure.clone(),
            base,
            new,
            change.difference(),
            change.remark().to_owned(),
        ]
    };
    iter::once(name).chain(iter::repeat(String::new())).zip(changes).map(row).collect()
}
