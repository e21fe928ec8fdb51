//! How each run stands, and the list of them.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::run::Run;
use memtrace_analysis::text::{self};
use memtrace_format::units::counted;
use memtrace_format::units::{Nanos, Printable};
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};

use super::gauge;
use super::layout::{self, Lines, end_of, rule};
use crate::watch::job::Rank;
use crate::watch::status::Status;

const MAX_LABEL_WIDTH: usize = 20;

/// `running`, `silent for 12 s`.
pub fn status(rank: &Rank) -> Span<'static> {
    let word = word(rank.status);
    let text = match rank.status {
        Status::Waiting => "waiting for the file".to_owned(),
        Status::Stalled(time) | Status::Silent(time) => format!("{word} for {}", rough(time)),
        Status::PresumedDead(time) => format!("{word}, silent for {}", rough(time)),
        _ => word.content.to_string(),
    };
    word.content(text).bold()
}

fn word(status: Status) -> Span<'static> {
    match status {
        Status::Reading => "reading".dim(),
        Status::Waiting => "waiting".yellow(),
        Status::Running => "running".green(),
        Status::Stalled(_) => "stalled".yellow(),
        Status::Silent(_) => "silent".yellow(),
        Status::PresumedDead(_) => "presumed dead".red(),
        Status::Died => "died".red(),
        Status::Ended => "ended".into(),
    }
}

fn rough(time: Duration) -> String {
    match time.as_secs() {
        seconds @ ..120 => format!("{seconds} s"),
        _ => Nanos(time.as_nanos() as u64).to_string(),
    }
}

/// A count of the ranks by status, then at most `rows` of them in `order`, around the `chosen` one.
pub fn list(
    ranks: &[Rank],
    order: &[usize],
    chosen: Option<usize>,
    width: usize,
    rows: usize,
) -> Lines {
    let first = (chosen.unwrap_or(0) + 1).saturating_sub(rows);
    let shown = first..order.len().min(first.saturating_add(rows));
    let title = if shown.len() < order.len() {
        format!("Ranks {}-{} of {}", shown.start + 1, shown.end, order.len())
    } else {
        counted(order.len() as u64, "rank")
    };
    let mut lines = vec![rule(&title, Some(census(ranks)), width)];
    lines.extend(layout::grid_with_bars(width, |bar_width| {
        let row = |place: usize| {
            let rank = &ranks[order[place]];
            let label = label(rank, ranks);
            let label = match chosen {
                Some(chosen) if chosen == place => format!("▸ {label}").bold(),
                Some(_) => format!("  {label}").into(),
                None => label.into(),
            };
            let figures = rank.fullest().map(|memory| {
                let (space, bar) = (memory.space.label().into(), gauge::bar(memory, bar_width));
                [space, bar, gauge::level(memory), gauge::share(memory)]
            });
            let alarm = rank.run.as_ref().and_then(|run| alarm(run, rank.status));
            let standing = [word(rank.status), alarm.unwrap_or_default().red().bold()];
            let cells = [label.into()].into_iter().chain(figures.unwrap_or_default());
            cells.chain(standing.map(Line::from)).collect()
        };
        shown.clone().map(row).collect()
    }));
    lines
}

/// `1 died, 7 running`, in red if any is dead, since its row may be out of sight.
fn census(ranks: &[Rank]) -> Span<'static> {
    let mut counts = BTreeMap::new();
    for rank in ranks {
        *counts.entry(word(rank.status).content).or_insert(0) += 1;
    }
    let counts: Vec<_> = counts.iter().map(|(word, count)| format!("{count} {word}")).collect();
    let is_dead = |rank: &Rank| rank.status.is_over() && rank.status != Status::Ended;
    if ranks.iter().any(is_dead) {
        counts.join(", ").red().bold()
    } else {
        counts.join(", ").into()
    }
}

/// `rank 2`, or the file where that would not say which run is meant.
fn label(rank: &Rank, ranks: &[Rank]) -> String {
    let number = |rank: &Rank| rank.run.as_ref().map(|run| run.rank);
    let is_unique = ranks.iter().filter(|other| number(other) == number(rank)).count() == 1;
    match number(rank) {
        Some(number) if is_unique => format!("rank {number}"),
        _ => end_of(&Printable(&rank.file).to_string(), MAX_LABEL_WIDTH),
    }
}

fn alarm(run: &Run, status: Status) -> Option<String> {
    if run.overview.out_of_memory.iter().any(|failure| !failure.recovered) {
        return Some("OUT OF MEMORY".to_owned());
    }
    let time_left = text::time_left(&run.overview).filter(|_| !status.is_over());
    let time_left = time_left.map(|time| format!(", {time} left")).unwrap_or_default();
    (!run.overview.leaks.is_empty()).then(|| format!("LEAK{time_left}"))
}
