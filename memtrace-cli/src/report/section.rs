//! One run's part of the page, within a number of bytes.

use crate::run::Run;
use askama::Template;
use memtrace_format::units::Printable;
use serde::Serialize;

use super::answer::{Answer, one_line};
use super::chart::{self, Chart};
use super::reading::Reading;
use super::tree::Tree;
use crate::fit::Scatter;
use crate::flame::{self, Graph};

const MAX_CARDS: usize = 8;
const MAX_ROWS: usize = 1024;
const MAX_FLAME_BARS: usize = 4096;
const MAX_SCATTERS: usize = 4;
const MAX_DOTS: usize = 256;
const NO_ROOM: &str = "<p class=\"small\">Part of this rank is left out for lack of room.</p>";

/// The parts, as HTML.
pub struct Section {
    pub answer: String,
    pub body: String,
}

impl Section {
    /// Naming call stacks can take seconds, so a job of many ranks has one flame graph.
    pub fn new(reading: &Reading, max_bytes: usize, has_flame: bool) -> askama::Result<Self> {
        let (run, mut room) = (&reading.run, Room(max_bytes));
        let answer = room.fit(3, MAX_CARDS, |items| Answer::new(reading, items))?;
        let growing = reading.scatters.growing();
        let growth = room.fit(6, MAX_DOTS, |dots| Growth::new(&growing, run, dots))?;
        let subject = reading.subject().filter(|_| has_flame);
        let flame = match subject.and_then(|it| flame::for_report(&reading.moments, run, &it.space))
        {
            Some(profile) => room.fit(4, MAX_FLAME_BARS, |bars| Graph::of(&profile, bars))?,
            None => String::new(),
        };
        let tree = room.fit(2, MAX_ROWS, |rows| Tree::new(run, rows))?;
        let chart = room.fit(1, chart::MAX_BUCKETS, |buckets| Chart::new(reading, buckets))?;
        Ok(Self { answer, body: [chart, flame, growth, tree].concat() })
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

/// Peaks against the fields that they grow with.
#[derive(Template)]
#[template(path = "growth.html")]
struct Growth {
    plots: Vec<Plot>,
}

#[derive(Serialize)]
struct Plot {
    field: String,
    /// The value, the lowest and the highest peak, the calls, and whether the peaks are exact.
    dots: Vec<(f64, u64, u64, u64, bool)>,
    #[serde(skip)]
    title: String,
    /// Asks what fits.
    #[serde(skip)]
    command: String,
}

impl Growth {
    fn new(growing: &[&Scatter], run: &Run, max_dots: usize) -> Self {
        let plot = |scatter: &&Scatter| {
            let Scatter { path, field, space, .. } = scatter;
            let dots = scatter.dots(max_dots);
            let path = run.names().shown(path);
            let [file, scope, by] = [&run.file, &path, field].map(|word| shell_word(word));
            let (path, field) = (Printable(&path), Printable(field));
            Plot {
                field: one_line(&field.to_string()),
                dots: dots
                    .map(|it| (it.value, it.peaks.low, it.peaks.high, it.calls, it.is_exact))
                    .collect(),
                title: one_line(&format!("{} peak of {path}, by {field}", space.label())),
                command: one_line(&format!("memtrace fit {file} --scope {scope} --by {by}")),
            }
        };
        Self { plots: growing.iter().take(MAX_SCATTERS).map(plot).collect() }
    }
}

/// Text that a shell takes as one word, and does nothing else with.
fn shell_word(text: &str) -> String {
    let is_plain = |character: char| character.is_alphanumeric() || "_-./:".contains(character);
    let text = Printable(text).to_string();
    if text.chars().all(is_plain) { text } else { format!("'{}'", text.replace('\'', r"'\''")) }
}
