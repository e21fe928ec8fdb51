//! Adds reports up as they come.

use std::sync::Arc;

use crossbeam_utils::CachePadded;
use tracing::{Event, Subscriber};
use tracing_subscriber::layer::{Context, Layer};

use crate::analysis::overview::Overview;
use crate::analysis::shard::{self, SHARDS, Shard};
use crate::analysis::tree::Tree;
use crate::base::sync::Lock;
use crate::base::{guard, rank};
use crate::meter::present;
use crate::model::record::Record;
use crate::model::report::Report;
use crate::publish::sink::{self, Sink};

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
    shards: [CachePadded<Lock<Shard>>; SHARDS],
    /// Taken after a shard's lock, never before.
    tree: Lock<Tree>,
}

impl Summary {
    /// An empty summary.
    pub fn new() -> Self {
        Self::default()
    }

    /// Every scope that has finished so far, and the leaks.
    pub fn overview(&self) -> Overview {
        guard::on_behalf(|| {
            // With every lock held, no report is on its way from a shard to the tree.
            let shards = self.0.shards.each_ref().map(|shard| shard.lock());
            let tree = shard::settled(&self.0.tree.lock(), shards.iter().map(|shard| &**shard));
            drop(shards);
            tree.overview(Some(&present::end().heap_live_bytes))
        })
    }
}

impl Sink for Shared {
    /// Only reports count: an overview depends on no other record but the end, for which
    /// [`Summary::overview`] puts in the present.
    #[inline]
    fn accept(&self, record: Record<'_>) -> Option<String> {
        let Record::Report(report) = record else { return None };
        let mut shard = self.shards[shard::index_for(report)].lock();
        if shard.absorbs(report) { None } else { self.pass_on(report, &mut shard) }
    }
}

impl Shared {
    /// Gives the warnings of the leaks that the report makes clear.
    #[inline(never)]
    fn pass_on(&self, report: &Report, shard: &mut Shard) -> Option<String> {
        let mut tree = self.tree.lock();
        let row = shard.pass_on(report, &mut tree)?;
        let warning = |leak| {
            let rank = rank::prefix();
            format!("{rank}memtrace: memory keeps rising\n{rank}{leak}\n")
        };
        tree.leaks_to_warn_of(row).into_iter().map(warning).reduce(|all, next| all + &next)
    }
}

impl<S: Subscriber> Layer<S> for Summary {
    #[inline]
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        sink::claim(event, &self.0);
    }
}
