//! Adds reports up as they come.

use std::sync::Arc;

use tracing::{Event, Subscriber};
use tracing_subscriber::layer::{Context, Layer};

use crate::analysis::overview::Overview;
use crate::analysis::shard::Shard;
use crate::analysis::tree::Analysis;
use crate::base::sync::Lock;
use crate::base::{rank, sys, thread};
use crate::meter::heap;
use crate::model::report::Report;
use crate::publish::event;
use crate::scope;

const SHARDS: usize = 32;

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
    shards: [OwnCacheLine<Lock<Shard>>; SHARDS],
    /// Taken after a shard's lock, never before.
    analysis: Lock<Analysis>,
}

#[derive(Debug, Default)]
#[repr(align(128))]
struct OwnCacheLine<T>(T);

impl Summary {
    /// An empty summary.
    pub fn new() -> Self {
        Self::default()
    }

    /// Every scope that has finished so far, and the leaks.
    pub fn overview(&self) -> Overview {
        heap::on_behalf(|| {
            for OwnCacheLine(shard) in &self.0.shards {
                shard.lock().pass_all_on(&mut self.0.analysis.lock());
            }
            let mut analysis = self.0.analysis.lock();
            analysis.set_live(&scope::live_bytes_by_path());
            analysis.overview()
        })
    }

    #[inline]
    fn add(&self, report: &Report) {
        let mut shard = self.0.shards[thread::number() as usize % SHARDS].0.lock();
        if shard.absorbs(report) {
            return;
        }
        let leaks = shard.pass_on(report, &mut self.0.analysis.lock());
        drop(shard);
        for leak in leaks {
            let rank = rank::prefix();
            sys::write_stderr(&format!("{rank}memtrace: memory keeps rising\n{rank}{leak}\n"));
        }
    }
}

impl<S: Subscriber> Layer<S> for Summary {
    #[inline]
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        event::with_report(event, |report| self.add(report));
    }
}
