//! Keeps hot loops off the summary's shared lock, which costs a microsecond a call once two threads
//! contend for it.
//!
//! A thread adds a hot scope's reports up by itself. It passes the totals on with one report a
//! millisecond, or sooner if memory has moved, and only those reports are sampled for leaks.

use std::borrow::Cow;

use crate::analysis::leak;
use crate::analysis::overview::Leak;
use crate::analysis::totals::Totals;
use crate::analysis::tree::Analysis;
use crate::model::report::Report;

/// A scope's first reports are all passed on, so that a short run loses no sample.
const REPORTS_UNTIL_HOT: u32 = 256;
const MAX_AGE_NS: u64 = 1_000_000;
const MAX_MOVE_BYTES: u64 = leak::MIN_BYTES / 2;
const MAX_PATHS: usize = 128;

#[derive(Debug, Default)]
pub(crate) struct Shard {
    /// Apart from `gathered`, so that the search reads few cache lines.
    paths: Vec<&'static str>,
    gathered: Vec<Gathered>,
}

#[derive(Debug, Default)]
struct Gathered {
    totals: Totals,
    passed_on: u32,
    /// The start of the last report to be passed on, and its heap and resident set.
    start_ns: u64,
    levels: [u64; 2],
}

#[inline]
fn levels(report: &Report) -> [u64; 2] {
    [report.process_heap_entry_bytes.unwrap_or(0), report.rss_bytes.unwrap_or(0)]
}

impl Shard {
    /// Paths are interned, so equal ones have the same address.
    #[inline]
    fn index_of(&self, path: &str) -> Option<usize> {
        self.paths.iter().position(|&known| std::ptr::eq(known, path))
    }

    /// Adds the report up here, unless it has to be passed on.
    #[inline]
    pub(crate) fn absorbs(&mut self, report: &Report) -> bool {
        let Some(index) = self.index_of(&report.path) else { return false };
        let (gathered, now) = (&mut self.gathered[index], levels(report));
        let absorbs = gathered.passed_on >= REPORTS_UNTIL_HOT
            && report.devices.is_empty()
            && report.start_ns < gathered.start_ns + MAX_AGE_NS
            && now
                .iter()
                .zip(gathered.levels)
                .all(|(now, then)| now.abs_diff(then) < MAX_MOVE_BYTES);
        if absorbs {
            gathered.totals.add(report);
        }
        absorbs
    }

    /// Passes on the report and what was gathered before it. Gives the leaks to warn of.
    pub(crate) fn pass_on(&mut self, report: &Report, analysis: &mut Analysis) -> Vec<Leak> {
        if let Cow::Borrowed(path) = report.path {
            let index = self.index_of(path).unwrap_or_else(|| {
                if self.paths.len() == MAX_PATHS {
                    self.pass_all_on(analysis);
                    *self = Self::default();
                }
                self.paths.push(path);
                self.gathered.push(Gathered::default());
                self.paths.len() - 1
            });
            let gathered = &mut self.gathered[index];
            analysis.merge(path, &std::mem::take(&mut gathered.totals));
            gathered.passed_on = gathered.passed_on.saturating_add(1);
            (gathered.start_ns, gathered.levels) = (report.start_ns, levels(report));
        }
        analysis.add_and_watch(report)
    }

    pub(crate) fn pass_all_on(&mut self, analysis: &mut Analysis) {
        for (path, gathered) in self.paths.iter().zip(&mut self.gathered) {
            analysis.merge(path, &std::mem::take(&mut gathered.totals));
        }
    }
}
