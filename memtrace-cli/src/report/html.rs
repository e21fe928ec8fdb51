//! The report as one page that needs nothing else. The template escapes every name.

use std::path::PathBuf;

use anyhow::Result;
use askama::Template;
use memtrace::__private::units::{Bytes, Nanos, Printable, SignedBytes};
use memtrace::summary::{Overview, ScopeStats};

use super::ending;
use super::job::{Comparison, Job};
use super::timeline::{Chart, Timeline};
use crate::output::{Destination, at_least};
use crate::run::Run;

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
        let mut timeline = Timeline::default();
        let run = Run::read(file, |record| timeline.add(record))?;
        charted.push((timeline.into_chart(&run, files.len()), run));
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
    comparison: Option<Comparison>,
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
            heading: format!(
                "{}: {}, {}",
                Printable(&run.file),
                run.process(),
                Nanos(run.duration_ns)
            ),
            expanded: index == expanded,
            peaks: run.memory.iter().map(|it| (it.gauge.label(), it.peak_of_limit())).collect(),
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

    let mut verdicts: Vec<_> = of_each_run("bad", leaks).collect();
    let no_leak = verdicts.is_empty();
    verdicts.extend(of_each_run("warn", ending::lines));
    if no_leak {
        let has_memory = job.runs.iter().any(|run| !run.memory.is_empty());
        let (tone, text) = if has_memory {
            ("good", "no leak found")
        } else {
            ("note", "no memory figures to judge")
        };
        verdicts.push(Verdict { tone, rank: None, text: text.to_owned() });
    }
    verdicts.extend(job.verdict().map(|text| Verdict { tone: "note", rank: None, text }));
    verdicts.extend(of_each_run("note", Run::caveats));
    verdicts
}

struct Tree {
    columns: Vec<&'static Column>,
    rows: Vec<Row>,
    hidden_rows: usize,
}

struct Row {
    name: String,
    depth: usize,
    cells: Vec<Option<Cell>>,
}

struct Cell {
    /// What the column sorts by.
    value: i128,
    text: String,
}

struct Column {
    title: &'static str,
    meaning: &'static str,
    cell: fn(&ScopeStats) -> Option<Cell>,
}

static COLUMNS: [Column; 9] = [
    Column {
        title: "calls",
        meaning: "Finished calls",
        cell: |it| (it.calls > 0).then(|| Cell::new(it.calls, at_least(it.calls, it.counts_exact))),
    },
    Column {
        title: "total",
        meaning: "The time of all calls together",
        cell: |it| it.total_ns.map(|ns| Cell::new(ns, at_least(Nanos(ns), it.counts_exact))),
    },
    Column { title: "median", meaning: "The median time of a call", cell: |it| time(it.median_ns) },
    Column { title: "p99", meaning: "99% of calls took no longer", cell: |it| time(it.p99_ns) },
    Column {
        title: "heap net",
        meaning: "What a call allocated less what it freed, on average",
        cell: |it| it.heap_delta_bytes.map(|bytes| Cell::new(bytes, SignedBytes(bytes))),
    },
    Column {
        title: "heap peak",
        meaning: "The most that one call added to the heap at once",
        cell: |it| size(it.heap_peak_delta_bytes),
    },
    Column {
        title: "still live",
        meaning: "Large blocks that the scope allocated and nothing has freed",
        cell: |it| size(it.heap_live_bytes),
    },
    Column {
        title: "RSS",
        meaning: "The highest resident set at a call's exit",
        cell: |it| size(it.rss_bytes),
    },
    Column {
        title: "VRAM peak",
        meaning: "The most in use on the fullest device during a call",
        cell: |it| {
            let peak = at_least(Bytes(it.vram_peak_bytes?), it.vram_peak_exact?);
            let share = it.vram_peak_pct.map(|pct| format!(" ({pct:.1}%)")).unwrap_or_default();
            Some(Cell::new(it.vram_peak_bytes?, peak + &share))
        },
    },
];

impl Tree {
    fn new(overview: &Overview, max_rows: usize) -> Self {
        let has_figures =
            |column: &&Column| overview.scopes.iter().any(|it| (column.cell)(it).is_some());
        let columns: Vec<_> = COLUMNS.iter().filter(has_figures).collect();
        let row = |stats: &ScopeStats| Row {
            name: Printable(&stats.scope).to_string(),
            depth: stats.depth,
            cells: columns.iter().map(|column| (column.cell)(stats)).collect(),
        };
        let rows: Vec<_> = overview.scopes.iter().take(max_rows.max(1)).map(row).collect();
        Self { hidden_rows: overview.scopes.len() - rows.len(), columns, rows }
    }
}

impl Cell {
    fn new(value: impl Into<i128>, text: impl std::fmt::Display) -> Self {
        Self { value: value.into(), text: text.to_string() }
    }
}

fn time(nanos: Option<u64>) -> Option<Cell> {
    nanos.map(|nanos| Cell::new(nanos, Nanos(nanos)))
}

fn size(bytes: Option<u64>) -> Option<Cell> {
    bytes.map(|bytes| Cell::new(bytes, Bytes(bytes)))
}
