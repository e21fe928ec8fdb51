//! Adds reports up as they come.

use std::sync::Arc;

use tracing::{Event, Subscriber};
use tracing_subscriber::layer::{Context, Layer};

use crate::meter::heap;
use crate::report::Report;
use crate::summary::analysis::Analysis;
use crate::summary::{Leak, Overview};
use crate::sync::Lock;
use crate::{event, rank, scope, sys, thread};

/// One lock for all threads costs a microsecond a call as soon as two contend for it. So a thread
/// gathers reports in a shard, and takes the shared lock for a batch.
const SHARDS: usize = 32;
const BATCH: usize = 64;
/// A slow loop's reports are passed on one by one, so that its leak warning is not late.
const MAX_BATCH_AGE_NS: u64 = 1_000_000;

/// Adds reports up into a tree of scopes and finds leaks, in bounded memory. Clones share it.
///
/// The first time that a leak is clear, it also says so on standard error, since a job that leaks
/// may never get to read its summary.
///
/// ```
/// use tracing_subscriber::prelude::*;
///
/// let summary = memtrace::layer::Summary::new();
/// let _subscriber = tracing_subscriber::registry().with(summary.clone()).set_default();
///
/// for _ in 0..3 {
///     memtrace::resource_scope!("step", {});
/// }
///
/// let overview = summary.overview();
/// assert_eq!(overview.scope("step").unwrap().calls, 3);
/// assert!(overview.leaks.is_empty());
/// println!("{overview}");
/// ```
#[derive(Clone, Debug, Default)]
pub struct Summary(Arc<Shared>);

#[derive(Debug, Default)]
struct Shared {
    shards: [Shard; SHARDS],
    analysis: Lock<Analysis>,
}

#[derive(Debug, Default)]
#[repr(align(128))]
struct Shard(Lock<Batch>);

#[derive(Debug, Default)]
struct Batch {
    reports: Vec<Report>,
    /// When the last batch was passed on, by its last report's clock.
    passed_on_ns: u64,
}

impl Summary {
    /// An empty summary.
    pub fn new() -> Self {
        Self::default()
    }

    /// Every scope that has finished so far, and the leaks.
    pub fn overview(&self) -> Overview {
        heap::on_behalf(|| {
            let take = |shard: &Shard| std::mem::take(&mut shard.0.lock().reports);
            let mut waiting: Vec<_> = self.0.shards.iter().flat_map(take).collect();
            waiting.sort_by_key(|report| report.start_ns + report.elapsed_ns);
            let mut analysis = self.0.analysis.lock();
            for report in &waiting {
                analysis.add(report);
            }
            analysis.set_live(&scope::live_bytes_by_path());
            analysis.overview()
        })
    }

    #[inline]
    fn add(&self, report: &Report) {
        let mut batch = self.0.shards[thread::number() as usize % SHARDS].0.lock();
        let end_ns = report.start_ns + report.elapsed_ns;
        if batch.reports.len() < BATCH && end_ns < batch.passed_on_ns + MAX_BATCH_AGE_NS {
            // Its fields are of no use here, and may be large.
            batch.reports.push(report.without_fields());
            return;
        }

        let mut leaks = Vec::new();
        let mut analysis = self.0.analysis.lock();
        for report in batch.reports.iter().chain([report]) {
            leaks.extend(analysis.add_and_watch(report));
        }
        drop(analysis);
        batch.reports.clear();
        batch.passed_on_ns = end_ns;
        drop(batch);
        leaks.iter().for_each(warn);
    }
}

fn warn(leak: &Leak) {
    let rank = rank::prefix();
    sys::write_stderr(&format!("{rank}memtrace: memory keeps rising\n{rank}{leak}\n"));
}

impl<S: Subscriber> Layer<S> for Summary {
    #[inline]
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        event::with_report(event, |report| self.add(report));
    }
}
