//! Adds reports up as they come.

use std::collections::HashSet;
use std::sync::Arc;

use crossbeam_utils::CachePadded;
use memtrace_analysis::counts::{Facts, SHARDS, Shard, Tree, shard_of};
use memtrace_analysis::latest::Latest;
use memtrace_analysis::leaks::alarm::Alarm;
use memtrace_analysis::overview::Overview;
use memtrace_core::base::guard::{self, Own, Unmetered};
use memtrace_core::base::sync::{Lock, PerProcess};
use memtrace_core::base::{clock, env, fork, rank, stderr};
use memtrace_format::ending::Ending;
use memtrace_format::history::History;
use memtrace_format::record::Record;
use memtrace_format::report::Report;
use tracing::{Dispatch, Event, Subscriber};
use tracing_subscriber::layer::{Context, Layer};

use super::background::{self, Registration, Task};
use super::pace::Pace;
use super::{out_of_memory, run};
use crate::meter::present;
use crate::publish::sink::{self, Sink};
use crate::publish::{device_times, silenced};

/// Adds reports up into a tree of scopes and finds leaks, in bounded memory. Clones share it.
///
/// A job that leaks may never get to read its summary, so memtrace's thread also prints `RISING` on
/// standard error, once for each rise. In a forked child it starts again from nothing.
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
pub struct Summary(
    Arc<Shared>,
    /// Apart from the rest, which memtrace's thread may hold a moment longer than the last clone.
    #[expect(dead_code, reason = "it is held")]
    Arc<run::Part>,
);

#[derive(Debug)]
struct Shared {
    shards: [CachePadded<PerProcess<Own<Shard>>>; SHARDS],
    /// Taken after a shard's lock, never before.
    tree: PerProcess<Own<Tree>>,
    /// Only memtrace's thread takes it.
    alarm: PerProcess<Own<(Alarm, Pace)>>,
    registration: Lock<Option<Registration>>,
}

impl Shared {
    fn new() -> Arc<Self> {
        let _unmetered = Unmetered::begin();
        let (shards, tree, alarm, registration) = Default::default();
        Arc::new(Self { shards, tree, alarm, registration })
    }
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
        Self(Shared::new(), Arc::new(run::Part::of_a_summary()))
    }

    /// The run so far: its peaks, every scope that has finished, failed allocations and leaks.
    pub fn overview(&self) -> Overview {
        device_times::publish_ready();
        guard::on_behalf(background::read_the_host);
        guard::on_behalf(|| self.overview_with(out_of_memory::present(Ending::here()).records()))
    }

    /// Stops looking for memory that rises, once the run is over.
    pub(crate) fn stop(&self) {
        let registration = self.0.registration.lock().take();
        drop(registration);
    }

    /// The overview of the reports so far, in a process whose `present` is as these records say.
    pub(crate) fn overview_with<'a>(
        &self,
        present: impl IntoIterator<Item = Record<'a>>,
    ) -> Overview {
        guard::on_behalf(|| {
            let (facts, mut latest) = (self.0.facts(), Latest::default());
            let is_ours = is_of(&facts);
            for record in present {
                if !matches!(record, Record::History(history) if !is_ours(history)) {
                    latest.add(record);
                }
            }
            memtrace_analysis::overview_of(&facts, &latest)
        })
    }
}

/// Tells the owners of this summary's scopes from those of another's, as in tests that run side by side.
fn is_of(facts: &Facts) -> impl Fn(&History) -> bool {
    fn outermost(path: &str) -> &str {
        path.split('/').next().unwrap_or(path)
    }
    let ours = run::has_several_summaries()
        .then(|| facts.rows.iter().map(|row| outermost(&row.path)).collect::<HashSet<_>>());
    move |history| ours.as_ref().is_none_or(|ours| ours.contains(outermost(&history.path)))
}

/// For a layer that keeps a summary of its own.
#[cfg(feature = "metrics")]
impl Summary {
    /// One that prints nothing.
    pub(super) fn silent() -> Self {
        out_of_memory::record();
        Self(Shared::new(), Arc::new(run::Part::new()))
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
        match record {
            Record::Report(report) => self.add(report),
            Record::DeviceTime(time) => self.tree.lock().0.add_device_time(time),
            _ => {}
        }
        None
    }
}

impl Shared {
    #[inline]
    fn add(&self, report: &Report) {
        background::note_call_end();
        let shard = &mut self.shards[shard_of(report)].lock().0;
        if !shard.absorbs(report) {
            shard.pass_on(report, &mut self.tree.lock().0);
        }
    }

    fn facts(&self) -> Facts {
        // With every lock held, no report is on its way from a shard to the tree.
        let shards = self.shards.each_ref().map(|shard| shard.lock());
        Facts::of(&self.tree.lock().0, shards.iter().map(|shard| &shard.0))
    }
}

impl Task for Shared {
    fn beat(&self, _: bool) {
        let (alarm, pace) = &mut self.alarm.lock().0;
        let start_ns = clock::now_ns();
        // A child that inherited a lock held would start that part again, unlike the rest.
        let Some(facts) =
            pace.allows_update(start_ns).then(|| fork::postponed(|| self.facts())).flatten()
        else {
            return;
        };
        let mut latest = Latest::default();
        present::histories()
            .into_iter()
            .filter(is_of(&facts))
            .for_each(|it| latest.add_history(it));
        present::sample_of_ledgers().inspect(|sample| latest.add(Record::Sample(sample)));
        for rise in alarm.news(&facts, &latest) {
            stderr::write(&format!("{}{rise}\n", rank::prefix()));
        }
        pace.note_update(start_ns, clock::now_ns(), facts.rows.len());
    }
}

impl<S: Subscriber> Layer<S> for Summary {
    fn on_register_dispatch(&self, subscriber: &Dispatch) {
        silenced::check(subscriber);
        if !env::is_off() {
            let task = Arc::<Shared>::downgrade(&self.0);
            self.0.registration.lock().get_or_insert_with(|| background::register(task));
        }
    }

    #[inline]
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        sink::claim(event, &self.0);
    }
}
