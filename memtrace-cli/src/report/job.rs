//! Sets the ranks of one job side by side.

use crate::run;
use crate::run::Fullest;
use crate::run::Memory;
use crate::run::Run;

use memtrace_format::units::{Nanos, Printable};
use serde::{Serialize, Serializer};

use crate::output;

/// The runs, by rank.
pub struct Job {
    pub runs: Vec<Run>,
}

/// A row for each rank. The first column and the last two are text, and the rest are figures.
pub struct RankTable {
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

impl Job {
    pub fn new(mut runs: Vec<Run>) -> Self {
        runs.sort_by_key(Self::order);
        for same in runs.chunk_by(|a, b| a.rank == b.rank).filter(|same| same.len() > 1) {
            let (count, rank) = (same.len(), same[0].rank);
            output::tell(
                "warning",
                format_args!(
                    "{count} files are of rank {rank}, so they may not be one job; \
                     `memtrace diff` compares two runs"
                ),
            );
        }
        Self { runs }
    }

    /// What the runs are sorted by, stably.
    pub fn order(run: &Run) -> u32 {
        run.rank
    }

    /// `None` unless there are several runs and one has a figure for memory. Of equals, the first.
    pub fn fullest(&self) -> Option<Fullest<'_>> {
        run::fullest(&self.runs).filter(|_| self.runs.len() > 1)
    }

    /// `rank 2`, with the file where that alone would not say which run is meant.
    pub fn label(&self, run: &Run) -> String {
        if self.runs.iter().filter(|other| other.rank == run.rank).count() > 1 {
            format!("rank {} ({})", run.rank, Printable(&run.file))
        } else {
            format!("rank {}", run.rank)
        }
    }

    /// `fullest: rank 2, cuda:2 VRAM peak 50.2 GiB (63.1% of 79.6 GiB)`.
    pub fn verdict(&self) -> Option<String> {
        let Fullest { run, memory, .. } = self.fullest()?;
        let (label, space) = (self.label(run), memory.space.label());
        Some(format!("fullest: {label}, {space} peak {}", memory.peak_of_limit()))
    }

    pub fn comparison(&self) -> RankTable {
        let resources = run::resources_in(&self.runs);
        let peaks = resources.iter().map(|&resource| format!("{} peak", resource.name()));
        let header = ["rank".into(), "time".into()].into_iter().chain(peaks);
        let header = header.chain(["leaks".into(), "ending".into()]).collect();

        let row = |run: &Run| {
            let mut row = vec![run.rank.to_string(), Nanos(run.duration_ns).to_string()];
            row.extend(resources.iter().map(|&resource| {
                run.fullest(resource).map_or_else(|| "-".to_owned(), Memory::peak_with_share)
            }));
            row.push(match run.overview.leaks.len() {
                0 if run.overview.is_conclusive() => "none".into(),
                0 => "too few calls".into(),
                leaks => leaks.to_string(),
            });
            let ran_out = run.overview.out_of_memory.iter().any(|failure| !failure.recovered);

            row.push(if ran_out { "out of memory" } else { run.ending.word() }.into());
            row
        };
        RankTable { header, rows: self.runs.iter().map(row).collect() }
    }
}

impl RankTable {
    pub fn is_figure(&self, column: usize) -> bool {
        (1..self.header.len() - 2).contains(&column)
    }
}

impl Serialize for Job {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Json<'a> {
            runs: &'a [Run],
            fullest: Option<FullestJson<'a>>,
        }
        #[derive(Serialize)]
        struct FullestJson<'a> {
            rank: u32,
            file: &'a str,
            #[serde(flatten)]
            memory: &'a Memory,
        }

        let fullest = (self.fullest()).map(|Fullest { run, memory, .. }| FullestJson {
            rank: run.rank,
            file: &run.file,
            memory,
        });
        Json { runs: &self.runs, fullest }.serialize(serializer)
    }
}
