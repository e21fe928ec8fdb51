//! `layer::Metrics`, read through Prometheus's exporter and by a real Prometheus.

#[cfg(target_os = "linux")]
mod devices;
mod figures;
mod host_program;
mod labels;
mod prometheus;

use std::thread;
use std::time::{Duration, Instant, SystemTime};

use memtrace::layer::Metrics;
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use tracing_subscriber::prelude::*;

#[global_allocator]
static ALLOC: memtrace::Allocator = memtrace::Allocator::system();

/// Asks until there is an answer.
#[track_caller]
fn wait_for<T>(what: &str, mut answer: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_mins(2);
    loop {
        if let Some(answer) = answer() {
            return answer;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(100));
    }
}

/// The process's global exporter.
struct Exporter(PrometheusHandle);

impl Exporter {
    fn install() -> Self {
        Self(PrometheusBuilder::new().install_recorder().unwrap())
    }

    fn with_the_layer() -> Self {
        let exporter = Self::install();
        tracing_subscriber::registry().with(Metrics::new()).init();
        exporter
    }

    /// A page of which every figure was read after this call began.
    fn fresh_page(&self) -> Page {
        let mut after = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
        // The first update may have read its figures earlier.
        for _ in 0..2 {
            after = wait_for("an update", || {
                let updated = Page(self.0.render()).find("last_update_timestamp_seconds");
                updated.filter(|&updated| updated > after)
            });
        }
        Page(self.0.render())
    }
}

/// What Prometheus would scrape. Series are named without `memtrace_`.
struct Page(String);

impl Page {
    /// Each series that starts with `prefix`, and its value.
    fn all(&self, prefix: &str) -> Vec<(&str, f64)> {
        let lines = self.0.lines().filter_map(|line| line.strip_prefix("memtrace_"));
        let series =
            lines.filter(|line| line.starts_with(prefix)).filter_map(|it| it.rsplit_once(' '));
        series.map(|(series, value)| (series, value.parse().unwrap())).collect()
    }

    fn find(&self, series: &str) -> Option<f64> {
        self.all(series).into_iter().find(|&(name, _)| name == series).map(|(_, value)| value)
    }

    #[track_caller]
    fn value(&self, series: &str) -> f64 {
        self.find(series).unwrap_or_else(|| panic!("no {series} in\n{}", self.0))
    }

    /// A value that is a whole number.
    #[track_caller]
    fn count(&self, series: &str) -> u64 {
        let value = self.value(series);
        assert!(value >= 0.0 && value.fract() == 0.0, "{series} is {value}");
        value as u64
    }

    fn sum(&self, prefix: &str) -> u64 {
        self.all(prefix).iter().map(|&(_, value)| value as u64).sum()
    }
}

fn block(bytes: u64) -> Vec<u8> {
    std::hint::black_box(vec![1; bytes as usize])
}
