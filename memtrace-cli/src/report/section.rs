//! One run's part of the page, within a number of bytes.

use askama::Template;

use super::answer::{Answer, one_line};
use super::chart::{self, Chart};
use super::reading::Reading;
use super::tree::Tree;
use crate::flame::{self, Graph};

const MAX_CARDS: usize = 8;
const MAX_ROWS: usize = 1024;
const MAX_FLAME_BARS: usize = 4096;
const MAX_FLAMES: usize = 5;
const NO_ROOM: &str = "<p class=\"small\">Part of this rank is left out for lack of room.</p>";

/// The parts, as HTML.
pub struct Section {
    pub answer: String,
    pub charts: String,
    pub tree: String,
}

impl Section {
    /// Naming call stacks can take seconds, so in a job of many ranks one has flame graphs.
    pub fn new(reading: &Reading, max_bytes: usize, has_flame: bool) -> askama::Result<Self> {
        let (run, mut room) = (&reading.run, Room(max_bytes));
        let answer = room.fit(3, MAX_CARDS, |items| Answer::new(reading, items))?;
        let others =
            run.memory.iter().filter(|it| Some(&it.space) != reading.subject().map(|it| &it.space));
        let profiles =
            reading.subject().into_iter().chain(others).filter(|_| has_flame).flat_map(|memory| {
                let profiles = flame::for_report(&reading.moments, run, &memory.space);
                profiles.into_iter().map(|it| (one_line(&memory.space.label()), it))
            });
        let mut flames = String::new();
        for (memory, (moment, profile)) in profiles.take(MAX_FLAMES) {
            let stacks =
                |bars| Stacks { memory: &memory, moment, graph: Graph::of(&profile, bars) };
            flames += &room.fit(8, MAX_FLAME_BARS, stacks)?;
        }
        let tree = room.fit(2, MAX_ROWS, |rows| Tree::new(run, rows))?;
        let chart = room.fit(1, chart::MAX_BUCKETS, |buckets| Chart::new(reading, buckets))?;
        Ok(Self { answer, charts: chart + &flames, tree })
    }
}

/// The bytes that are left.
struct Room(usize);

impl Room {
    /// Renders a part with `detail`, lessened until it takes no more than one of `shares` of the room.
    fn fit<T: Template>(
        &mut self,
        shares: usize,
        mut detail: usize,
        part: impl Fn(usize) -> T,
    ) -> askama::Result<String> {
        while detail > 0 {
            let html = part(detail).render()?;
            if html.len() <= self.0 / shares {
                self.0 -= html.len();
                return Ok(html);
            }
            detail = (detail / 2).min((detail * (self.0 / shares) / html.len()).max(1));
        }
        Ok(NO_ROOM.to_owned())
    }
}

/// A flame graph that the chart shows at one of its landmarks.
#[derive(Template)]
#[template(
    ext = "html",
    source = r#"<div class="stacks" data-memory="{{ memory }}" data-moment="{{ moment }}" hidden>{{ graph|safe }}</div>"#
)]
struct Stacks<'a> {
    memory: &'a str,
    moment: &'a str,
    graph: Graph<'a>,
}
