//! Lays out what is known as lines, for the screen and for snapshots alike.

mod gauge;
mod holders;
mod layout;
mod ranks;
mod tree;
mod verdicts;

use crate::run::Memory;
use crate::run::Run;
use memtrace::summary::Resource;
use memtrace_analysis::text;
use memtrace_format::space::SpaceId;
use memtrace_format::units::{Bytes, Printable};
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};

pub use holders::owned_spaces;
use layout::{Lines, rule};

use super::job::{self, Rank};
use super::status::Status;

/// The owners and the open scopes stand side by side from this width on.
const TWO_COLUMNS: usize = 76;
/// On longer lines the eye loses its row.
const MAX_WIDTH: usize = 160;

/// What the user has chosen to look at.
#[derive(Clone, Copy, Debug, Default)]
pub struct Focus {
    /// The index of a file. Without one it is whichever is fullest.
    pub file: Option<usize>,
    /// Counts around the spaces that have owners, from the fullest.
    pub space: usize,
}

impl Focus {
    pub fn place_in(self, order: &[usize]) -> usize {
        order.iter().position(|&index| Some(index) == self.file).unwrap_or(0)
    }

    pub fn rank_in(self, ranks: &[Rank]) -> &Rank {
        &ranks[self.file.unwrap_or_else(|| job::order(ranks)[0])]
    }
}

/// How much a page may take.
#[derive(Clone, Copy, Debug)]
pub struct Room {
    pub width: usize,
    /// For each of the lists of ranks, owners and open scopes.
    list_rows: usize,
    tree_rows: usize,
    /// Whether an empty line stands between sections.
    is_spacious: bool,
    /// Whether lists that change with each phase of a step keep their height, so nothing jumps.
    is_steady: bool,
}

impl Room {
    pub const SNAPSHOT: Self =
        Self { width: 100, list_rows: 8, tree_rows: 40, is_spacious: false, is_steady: false };

    /// The tree comes last and whole, since a window scrolls.
    pub fn of_window(width: usize, height: usize) -> Self {
        Self {
            width: width.min(MAX_WIDTH),
            list_rows: (height / 5).max(3),
            tree_rows: usize::MAX,
            is_spacious: height >= 30,
            is_steady: true,
        }
    }
}

/// The ranks if there are several, then all about the one in focus.
pub fn page(ranks: &[Rank], focus: Focus, room: Room) -> Lines {
    let rank = focus.rank_in(ranks);
    let mut sections = Vec::new();
    if ranks.len() > 1 {
        let order = job::order(ranks);
        let place = focus.place_in(&order);
        sections.push(ranks::list(ranks, &order, Some(place), room.width, room.list_rows));
    }
    sections.push(vec![heading(rank, room.width)]);
    if let Some(run) = &rank.run {
        sections.push(memory(rank, run, room.width));
        sections.push(verdicts::section(rank, run, room.width));
        sections.extend(holders(rank, run, focus, room));
        sections.push(tree::section(run, room.width, room.tree_rows));
    } else if rank.status == Status::Waiting {
        let hint = "A job that is run with MEMTRACE_RECORD makes the file at its first scope.";
        sections.push(layout::wrapped(hint, "", "", room.width).map(Stylize::dim).collect());
    }
    let gap = Vec::from_iter(room.is_spacious.then(Line::default));
    sections.join(&gap[..])
}

/// A line for each run, with how it stands.
pub fn standings(ranks: &[Rank], width: usize) -> Lines {
    match ranks {
        [rank] => vec![heading(rank, width)],
        _ => ranks::list(ranks, &job::order(ranks), None, width, usize::MAX),
    }
}

fn heading(rank: &Rank, width: usize) -> Line<'static> {
    let status = ranks::status(rank);
    let title =
        rank.run.as_ref().map_or_else(|| Printable(&rank.file).to_string(), |run| run.heading());
    let room = width.saturating_sub(status.width() + 2);
    // Of a long path, the start says least.
    let title = layout::padded(layout::end_of(&title, room).bold().into(), room);
    title + Span::raw("  ") + status
}

fn memory(rank: &Rank, run: &Run, width: usize) -> Lines {
    let time_left = text::time_left(&run.overview).filter(|_| !rank.status.is_over());
    let aside = time_left.map(|time| format!("limit in {time}").red().bold());
    let mut lines = vec![rule("Memory", aside, width)];
    lines.extend(layout::grid_with_bars(width, |bar_width| {
        let rows = run.memory.iter().filter(|memory| !is_idle_card(memory, run)).map(|memory| {
            let limit = memory.limit_bytes.map(|limit| format!("of {}", Bytes(limit)));
            let reserved = memory.reserved().map(|text| format!(", {text}"));
            vec![
                memory.space.label().into(),
                gauge::bar(memory, bar_width),
                gauge::level(memory),
                gauge::share(memory),
                limit.unwrap_or_default().dim().into(),
                Line::from(vec![
                    "peak ".dim(),
                    memory.peak().into(),
                    reserved.unwrap_or_default().into(),
                ]),
            ]
        });
        rows.collect()
    }));
    if let Some(host) = &run.overview.host {
        let mut parts: Vec<_> =
            host.parts.each().filter(|it| it.1 > host.parts.total() / 100).collect();
        parts.sort_by_key(|&(_, bytes)| std::cmp::Reverse(bytes));
        let parts: Vec<_> =
            parts.iter().map(|&(part, bytes)| format!("{} {}", part.key(), Bytes(bytes))).collect();
        let children = host
            .children
            .filter(|it| it.bytes > 0)
            .map(|it| format!("; children {}", Bytes(it.bytes)));
        let text = format!("RSS is {}{}", parts.join(", "), children.unwrap_or_default());
        lines.extend(layout::wrapped(&text, "", "  ", width).map(Stylize::dim));
    }
    if run.memory.is_empty() {
        lines.push("No reading yet.".dim().into());
    }
    lines
}

/// A card is read whole until its pool is first used. The overview knows when that figure is stale.
fn is_idle_card(memory: &Memory, run: &Run) -> bool {
    let SpaceId { resource, device } = &memory.space;
    *resource == Resource::WholeCard
        && !run.overview.peaks.iter().any(|it| (&it.resource, &it.device) == (resource, device))
}

fn holders(rank: &Rank, run: &Run, focus: Focus, room: Room) -> Vec<Lines> {
    let owners = |width| holders::owners(rank, focus.space, width, room.list_rows);
    let open = |width| holders::open(run, rank.status.is_over(), width, room.list_rows);
    if room.width < TWO_COLUMNS {
        return vec![owners(room.width), open(room.width)];
    }
    let left = room.width * 11 / 20;
    let mut lines = layout::side_by_side(owners(left), left + 2, open(room.width - left - 2));
    if room.is_steady && !rank.status.is_over() {
        let rows = 1 + room.list_rows.min(run.overview.scopes.len());
        lines.resize(lines.len().max(rows), Line::default());
    }
    vec![lines]
}
