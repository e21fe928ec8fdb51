//! A simulated card, and a probe.

use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::{self, ThreadId};

use cuda_tests::StandIn;
use cuda_tests::client::{Gpu, memory};
use memtrace::{Probe, ProbeError, Reading, resource_scope};
use test_support::{GIB, MIB, isolated};

use crate::{Exporter, prometheus};

#[test]
fn a_card_has_its_use_peak_limit_owners_times_and_refusals() {
    StandIn::new("total=4GiB").with_cupti().run(|| {
        let exporter = Exporter::with_the_layer();
        resource_scope!("start", {});
        let gpu = Gpu::open(0);
        let _weights = resource_scope!("load", { gpu.alloc(100) });
        resource_scope!("step", sync = deferred, { gpu.spike(50) });
        resource_scope!("next", {});
        assert!(memory::alloc(5 * GIB).is_err());

        let page = exporter.fresh_page();
        let of = |metric| page.count(&format!("{metric}{{resource=\"vram\",device=\"cuda:0\"}}"));
        let memory = ["memory_used_bytes", "memory_peak_bytes", "memory_limit_bytes"].map(of);
        assert_eq!(memory, [100 * MIB, 150 * MIB, 4 * GIB]);
        let refusal =
            ["failed_allocations_total", "failed_allocation_bytes", "failed_allocation_recovered"];
        assert_eq!(refusal.map(of), [1, 5 * GIB, 0]);
        let owner = r#"owner_bytes{resource="vram",device="cuda:0",owner="load"}"#;
        assert_eq!(page.count(owner), 100 * MIB);
        assert_eq!(page.count(r#"scope_vram_peak_bytes{scope="step"}"#), 150 * MIB);
        assert_eq!(page.count(r#"scope_vram_own_peak_bytes{scope="step"}"#), 50 * MIB);
        assert!(page.find(r#"scope_device_elapsed_seconds{scope="step"}"#).is_some(), "{}", page.0);
        prometheus::check_metrics(&page.0);
    });
}

#[test]
fn a_probe_is_read_only_by_scopes_and_its_leak_has_no_time_left_without_a_limit() {
    static USED: AtomicU64 = AtomicU64::new(0);
    struct Arena(ThreadId);

    impl Probe for Arena {
        fn name(&self) -> &'static str {
            "arena"
        }

        fn read(&self) -> Result<Reading, ProbeError> {
            assert_eq!(thread::current().id(), self.0);
            Ok(Reading::new(USED.load(Ordering::Relaxed)))
        }
    }

    let child = isolated(|| {
        let exporter = Exporter::with_the_layer();
        memtrace::register_probe(Arena(thread::current().id()));
        for _ in 0..100 {
            resource_scope!("step", { USED.fetch_add(MIB, Ordering::Relaxed) });
        }
        let page = exporter.fresh_page();
        let space = r#"resource="vram",device="arena""#;
        assert_eq!(page.count(&format!("memory_used_bytes{{{space}}}")), 100 * MIB);
        assert_eq!(page.find(&format!("memory_limit_bytes{{{space}}}")), None);
        assert_eq!(page.count(&format!("leak_per_call_bytes{{{space},scope=\"step\"}}")), MIB);
        assert!(page.value(&format!("leak_time_left_seconds{{{space},scope=\"step\"}}")).is_nan());
    });
    assert_eq!(child.stderr, "");
}
