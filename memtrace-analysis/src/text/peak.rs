//! The process's peaks as text: the lines that head a summary, and a block for each.

use std::fmt::{self, Display, Formatter};

use unicode_width::UnicodeWidthStr;

use super::owners::{beside_line, figures, owner_lines};
use super::words::{INDENT, limit_name, place, space_name, wrapped};
use crate::overview::Overview;
use crate::peak::Peak;
use memtrace_format::holdings::{Buffers, LimitKind};
use memtrace_format::space::Resource;
use memtrace_format::units::{Bytes, Printable, at_least, counted};

/// A peak is dwarfed by one that is this many times as high, and more than any program's code.
const DWARFED_SHARE: u64 = 100;
const MIN_DWARFING_BYTES: u64 = 32 << 20;

impl Overview {
    /// A line for each peak, against its limit.
    pub(super) fn headline(&self) -> Vec<String> {
        let children = self.children();
        let widths = self.peaks.iter().map(|peak| peak.name().width());
        let width = widths.chain(children.as_ref().map(|_| "children".len())).max().unwrap_or(0);
        let line = |peak: &Peak| {
            let name = peak.name();
            let padding = width - name.width();
            let share = peak.share().map(|share| format!("  {share}")).unwrap_or_default();
            let reserved = peak.reserved().map(|text| format!(", {text}")).unwrap_or_default();
            let lead = format!("peak {name}{:padding$}  {:>9}{share}{reserved}", "", peak.size());
            // The resident set has no block of its own to say where.
            match peak.place().filter(|_| peak.resource == Resource::Rss) {
                Some(place) => wrapped([lead + ","].into_iter().chain(place), INDENT),
                None => lead,
            }
        };
        let children = children.map(|size| format!("peak {:width$}  {size}", "children"));
        self.peaks.iter().map(line).chain(children).collect()
    }

    /// The peaks of the heap and the devices of which more is known than the headline says, unless
    /// they are dwarfed by another and far from their own limit.
    pub(super) fn notable_peaks(&self) -> impl DoubleEndedIterator<Item = &Peak> {
        let largest = self.peaks.iter().map(|peak| peak.bytes).max().unwrap_or(0);
        self.peaks.iter().filter(move |peak| {
            let is_explained = peak.path.is_some() || !peak.owners.is_empty();
            let is_small_beside = |other: u64| peak.bytes < other / DWARFED_SHARE;
            let is_dwarfed = largest >= MIN_DWARFING_BYTES
                && is_small_beside(largest)
                && peak.limit_bytes.is_none_or(is_small_beside);
            peak.resource != Resource::Rss && peak.bytes > 0 && is_explained && !is_dwarfed
        })
    }
}

impl Peak {
    fn name(&self) -> String {
        let inside = self.inside.as_ref().map(|outer| format!(" (inside {})", Printable(outer)));
        space_name(self.resource, self.device.as_deref()) + &inside.unwrap_or_default()
    }

    fn size(&self) -> String {
        at_least(Bytes(self.bytes), self.exact)
    }

    /// `14.9 GiB reserved (93.1%)`, if that is more than was in use.
    #[doc(hidden)]
    pub fn reserved(&self) -> Option<String> {
        let bytes = self.reserved_bytes.filter(|&bytes| bytes > self.bytes)?;
        let share =
            self.limit_bytes.map(|limit| format!(" ({:.1}%)", bytes as f64 * 100.0 / limit as f64));
        Some(format!("{} reserved{}", Bytes(bytes), share.unwrap_or_default()))
    }

    /// A line for each of the largest labels.
    #[doc(hidden)]
    pub fn buffer_lines(&self) -> impl Iterator<Item = String> {
        // The labels may be of a layer below the probe's, which holds more.
        let all =
            self.buffers.iter().fold(0_u64, |sum, it| sum.saturating_add(it.bytes)).max(self.bytes);
        self.buffers.iter().map(move |Buffers { label, count, bytes }| {
            let label = Printable(if label.is_empty() { "(no label)" } else { label });
            format!("{}{label} ({})", figures(*bytes, false, all), counted(*count, "buffer"))
        })
    }

    /// `10.6% of 140 GiB`, padded to line up, with what sets a limit that is not the usual one.
    fn share(&self) -> Option<String> {
        let limit = self.limit_bytes?;
        let is_usual = |kind: &LimitKind| {
            matches!(kind, LimitKind::Card | LimitKind::Machine | LimitKind::Space)
        };
        let cause = self.limit_kind.filter(|kind| !is_usual(kind));
        let cause = cause.map(|kind| format!(", set by {}", limit_name(kind))).unwrap_or_default();
        let share = self.bytes as f64 * 100.0 / limit as f64;
        Some(format!("{share:5.1}% of {}{cause}", Bytes(limit)))
    }

    /// Without owners, the scope was only open at the time: another may have allocated.
    fn place(&self) -> Option<Vec<String>> {
        // Where a thread is the owner, to be outside scopes says nothing.
        let is_a_threads = self.owners.first().is_some_and(|owner| owner.thread.is_some());
        let path = self.path.as_deref().filter(|path| !(path.is_empty() && is_a_threads))?;
        let mut clauses = place(path, &self.fields);
        if self.owners.is_empty() {
            clauses[0].insert_str(0, "seen ");
        }
        Some(clauses)
    }
}

impl Peak {
    /// How much of the heap C and C++ had.
    #[doc(hidden)]
    pub fn native_line(&self) -> Option<String> {
        let share = self.native_bytes? as f64 * 100.0 / self.bytes.max(1) as f64;
        Some(format!(
            "native: {} ({share:.0}%) is C's and C++'s, from malloc",
            Bytes(self.native_bytes?)
        ))
    }

    /// The clauses that follow the word `PEAK`.
    #[doc(hidden)]
    pub fn title(&self) -> Vec<String> {
        let share = self.share().map(|share| format!(" ({})", share.trim_start()));
        let lead = format!("{}: {}{}", self.name(), self.size(), share.unwrap_or_default());
        [lead].into_iter().chain(self.place().unwrap_or_default()).collect()
    }
}

impl Display for Peak {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut title = self.title();
        title[0].insert_str(0, "PEAK ");
        let mut lines = vec![wrapped(title, INDENT)];
        lines.extend(owner_lines(&self.owners));
        lines.extend(self.buffer_lines());
        lines.extend(self.native_line().map(|line| format!("{INDENT}{line}")));
        lines.extend(beside_line(&self.beside, self.resource));
        f.write_str(&lines.join("\n"))
    }
}
