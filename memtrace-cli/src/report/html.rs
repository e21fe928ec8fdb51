//! The report as one page that needs nothing else. The template escapes every name.

use std::path::PathBuf;

use anyhow::Result;
use askama::Template;
use memtrace::__private::analysis::Run;
use memtrace::__private::render::{self, Cell, Column, Medium};
use memtrace::__private::timeline::Timeline;
use memtrace::__private::units::Printable;
use memtrace::summary::{Overview, Peak, ScopeStats};

use super::job::{Job, RankTable};
use super::timeline::{Chart, DETAIL};
use crate::destination::Destination;
use crate::run;

/// Rows of the tree on a whole page, shared among its runs, which keeps the page small and quick.
const PAGE_ROWS: usize = 3_000;

const PLOTLY: &str = include_str!(concat!(env!("OUT_DIR"), "/plotly.js.gz.base64"));
const PLOTLY_NOTICE: &str = include_str!(concat!(env!("OUT_DIR"), "/plotly-notice.txt"));
const STYLE: &str = include_str!("../../templates/report.css");
const SCRIPTS: [&str; 2] =
    [include_str!("../../templates/tree.js"), include_str!("../../templates/chart.js")];

/// Reads the files and writes their page.
pub fn write(destination: Destination<'_>, files: &[PathBuf]) -> Result<()> {
    let mut charted = Vec::new();
    for file in files {
        let mut timeline = Timeline::new(DETAIL);
        let run = run::read_onto(file, &mut timeline)?;
        charted.push((Chart::new(&timeline, &run, files.len()), run));
    }
    charted.sort_by_key(|(_, run)| Job::order(run));
    let (charts, runs): (Vec<_>, _) = charted.into_iter().unzip();
    let page = Page::new(&Job::new(runs), charts);
    destination.write(|out| Ok(page.write_into(out)?))
}

#[derive(Template)]
#[template(path = "report.html")]
struct Page {
    title: String,
    verdicts: Vec<Verdict>,
    comparison: Option<RankTable>,
    sections: Vec<Section>,
}

struct Verdict {
    /// The class that colours it.
    tone: &'static str,
    rank: Option<String>,
    text: String,
}

/// One run's chart and tree.
struct Section {
    heading: String,
    expanded: bool,
    peaks: Vec<(String, String)>,
    chart: Chart,
    tree: Tree,
}

impl Page {
    fn new(job: &Job, charts: Vec<Chart>) -> Self {
        let several = job.runs.len() > 1;
        let expanded = job.fullest().map_or(0, |fullest| fullest.index);
        let section = |(index, (run, chart)): (usize, (&Run, Chart))| Section {
            heading: run.heading(),
            expanded: index == expanded,
            peaks: run.memory.iter().map(|it| (it.space.label(), it.peak_of_limit())).collect(),
            chart,
            tree: Tree::new(&run.overview, PAGE_ROWS / job.runs.len()),
        };
        Self {
            title: match &job.runs[..] {
                [run] => Printable(&run.file).to_string(),
                runs => format!("{} ranks", runs.len()),
            },
            verdicts: verdicts(job, several),
            comparison: several.then(|| job.comparison()),
            sections: job.runs.iter().zip(charts).enumerate().map(section).collect(),
        }
    }
}

/// The gravest first.
fn verdicts(job: &Job, several: bool) -> Vec<Verdict> {
    let of_each_run = |tone, lines: fn(&Run) -> Vec<String>| {
        job.runs.iter().filter_map(move |run| {
            let text = lines(run).join("\n");
            (!text.is_empty()).then(|| Verdict {
                tone,
                rank: several.then(|| job.label(run)),
                text,
            })
        })
    };
    let leaks = |run: &Run| run.overview.leaks.iter().map(ToString::to_string).collect();

    let deaths = |run: &Run| failures(run, false);
    let recoveries = |run: &Run| failures(run, true);

    let mut verdicts: Vec<_> = of_each_run("bad", deaths).collect();
    verdicts.extend(of_each_run("bad", leaks));
    let no_leak = job.runs.iter().all(|run| run.overview.leaks.is_empty());
    verdicts.extend(of_each_run("warn", Run::ending));
    if no_leak {
        let has_memory = job.runs.iter().any(|run| !run.memory.is_empty());
        let (tone, text) = if !has_memory {
            ("note", "no memory figures to judge")
        } else if job.runs.iter().all(|run| run.overview.is_conclusive()) {
            ("good", "no leak found")
        } else {
            ("note", "too few calls to judge leaks by")
        };
        verdicts.push(Verdict { tone, rank: None, text: text.to_owned() });
    }
    verdicts.extend(of_each_run("note", |run| run.overview.findings()));
    verdicts.extend(job.verdict().map(|text| Verdict { tone: "note", rank: None, text }));
    // Of many ranks, only the one whose section is open.
    let fullest = job.fullest().map_or(job.runs.first(), |fullest| Some(fullest.run));
    verdicts.extend(fullest.into_iter().flat_map(|run| {
        let rank = several.then(|| job.label(run));
        let verdict =
            move |peak: &Peak| Verdict { tone: "note", rank: rank.clone(), text: peak.to_string() };
        run.overview.explained_peaks().map(verdict)
    }));
    verdicts.extend(of_each_run("note", recoveries));
    verdicts.extend(of_each_run("note", Run::caveats));
    verdicts
}

fn failures(run: &Run, recovered: bool) -> Vec<String> {
    let failures = run.overview.out_of_memory.iter();
    failures.filter(|failure| failure.recovered == recovered).map(ToString::to_string).collect()
}

struct Tree {
    columns: Vec<Column>,
    rows: Vec<Row>,
    hidden_rows: usize,
}

struct Row {
    name: String,
    depth: usize,
    cells: Vec<Option<Cell>>,
}

impl Tree {
    fn new(overview: &Overview, max_rows: usize) -> Self {
        let columns = render::columns(Medium::Page, &overview.scopes);
        let row = |stats: &ScopeStats| Row {
            name: Printable(&stats.scope).to_string(),
            depth: stats.depth,
            cells: columns.iter().map(|column| column.cell(stats)).collect(),
        };
        let rows: Vec<_> = overview.scopes.iter().take(max_rows.max(1)).map(row).collect();
        Self { hidden_rows: overview.scopes.len() - rows.len(), columns, rows }
    }
}
