//! The report as one page that needs nothing else. The templates escape every name.
//!
//! The page stays under 5 MB whatever it is given: the chart library takes 1.9, and every other
//! part is thinned until it fits the room that the constants here give it.

use std::cmp::Reverse;
use std::path::PathBuf;

use crate::run::Run;
use anyhow::{Context, Result};
use askama::Template;
use memtrace_format::record::Ending;
use memtrace_format::units::Printable;

use super::answer::one_line;
use super::growth::Growth;
use super::job::Job;
use super::reading::{Gravity, Reading, deaths};
use super::section::Section;
use crate::destination::Destination;
use crate::fit::Scatters;
use crate::flame;

/// For the run that the page leads with.
const LEAD_BYTES: usize = 1_000_000;
/// For the other sections to share.
const OTHERS_BYTES: usize = 1_400_000;
/// For the table of ranks.
const RANKS_BYTES: usize = 300_000;
const MAX_SECTIONS: usize = 64;
/// In a larger job only the lead has a flame graph.
const MAX_FLAMES: usize = 8;

const PLOTLY: &str = include_str!(concat!(env!("OUT_DIR"), "/plotly.js.gz.base64"));
const PLOTLY_NOTICE: &str = include_str!(concat!(env!("OUT_DIR"), "/plotly-notice.txt"));
const STYLES: [&str; 3] = [
    include_str!("../../templates/base.css"),
    include_str!("../../templates/report.css"),
    flame::STYLE,
];
/// One module, in which each file may use what those before it define.
const SCRIPTS: [&str; 9] = [
    include_str!("../../templates/units.js"),
    include_str!("../../templates/plot.js"),
    flame::SCRIPT,
    include_str!("../../templates/memory.js"),
    include_str!("../../templates/moment.js"),
    include_str!("../../templates/drawing.js"),
    include_str!("../../templates/chart.js"),
    include_str!("../../templates/growth.js"),
    include_str!("../../templates/tables.js"),
];

/// Reads the files and writes their page. Gives their runs.
pub fn write(destination: Destination<'_>, files: &[PathBuf]) -> Result<Job> {
    let others = files.len().clamp(2, MAX_SECTIONS) - 1;
    let other_bytes = LEAD_BYTES.min(OTHERS_BYTES / others);
    // Only the gravest run so far is kept whole, since it may get the most room.
    let (mut gravest, mut ranks) = (None::<Reading>, Vec::new());
    let mut scatters = Scatters::default();
    for file in files {
        let reading = Reading::of(file, &mut scatters)?;
        let lesser = match &gravest {
            Some(gravest) if gravest.gravity() >= reading.gravity() => Some(reading),
            _ => gravest.replace(reading),
        };
        if let Some(lesser) = lesser {
            ranks.push(Rank::new(lesser, other_bytes, files.len() <= MAX_FLAMES)?);
        }
    }
    ranks.insert(0, Rank::new(gravest.context("no recording was given")?, LEAD_BYTES, true)?);
    let growth = Growth::new(&scatters, files, ranks[0].run.names()).render()?;
    let (page, job) = Page::new(ranks, growth)?;
    destination.write(|out| Ok(page.write_into(out)?))?;
    Ok(job)
}

struct Rank {
    run: Run,
    gravity: Gravity,
    section: Section,
}

impl Rank {
    fn new(reading: Reading, max_bytes: usize, has_flame: bool) -> Result<Self> {
        let section = Section::new(&reading, max_bytes, has_flame)?;
        Ok(Self { gravity: reading.gravity(), run: reading.run, section })
    }
}

#[derive(Template)]
#[template(path = "report.html")]
struct Page {
    title: String,
    subtitle: String,
    lead: Entry,
    /// The table, of a job with several runs.
    ranks: Option<String>,
    /// The plots of growth, which are of all the runs.
    growth: String,
    others: Vec<Entry>,
}

/// A section, and what it is known by.
struct Entry {
    /// The run's place in the job.
    index: usize,
    label: String,
    heading: String,
    section: Section,
}

#[derive(Template)]
#[template(path = "ranks.html")]
struct Ranks<'a> {
    summary: &'a str,
    /// The fullest run's place in the job if it has a section, and the sentence that names it.
    fullest: Option<(Option<usize>, String)>,
    header: &'a [String],
    rows: Vec<RankRow<'a>>,
    hidden_rows: usize,
    hidden_sections: usize,
}

struct RankRow<'a> {
    index: usize,
    /// How many runs are graver.
    place: usize,
    died: bool,
    leaks: bool,
    cells: &'a [String],
}

impl Page {
    /// The first of `ranks` leads.
    fn new(mut ranks: Vec<Rank>, growth: String) -> Result<(Self, Job)> {
        ranks.sort_by_key(|rank| Reverse(rank.gravity));
        let mut ranks: Vec<_> = ranks.into_iter().enumerate().collect();
        ranks.sort_by_key(|(_, rank)| Job::order(&rank.run));
        let (places, (runs, sections)): (Vec<_>, (Vec<_>, Vec<_>)) =
            ranks.into_iter().map(|(place, rank)| (place, (rank.run, rank.section))).unzip();
        let job = Job::new(runs);

        let entry = |(index, section): (usize, Section)| {
            let run = &job.runs[index];
            let [label, heading] = [job.label(run), run.heading()].map(|text| one_line(&text));
            Entry { index, label, heading, section }
        };
        let shown = sections.into_iter().enumerate().filter(|it| places[it.0] < MAX_SECTIONS);
        let mut others: Vec<_> = shown.map(entry).collect();
        let lead = others.extract_if(.., |entry| places[entry.index] == 0).next();
        let lead = lead.context("no recording was given")?;
        let page = if let [run] = &job.runs[..] {
            let title = one_line(&Printable(&run.file).to_string());
            Self { title, subtitle: lead.heading.clone(), lead, ranks: None, growth, others }
        } else {
            let (title, ranks) = (format!("{} ranks", job.runs.len()), table(&job, &places)?);
            Self { subtitle: title.clone(), title, lead, ranks: Some(ranks), growth, others }
        };
        Ok((page, job))
    }
}

/// The table of as many of the gravest ranks as fit.
fn table(job: &Job, places: &[usize]) -> askama::Result<String> {
    let (comparison, summary) = (job.comparison(), summary(job));
    let row = |index: usize| {
        let run = &job.runs[index];
        let (died, leaks) = (
            !run.ending.is_deliberate() || deaths(run).next().is_some(),
            !run.overview.leaks.is_empty(),
        );
        RankRow { index, place: places[index], died, leaks, cells: &comparison.rows[index] }
    };
    let fullest = job.fullest().zip(job.verdict()).map(|(fullest, text)| {
        let index = job.runs.iter().position(|run| std::ptr::eq(run, fullest.run));
        (index.filter(|&index| places[index] < MAX_SECTIONS), one_line(&text))
    });
    let mut max_rows = places.len();
    loop {
        let html = Ranks {
            summary: &summary,
            fullest: fullest.clone(),
            header: &comparison.header,
            rows: (0..places.len()).filter(|&index| places[index] < max_rows).map(row).collect(),
            hidden_rows: places.len() - max_rows,
            hidden_sections: places.len().saturating_sub(MAX_SECTIONS),
        };
        let html = html.render()?;
        if html.len() <= RANKS_BYTES || max_rows == 0 {
            return Ok(html);
        }
        max_rows /= 2;
    }
}

/// `1 out of memory; 31 cut short`.
fn summary(job: &Job) -> String {
    let ran_out = |run: &Run| deaths(run).next().is_some();
    let count = |is: &dyn Fn(&Run) -> bool| job.runs.iter().filter(|run| is(run)).count();
    let counts = [
        (count(&ran_out), "out of memory"),
        (count(&|run| run.ending == Ending::Panic && !ran_out(run)), "panicked"),
        (count(&|run| !run.ended && !ran_out(run)), "cut short"),
        (count(&|run| !run.overview.leaks.is_empty()), "with a leak"),
    ];
    let counts = counts.iter().filter(|it| it.0 > 0).map(|(count, what)| format!("{count} {what}"));
    counts.collect::<Vec<_>>().join("; ")
}
