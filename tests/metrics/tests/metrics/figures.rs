//! Each metric has the right value, and a true one when its subject is gone.

use std::thread;
use std::time::Duration;

use memtrace::layer::{Metrics, Summary};
use memtrace::resource_scope;
use test_support::{GIB, MIB, isolated};
use tracing_subscriber::prelude::*;

use crate::{Exporter, block};

#[test]
fn memory_and_owners_stay_fresh_inside_one_long_scope() {
    isolated(|| {
        let exporter = Exporter::with_the_layer();
        let _scope = resource_scope!("load");
        let owner = r#"owner_bytes{resource="heap",owner="load/weights"}"#;
        let weights = resource_scope!("weights", { block(64 * MIB) });
        let page = exporter.fresh_page();
        assert_eq!(page.count(owner), 64 * MIB);
        for resource in ["heap", "rss"] {
            let [used, peak, limit] = ["used", "peak", "limit"]
                .map(|it| page.count(&format!("memory_{it}_bytes{{resource=\"{resource}\"}}")));
            assert!(64 * MIB <= used && 64 * MIB <= peak && peak < limit, "{}", page.0);
        }
        // Which owner has the few small blocks beside the weights depends on the sample.
        assert!(page.sum(r#"owner_bytes{resource="heap","#) > 64 * MIB, "{}", page.0);

        drop(weights);
        let page = exporter.fresh_page();
        assert_eq!(page.count(owner), 0);
        assert!(page.count(r#"memory_used_bytes{resource="heap"}"#) < 8 * MIB);
        assert!(page.count(r#"memory_peak_bytes{resource="heap"}"#) >= 64 * MIB);
    });
}

#[test]
fn a_scopes_figures_are_the_summarys() {
    isolated(|| {
        let (exporter, summary) = (Exporter::install(), Summary::new());
        tracing_subscriber::registry().with(summary.clone()).with(Metrics::new()).init();
        for step in 1..=6 {
            resource_scope!("step", {
                drop(block(step * MIB));
                thread::sleep(Duration::from_millis(step));
            });
            resource_scope!("thinned", every = 3, {});
        }
        let (page, overview) = (exporter.fresh_page(), summary.overview());
        let of = |scope: &str, metric: &str| format!("scope_{metric}{{scope=\"{scope}\"}}");
        assert_eq!(page.count(&of("step", "calls_total")), 6);
        assert_eq!(page.count(&of("step", "heap_peak_bytes")), 6 * MIB);
        assert_eq!(page.count(&of("thinned", "calls_total")), 6);
        assert_eq!(page.count(&of("thinned", "reports_total")), 2);
        let stats = overview.scope("step").unwrap();
        let times = ["elapsed_seconds", "median_seconds", "p99_seconds"]
            .map(|metric| Some((page.value(&of("step", metric)) * 1e9).round() as u64));
        assert_eq!(times, [stats.total_ns, stats.median_ns, stats.p99_ns]);
        assert_eq!(page.all("scope_vram"), [], "what is not known is absent");
    });
}

#[test]
fn failed_allocations_are_counted_from_zero() {
    isolated(|| {
        let exporter = Exporter::with_the_layer();
        let count = r#"failed_allocations_total{resource="heap"}"#;
        assert_eq!(exporter.fresh_page().count(count), 0);
        for failures in 1..=2 {
            let bytes = failures * GIB * GIB;
            assert!(
                std::hint::black_box(Vec::<u8>::new()).try_reserve_exact(bytes as usize).is_err()
            );
            resource_scope!("goes_on", {});
            let page = exporter.fresh_page();
            assert_eq!(page.count(count), failures);
            assert_eq!(page.count(r#"failed_allocation_bytes{resource="heap"}"#), bytes);
            assert_eq!(page.count(r#"failed_allocation_recovered{resource="heap"}"#), 1);
        }
    });
}

#[test]
fn a_leak_has_its_rate_owner_and_time_left_until_the_verdict_is_withdrawn() {
    let child = isolated(|| {
        let exporter = Exporter::with_the_layer();
        let [bytes, rate, time_left] = ["bytes", "per_call_bytes", "time_left_seconds"]
            .map(|it| format!("leak_{it}{{resource=\"heap\",scope=\"step\"}}"));
        let owner = r#"leak_owner_bytes{resource="heap",scope="step",owner="step/forward"}"#;
        let mut kept = Vec::with_capacity(100);
        for _ in 0..100 {
            resource_scope!("step", { kept.push(resource_scope!("forward", { block(MIB) })) });
        }
        let page = exporter.fresh_page();
        assert_eq!((page.count(&rate), page.count(owner)), (MIB, 100 * MIB));
        assert!((90 * MIB..110 * MIB).contains(&page.count(&bytes)), "{}", page.0);
        assert!(page.value(&time_left).is_normal(), "{}", page.0);

        kept.clear();
        for _ in 0..100 {
            resource_scope!("step", { drop(resource_scope!("forward", { block(MIB) })) });
        }
        let page = exporter.fresh_page();
        assert_eq!([&bytes, &rate, owner].map(|series| page.count(series)), [0; 3]);
        assert!(page.value(&time_left) > f64::MAX, "{}", page.0);
    });
    assert_eq!(child.stderr, "", "warnings are the summary's to give");
}
