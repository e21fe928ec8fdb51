//! The parts of the resident set, and the process's children, as text.

use memtrace_format::host::{Highest, Host, Part};
use memtrace_format::space::Resource;
use memtrace_format::units::{Bytes, Printable, counted};

use super::owners::figures;
use super::words::{INDENT, sentence, space_name, wrapped};
use crate::overview::Overview;
use crate::peak::Peak;

/// A smaller resident set is little more than any program's code.
const MIN_RSS_BYTES: u64 = 16 << 20;
/// A part or a file is listed from one part in this many, and gets advice from one in this many.
const LISTED_SHARE: u64 = 100;
const ADVISED_SHARE: u64 = 4;

/// What a part is, in a few words. `has_heap` says whether Rust's heap is known apart from `malloc`.
pub fn part_name(part: Part, has_heap: bool) -> &'static str {
    match part {
        Part::Heap => "Rust's heap",
        Part::Malloc if has_heap => "C and C++ (malloc)",
        Part::Malloc => "in use (malloc)",
        Part::Retained => "free, and kept by the allocator",
        Part::Stacks => "threads' stacks",
        Part::Files => "mapped files",
        Part::Shared => "shared or pinned memory",
        Part::Other => "other",
    }
}

impl Overview {
    /// The block `PEAK RSS`, unless that is small, or nearly all Rust's heap.
    pub(super) fn rss_block(&self) -> Option<String> {
        let heap = self.rss_parts.and_then(|parts| parts.heap).unwrap_or(0);
        let is_news = |peak: &&Peak| {
            peak.bytes.saturating_sub(heap) >= MIN_RSS_BYTES.max(peak.bytes / ADVISED_SHARE)
        };
        let mut title = self.peak(Resource::Rss).filter(is_news)?.title();
        title[0].insert_str(0, "PEAK ");
        let lines = self.rss_lines();
        (!lines.is_empty()).then(|| {
            [wrapped(title, INDENT)].into_iter().chain(lines).collect::<Vec<_>>().join("\n")
        })
    }

    /// A line for each part of the resident set's highest reading, and what to do about it.
    #[doc(hidden)]
    pub fn rss_lines(&self) -> Vec<String> {
        let Some(host) = &self.host else { return Vec::new() };
        let Highest { parts, .. } = &host.highest;
        let total = self.peak(Resource::Rss).map_or(0, |peak| peak.bytes).max(parts.total());
        let mut listed: Vec<_> =
            parts.each().filter(|&(_, bytes)| bytes > total / LISTED_SHARE).collect();
        listed.sort_by_key(|&(_, bytes)| std::cmp::Reverse(bytes));

        let mut lines = Vec::new();
        for &(part, bytes) in &listed {
            let columns = figures(bytes, false, total);
            let indent = " ".repeat(columns.chars().count());
            lines.push(columns + part_name(part, parts.heap.is_some()));
            let files =
                host.highest.files.iter().filter(|it| part == Part::Files && it.bytes > total / 20);
            lines.extend(files.map(|file| {
                let name = file.file.rsplit('/').next().unwrap_or_default();
                let scope =
                    file.mapped_in.as_ref().map(|path| format!("mapped in {}", Printable(path)));
                let own = format!(
                    "{indent}{:>9} {}{}",
                    Bytes(file.bytes),
                    Printable(name),
                    scope.as_ref().map_or("", |_| ",")
                );
                wrapped([own].into_iter().chain(scope), &indent)
            }));
        }
        for pool in self.peaks.iter().filter(|peak| peak.is_on_the_host()) {
            let (name, in_use) =
                (space_name(pool.resource, pool.device.as_deref()), Bytes(pool.bytes));
            let reserved = pool.reserved_bytes.map(|it| format!(" of {} reserved", Bytes(it)));
            let reserved = reserved.unwrap_or_default();
            lines.push(format!("{INDENT}among them: {name}, with up to {in_use} in use{reserved}"));
        }
        let unread = total - parts.total();
        if unread > total / 50 {
            lines.push(figures(unread, false, total) + "came and went between two readings");
        }
        let mut large =
            listed.iter().filter(|&&(_, bytes)| bytes >= MIN_RSS_BYTES.max(total / ADVISED_SHARE));
        if let Some(advice) = large.find_map(|&(part, _)| advice(part, host)) {
            lines.push(sentence(&format!("{INDENT}next: {advice}")));
        }
        lines
    }

    /// The figures for the children's line of the headline.
    pub(super) fn children(&self) -> Option<String> {
        let children = self.host.as_ref()?.children.filter(|it| it.peak_bytes >= MIN_RSS_BYTES)?;
        let together = children.peak_with_parent_bytes;
        let share = self.peak(Resource::Rss).and_then(|peak| peak.limit_bytes).map(|limit| {
            format!(
                "  {:5.1}% of {} with this process",
                together as f64 * 100.0 / limit as f64,
                Bytes(limit)
            )
        });
        Some(format!(
            "{:>9}{}",
            format!("≥{}", Bytes(children.peak_bytes)),
            share.unwrap_or_default()
        ))
    }
}

fn advice(part: Part, host: &Host) -> Option<String> {
    match (part, host.highest.arenas) {
        (Part::Malloc, _) if !host.tracks_malloc => {
            Some("add `memtrace::track_malloc!();` to see who holds malloc's part".to_owned())
        }
        (Part::Retained, Some(arenas @ 3..)) => Some(format!(
            "the allocator keeps it in {}; set MALLOC_ARENA_MAX=2, or call malloc_trim(0) after a burst",
            counted(arenas, "arena")
        )),
        (Part::Retained, _) => {
            Some("call malloc_trim(0) after a burst, to give back what is free".to_owned())
        }
        (Part::Stacks, _) => host.threads.as_ref().map(|threads| {
            format!("use fewer threads: {} are named `{}`", threads.count, Printable(&threads.name))
        }),
        _ => None,
    }
}
