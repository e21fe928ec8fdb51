//! Says where a run was when it ended.

use std::collections::BTreeMap;

use super::memory::Memory;
use super::summary::Run;
use memtrace_analysis::text::INDENT;
use memtrace_analysis::text::owner_lines;
use memtrace_format::units::counted;
use memtrace_format::units::{Nanos, Printable};

/// A server may die with thousands of tasks open. The JSON has them all.
const MAX_PATHS: usize = 10;

impl Run {
    /// A line for each innermost open scope, the latest first, then the memory and its owners.
    /// Empty for a clean end.
    pub fn last_moments(&self) -> Vec<String> {
        let mut lines = open_scopes(self);
        if !lines.is_empty() || !self.ended {
            lines.extend(last_known_memory(&self.memory));
            let unlisted = self.memory.iter().filter(|memory| !self.died_with_owners_of(memory));
            lines.extend(unlisted.filter_map(last_known_owners));
        }
        lines
    }

    /// Whether the block of a failed allocation lists the same owners already.
    fn died_with_owners_of(&self, memory: &Memory) -> bool {
        self.overview.out_of_memory.iter().any(|failure| {
            !failure.recovered
                && failure.device == memory.space.device
                && failure.owners == memory.last_owners
        })
    }
}

fn open_scopes(run: &Run) -> Vec<String> {
    #[derive(Default)]
    struct Group {
        calls: u64,
        latest_ns: u64,
        certain: bool,
    }

    let mut groups = BTreeMap::<&str, Group>::new();
    for call in run.open.iter().filter(|call| call.innermost) {
        let group = groups.entry(&call.path).or_default();
        group.calls += 1;
        group.latest_ns = group.latest_ns.max(call.start_ns);
        group.certain |= call.certain;
    }
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_key(|(_, group)| std::cmp::Reverse(group.latest_ns));

    let line = |(path, group): &(&str, Group)| {
        let calls =
            if group.calls > 1 { format!(" ({} calls)", group.calls) } else { String::new() };
        let doubt = if group.certain { "" } else { ", unless a damaged line closed it" };
        format!("open when the run ended: {}{calls}{doubt}", Printable(path))
    };
    let mut lines: Vec<_> = groups.iter().take(MAX_PATHS).map(line).collect();
    if groups.len() > MAX_PATHS {
        let more = counted((groups.len() - MAX_PATHS) as u64, "more open scope");
        lines.push(format!("and {more}, which --json lists"));
    }
    lines
}

fn last_known_memory(memory: &[Memory]) -> Option<String> {
    let latest_ns = memory.iter().filter_map(|memory| memory.last_at_ns).max()?;
    // `fast` scopes read only the heap, so one figure may be much older than another.
    let figure = |memory: &Memory| {
        let (figure, at_ns) = (memory.last_of_limit()?, memory.last_at_ns?);
        let is_stale = latest_ns - at_ns > latest_ns / 100;
        Some(if is_stale { format!("{figure} as of {}", Nanos(at_ns)) } else { figure })
    };
    let figures: Vec<_> = memory.iter().filter_map(figure).collect();
    // Two figures fit on one line. With more, each gets a line of its own.
    let new_line = format!("\n{INDENT}");
    let [first, next] = if figures.len() > 2 { [&*new_line; 2] } else { [" ", ", "] };
    Some(format!("last known memory, at {}:{first}{}", Nanos(latest_ns), figures.join(next)))
}

fn last_known_owners(memory: &Memory) -> Option<String> {
    let lines = owner_lines(&memory.last_owners);
    let at = Nanos(memory.last_owners_at_ns.filter(|_| !lines.is_empty())?);
    Some(format!("last known owners of {}, at {at}:\n{}", memory.space.label(), lines.join("\n")))
}
