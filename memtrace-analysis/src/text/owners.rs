//! Who holds some memory, and what stands beside it, as lines under a heading.

use memtrace_format::space::Resource;

use super::words::{INDENT, call_site, scope_name, source_of, wrapped};
use memtrace_format::holdings::{Beside, Owner};
use memtrace_format::units::{Bytes, counted};

/// The JSON has them all.
const MAX_LINES: usize = 8;

/// A function is named if it has allocated one part in this many of the whole.
const MIN_SITE_SHARE: u64 = 25;

/// A line for each of the largest owners, and one that adds up the rest.
pub fn owner_lines(owners: &[Owner]) -> Vec<String> {
    let mut owners: Vec<_> = owners.iter().filter(|owner| owner.bytes > 0).collect();
    owners.sort_by_key(|owner| std::cmp::Reverse(owner.bytes));
    let sum = |owners: &[&Owner]| owners.iter().fold(0, |sum, it| it.bytes.saturating_add(sum));
    let total = sum(&owners);
    let shown = if owners.len() > MAX_LINES { MAX_LINES - 1 } else { owners.len() };
    let (shown, rest) = owners.split_at(shown);

    let line = |owner: &&Owner| {
        let figures = figures(owner.bytes, owner.estimated, total);
        let source = source_of(owner).map(|source| format!("({source})"));
        let indent = " ".repeat(figures.chars().count());
        let own =
            wrapped([figures + &scope_name(&owner.label())].into_iter().chain(source), &indent);
        let sites = owner
            .allocated_by
            .iter()
            .filter(|site| site.bytes >= total / MIN_SITE_SHARE)
            .map(|site| {
                let size = format!("{indent}{:>9} by", Bytes(site.bytes));
                wrapped([size].into_iter().chain(call_site(site)), &" ".repeat(indent.len() + 13))
            });
        [own].into_iter().chain(sites).collect::<Vec<_>>().join("\n")
    };
    let mut lines: Vec<_> = shown.iter().map(line).collect();
    if !rest.is_empty() {
        let figures = figures(sum(rest), rest.iter().any(|owner| owner.estimated), total);
        lines.push(figures + &counted(rest.len() as u64, "more owner"));
    }
    lines
}

/// The columns before an owner's name.
pub(super) fn figures(bytes: u64, estimated: bool, total: u64) -> String {
    format!("{INDENT}{}  ", size_and_share(bytes, estimated, total))
}

/// `≈1.20 GiB  62%`, padded to line up.
pub fn size_and_share(bytes: u64, estimated: bool, total: u64) -> String {
    let size = format!("{}{}", if estimated { "≈" } else { "" }, Bytes(bytes));
    let share = bytes as f64 * 100.0 / total as f64;
    let share = if share < 0.5 { "<1%".to_owned() } else { format!("{share:.0}%") };
    format!("{size:>9} {share:>4}")
}

/// `beside it: 96.0 MiB cached by the pool, 520 MiB the context's own`, if anything is known.
pub fn beside_line(beside: &Beside, resource: Resource) -> Option<String> {
    let rest =
        match (resource != Resource::Heap, beside.context_bytes, beside.other_processes_bytes) {
            (false, ..) => "native memory, mapped files, stacks and what the allocator retains",
            (true, None, None) => "the context and other processes",
            (true, ..) => "unaccounted for",
        };
    let parts = [
        (
            beside.pool_cache_bytes,
            if resource == Resource::Space { "reserved and free" } else { "cached by the pool" },
        ),
        (beside.context_bytes, "the context's own"),
        (beside.other_processes_bytes, "other processes"),
        (beside.other_bytes, rest),
    ];
    let known =
        parts.iter().filter_map(|(bytes, what)| Some(format!("{} {what},", Bytes((*bytes)?))));
    let mut clauses: Vec<_> = known.collect();
    clauses.last_mut()?.pop();
    Some(wrapped([format!("{INDENT}beside it:")].into_iter().chain(clauses), INDENT))
}
