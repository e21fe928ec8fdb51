use memtrace::layer::Collector;
use memtrace::{resource_scope, track_resources};
use tracing_subscriber::prelude::*;

#[track_resources(name = "scope_at_debug", level = "debug")]
fn outer() {
    resource_scope!("scope_at_info", { resource_scope!("scope_at_warn", level = "warn", {}) });
}

fn main() {
    let collector = Collector::new();
    tracing::subscriber::with_default(tracing_subscriber::registry().with(collector.clone()), outer);
    for report in collector.reports() {
        println!("{}", report.path);
    }
}
