//! Adds reports up as they come.

use std::sync::Arc;

use crossbeam_utils::CachePadded;
use tracing::{Dispatch, Event, Subscriber};
use tracing_subscriber::layer::{Context, Layer};

use super::{background, out_of_memory};
use crate::analysis::device_time::DeviceTimes;
use crate::analysis::latest::Latest;
use crate::analysis::overview::Overview;
use crate::analysis::run;
use crate::analysis::shard::{self, SHARDS, Shard};
use crate::analysis::sighting::Sightings;
use crate::analysis::tree::Tree;
use crate::base::sync::PerProcess;
use crate::base::{guard, rank};
use crate::model::ending::Ending;
use crate::model::record::Record;
use crate::model::report::Report;
use crate::publish::sink::{self, Sink};
use crate::publish::{device_times, silenced};

/// Adds reports up into a tree of scopes and finds leaks, in bounded memory. Clones share it.
///
/// The first time that a leak is clear, it also says so on standard error, since a job that leaks
/// may never get to read its summary. In a forked child it starts again from nothing.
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
#[derive(Clone, Debug)]
pub struct Summary(Arc<Shared>);

#[derive(Debug, Default)]
struct Shared {
    stripes: [CachePadded<PerProcess<Stripe>>; SHARDS],
    /// Taken after a shard's lock, never before.
    tree: PerProcess<Tree>,
    device_times: PerProcess<DeviceTimes>,
    /// Whether it leaves the warnings of leaks to others.
    is_silent: bool,
}

/// What the threads that share one lock have reported.
#[derive(Debug, Default)]
struct Stripe {
    shard: Shard,
    sightings: Sightings,
}

impl Default for Summary {
    fn default() -> Self {
        Self::new()
    }
}

impl Summary {
    /// An empty summary.
    pub fn new() -> Self {
        out_of_memory::record_and_print();
        Self(Arc::default())
    }

    /// The run so far: its peaks, every scope that has finished, failed allocations and leaks.
    pub fn overview(&self) -> Overview {
        device_times::publish_ready();
        guard::on_behalf(|| self.overview_with(out_of_memory::present(Ending::here()).records()))
    }

    /// The overview of the reports so far, in a process whose `present` is as these records say.
    pub(crate) fn overview_with<'a>(
        &self,
        present: impl IntoIterator<Item = Record<'a>>,
    ) -> Overview {
        guard::on_behalf(|| {
            let (mut latest, mut seen) = (Latest::default(), Sightings::default());
            present.into_iter().for_each(|record| latest.add(record));
            // With every lock held, no report is on its way from a shard to the tree.
            let stripes = self.0.stripes.each_ref().map(|shard| shard.lock());
            let tree = shard::settled(&self.0.tree.lock(), stripes.iter().map(|it| &it.shard));
            for stripe in &stripes {
                seen.merge(&stripe.sightings);
            }
            drop(stripes);
            run::overview(&tree, seen, &self.0.device_times.lock(), &latest)
        })
    }
}

/// For a layer that keeps a summary of its own.
#[cfg(feature = "metrics")]
impl Summary {
    /// One that prints nothing.
    pub(super) fn silent() -> Self {
        out_of_memory::record();
        Self(Arc::new(Shared { is_silent: true, ..Shared::default() }))
    }

    #[inline]
    pub(super) fn add(&self, record: Record<'_>) {
        self.0.accept(record);
    }
}

impl Sink for Shared {
    /// Only reports and device times count: for the rest, [`Summary::overview`] puts in the present.
    #[inline]
    fn accept(&self, record: Record<'_>) -> Option<String> {
        let report = match record {
            Record::Report(report) => report,
            Record::DeviceTime(time) => {
                self.device_times.lock().add(time);
                return None;
            }
            _ => return None,
        };
        background::note_call_end();
        let stripe = &mut *self.stripes[shard::index_for(report)].lock();
        stripe.sightings.add(report);
        if stripe.shard.absorbs(report) { None } else { self.pass_on(report, &mut stripe.shard) }
    }
}

impl Shared {
    /// Gives the warnings of the leaks that the report makes clear.
    #[inline(never)]
    fn pass_on(&self, report: &Report, shard: &mut Shard) -> Option<String> {
        let mut tree = self.tree.lock();
        let row = shard.pass_on(report, &mut tree)?;
        if self.is_silent {
            return None;
        }
        let warning = |leak| {
            let rank = rank::prefix();
            format!("{rank}memtrace: memory keeps rising\n{rank}{leak}\n")
        };
        tree.leaks_to_warn_of(row).into_iter().map(warning).reduce(|all, next| all + &next)
    }
}

impl<S: Subscriber> Layer<S> for Summary {
    fn on_register_dispatch(&self, subscriber: &Dispatch) {
        silenced::check(subscriber);
    }

    #[inline]
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        sink::claim(event, &self.0);
    }
}
