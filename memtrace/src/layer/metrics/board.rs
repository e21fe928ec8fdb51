//! Hands figures to the exporter, and ends the series that no longer have one.

use std::collections::HashMap;
use std::time::SystemTime;

use metrics::{Key, Level, Metadata, Recorder};

use super::catalog::{Kind, LAST_UPDATE, Metric};
use super::labels::Labels;

static METADATA: Metadata<'static> = Metadata::new("memtrace", Level::INFO, None);

/// The figures of one moment, by the metric's name and the labels.
#[derive(Debug, Default)]
pub(super) struct Sheet(HashMap<(&'static str, Labels), (&'static Metric, f64)>);

impl Sheet {
    /// A figure that is not known makes no series.
    pub(super) fn put(&mut self, metric: &'static Metric, labels: &Labels, value: Option<f64>) {
        let Some(value) = value else { return };
        (self.0.entry((metric.name, labels.clone())))
            .and_modify(|(_, known)| *known = (metric.combine)(*known, value))
            .or_insert((metric, value));
    }
}

/// What the exporter was last given.
#[derive(Debug, Default)]
pub(super) struct Board(Sheet);

impl Board {
    /// Each series is described and registered anew, since the exporter may have only just been
    /// installed. One that has ended is written once more and then left alone, so that an exporter
    /// with an idle timeout can drop it.
    pub(super) fn post(&mut self, sheet: Sheet) {
        let earlier = std::mem::replace(&mut self.0, sheet);
        let current = &self.0.0;
        metrics::with_recorder(|recorder| {
            let metrics: HashMap<_, _> = current.values().map(|&(it, _)| (it.name, it)).collect();
            for metric in metrics.into_values() {
                describe(recorder, metric);
            }
            for (series, &(metric, _)) in &earlier.0 {
                if let Kind::Gauge { once_gone } = metric.kind
                    && !current.contains_key(series)
                {
                    describe(recorder, metric);
                    write(recorder, metric, &series.1, once_gone);
                }
            }
            for ((_, labels), &(metric, value)) in current {
                write(recorder, metric, labels, value);
            }
            // Last, so that it vouches for the rest.
            if let Ok(now) = SystemTime::UNIX_EPOCH.elapsed() {
                describe(recorder, &LAST_UPDATE);
                write(recorder, &LAST_UPDATE, &Labels::default(), now.as_secs_f64());
            }
        });
    }
}

/// Without a unit, which some exporters would add to a name that has it already.
fn describe(recorder: &dyn Recorder, metric: &Metric) {
    let (name, help) = (metric.name.into(), metric.help.into());
    match metric.kind {
        Kind::Counter => recorder.describe_counter(name, None, help),
        Kind::Gauge { .. } => recorder.describe_gauge(name, None, help),
    }
}

fn write(recorder: &dyn Recorder, metric: &Metric, labels: &Labels, value: f64) {
    let key = Key::from_parts(metric.name, labels.to_vec());
    match metric.kind {
        Kind::Counter => recorder.register_counter(&key, &METADATA).absolute(value as u64),
        Kind::Gauge { .. } => recorder.register_gauge(&key, &METADATA).set(value),
    }
}
