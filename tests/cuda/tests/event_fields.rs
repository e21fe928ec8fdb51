//! The name and the type of every field of every event. Programs are written against these.

#![cfg(target_os = "linux")]

use std::fmt::Debug;
use std::sync::{Arc, Mutex};

use cuda_tests::StandIn;
use cuda_tests::client::{Gpu, memory};
use memtrace::{Monitor, resource_scope};
use tracing::field::{Field, Visit};
use tracing::{Event, Subscriber};
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::prelude::*;

#[global_allocator]
static ALLOC: memtrace::Allocator = memtrace::Allocator::system();

/// An event's target, and its fields as `name: type`, or `name: -` where one is absent.
type Signature = (String, Vec<String>);

#[derive(Clone, Default)]
struct Signatures(Arc<Mutex<Vec<Signature>>>);

impl Signatures {
    /// The fields of the last event with this target.
    fn of(&self, target: &str) -> String {
        let events = self.0.lock().unwrap();
        events.iter().rfind(|(its, _)| its == target).unwrap().1.join(", ")
    }
}

struct Types(Vec<&'static str>);

impl Visit for Types {
    fn record_bool(&mut self, field: &Field, _: bool) {
        self.0[field.index()] = "bool";
    }

    fn record_i64(&mut self, field: &Field, _: i64) {
        self.0[field.index()] = "i64";
    }

    fn record_u64(&mut self, field: &Field, _: u64) {
        self.0[field.index()] = "u64";
    }

    fn record_f64(&mut self, field: &Field, _: f64) {
        self.0[field.index()] = "f64";
    }

    fn record_str(&mut self, field: &Field, _: &str) {
        self.0[field.index()] = "str";
    }

    fn record_debug(&mut self, field: &Field, _: &dyn Debug) {
        self.0[field.index()] = "debug";
    }
}

impl<S: Subscriber> Layer<S> for Signatures {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut types = Types(vec!["-"; event.fields().count()]);
        event.record(&mut types);
        let fields = event.fields().zip(types.0).map(|(name, kind)| format!("{name}: {kind}"));
        self.0.lock().unwrap().push((event.metadata().target().to_owned(), fields.collect()));
    }
}

const CALL: &str = "message: debug, scope: str, path: str, elapsed_ns: u64, outcome: str, \
    calls: u64, rank: u64, heap_delta_bytes: i64, heap_peak_delta_bytes: u64, heap_allocs: u64, \
    heap_estimated: -, process_heap_bytes: u64, process_heap_peak_bytes: u64, \
    vram_own_delta_bytes: i64, vram_own_peak_bytes: u64, vram_allocs: u64";
const HOST: &str =
    "rss_bytes: u64, rss_delta_bytes: i64, rss_peak_bytes: u64, rss_peak_exact: bool";
const DEVICE: &str = "device: str, vram_total_bytes: u64, vram_delta_bytes: i64, \
    vram_current_bytes: u64, vram_peak_bytes: u64, vram_delta_pct: f64, vram_current_pct: f64, \
    vram_peak_pct: f64, vram_reserved_bytes: u64, vram_device_used_bytes: u64, \
    vram_device_process_bytes: u64, vram_managed_bytes: u64, vram_source: str, \
    vram_peak_exact: bool, synced: bool, memtrace_waited_for: -";
const SUBJECT: &str = "message: debug, scope: str, path: str, rank: u64";
const BREACH: &str = "budget: str, device: str, value: f64, limit: f64, unit: str";
const USERS: &str = "epoch: i64, lr: f64, name: str, done: bool";

/// Makes two calls of a scope with these options, and cancels each, so that no field is absent
/// but what was waited for.
macro_rules! cancelled_twice {
    ($($options:tt)*) => {
        for _ in 0..2 {
            let future = std::pin::pin!(resource_scope!("step", every = 2, $($options)*, async {
                std::future::pending::<()>().await;
            }));
            let mut context = std::task::Context::from_waker(std::task::Waker::noop());
            assert!(future.poll(&mut context).is_pending());
        }
    };
}

#[test]
fn every_field_keeps_its_name_and_its_type() {
    StandIn::new("devices=2").with_cupti().with_nvml().env("MEMTRACE_RANK", "0").run(|| {
        let events = Signatures::default();
        tracing_subscriber::registry().with(events.clone()).init();
        resource_scope!("start", {});
        let hold = |ordinal| (Gpu::open(ordinal).alloc(8), memory::alloc_managed(1).unwrap());
        let _held = [0, 1].map(hold);

        cancelled_twice!(fast);
        assert_eq!(events.of("memtrace"), CALL);

        cancelled_twice!(
            budget(vram = "1 MiB"),
            fields(epoch = 1, lr = 0.5, name = "a", done = true)
        );
        assert_eq!(events.of("memtrace"), [CALL, HOST, DEVICE, USERS].join(", "));
        assert_eq!(events.of("memtrace::device"), [SUBJECT, DEVICE].join(", "));
        assert_eq!(events.of("memtrace::budget"), [SUBJECT, BREACH].join(", "));

        resource_scope!("deferred", sync = deferred, {});
        // A scope waits only for its thread's device.
        resource_scope!("later", device = 1, {});
        assert!(events.of("memtrace").ends_with("synced: bool, memtrace_waited_for: str"));
        assert_eq!(
            events.of("memtrace::device_time"),
            [SUBJECT, "device: str, device_elapsed_ns: u64"].join(", ")
        );

        memtrace::log_gpu_memory("now");
        assert_eq!(events.of("memtrace::log"), "message: debug");

        Monitor::every(1).unwrap().after_iter("train", 0);
        // A machine without swap has no percentage of it.
        assert_eq!(
            events.of("memtrace::monitor").replace("_pct: -", "_pct: f64"),
            "message: debug, phase: str, index: u64, rank: u64, memory_total_bytes: u64, \
             memory_used_bytes: u64, memory_used_pct: f64, memory_available_bytes: u64, \
             memory_available_pct: f64, swap_total_bytes: u64, swap_used_bytes: u64, \
             swap_used_pct: f64, swap_available_bytes: u64, swap_available_pct: f64, \
             rss_bytes: u64, process_heap_bytes: u64"
        );
    });
}
