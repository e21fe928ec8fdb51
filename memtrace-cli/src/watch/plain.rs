//! Snapshots as plain text, for a log or a pipe.

use std::io::{self, Write};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use ratatui::text::Line;

use super::follower::Follower;
use super::job::{self, Rank};
use super::page::{self, Focus, Room};
use crate::output;

/// Looks at the files every `pause` and prints a snapshot every `interval`, unless it would repeat
/// the last. When all runs are over it prints their summaries, and returns.
pub fn run(mut followers: Vec<Follower>, pause: Duration, interval: Duration) -> Result<()> {
    let (mut due, mut last) = (Instant::now(), String::new());
    loop {
        followers.iter_mut().try_for_each(Follower::look)?;
        let ranks: Vec<_> = followers.iter().map(Follower::rank).collect();
        if ranks.iter().all(|rank| rank.status.is_over()) {
            for Rank { file, notes, .. } in &ranks {
                for note in notes {
                    output::tell("warning", format_args!("{file}: {note}"));
                }
            }
            return output::print(|out| write_summaries(out, &ranks));
        }
        if Instant::now() >= due {
            let snapshot = text(&page::page(&ranks, Focus::default(), Room::SNAPSHOT));
            if snapshot != last {
                let printed = output::unless_pipe_closed(writeln!(io::stdout(), "{snapshot}"));
                if printed.context("cannot write to standard output")?.is_none() {
                    return Ok(());
                }
                (due, last) = (Instant::now() + interval, snapshot);
            }
        }
        thread::sleep(pause);
    }
}

/// What `report` says of each run, then how they stand.
fn write_summaries(out: &mut dyn Write, ranks: &[Rank]) -> io::Result<()> {
    for run in job::order(ranks).into_iter().filter_map(|index| ranks[index].run.as_ref()) {
        writeln!(out, "{}\n\n{}\n", run.heading(), run.overview)?;
        let notes = run.caveats().into_iter().map(|caveat| format!("note: {caveat}"));
        let closing: Vec<_> = notes.chain(run.last_moments()).collect();
        if !closing.is_empty() {
            writeln!(out, "{}\n", closing.join("\n"))?;
        }
    }
    write!(out, "{}", text(&page::standings(ranks, Room::SNAPSHOT.width)))
}

fn text(lines: &[Line<'_>]) -> String {
    lines.iter().map(|line| line.to_string().trim_end().to_owned() + "\n").collect()
}
