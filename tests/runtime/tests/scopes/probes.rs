//! Devices behind the `Probe` seam. Each test registers one, and so has a process of its own.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use memtrace::{Budget, Probe, ProbeError, Reading, Snapshot, VramSource, measure, resource_scope};
use test_support::{Events, isolated, isolated_with};

static IN_USE: AtomicU64 = AtomicU64::new(0);
static MARK: AtomicU64 = AtomicU64::new(0);
static READS: AtomicU64 = AtomicU64::new(0);
static SYNCS: AtomicU64 = AtomicU64::new(0);
const QUEUED_WORK: Duration = Duration::from_millis(30);

fn set(bytes: u64) {
    IN_USE.store(bytes, SeqCst);
    MARK.fetch_max(bytes, SeqCst);
}

#[derive(Clone, Copy, PartialEq)]
enum Npu {
    WithPeak,
    WithoutPeak,
    Sampled,
    Unresettable,
    Failing,
    Panicking,
}

impl Probe for Npu {
    fn name(&self) -> &'static str {
        "npu"
    }

    fn read(&self) -> Result<Reading, ProbeError> {
        let reading = Reading::new(IN_USE.load(SeqCst)).with_total(1000).with_reserved(900);
        READS.fetch_add(1, SeqCst);
        resource_scope!("inside the probe", {});
        match self {
            Self::WithPeak | Self::Unresettable => Ok(reading.with_peak(MARK.load(SeqCst))),
            Self::WithoutPeak | Self::Sampled => Ok(reading),
            Self::Failing => Err("no statistics".into()),
            Self::Panicking => panic!("as planned"),
        }
    }

    fn sync(&self) -> Result<bool, ProbeError> {
        SYNCS.fetch_add(1, SeqCst);
        thread::sleep(QUEUED_WORK);
        Ok(true)
    }

    fn reset_peak(&self) -> Result<(), ProbeError> {
        if *self == Self::Unresettable {
            return Err("read-only".into());
        }
        MARK.store(IN_USE.load(SeqCst), SeqCst);
        Ok(())
    }

    fn allows_sampling(&self) -> bool {
        *self == Self::Sampled
    }
}

#[test]
fn the_event_carries_every_device_field() {
    isolated(|| {
        memtrace::register_probe(Npu::WithPeak);
        set(900);
        set(100);
        let events = Events::during(|| {
            let _step = resource_scope!("step");
            set(631);
            set(412);
        });
        let [event] = &events.with_target("memtrace")[..] else { panic!("{events:?}") };
        let expected = [
            ("device", "\"npu\""),
            ("vram_total_bytes", "1000"),
            ("vram_delta_bytes", "312"),
            ("vram_current_bytes", "412"),
            ("vram_peak_bytes", "631"),
            ("vram_delta_pct", "31.2"),
            ("vram_current_pct", "41.2"),
            ("vram_peak_pct", "63.1"),
            ("vram_reserved_bytes", "900"),
            ("vram_source", "\"probe\""),
            ("vram_peak_exact", "true"),
            ("synced", "true"),
        ];
        assert_eq!(expected.map(|(name, _)| (name, &*event.fields[name])), expected);
        assert!(!event.fields.contains_key("vram_device_used_bytes"));
    });
}

#[test]
fn the_time_includes_the_wait_at_exit() {
    isolated(|| {
        memtrace::register_probe(Npu::WithPeak);
        assert!(measure("step", || ()).1.elapsed() >= QUEUED_WORK);
        assert_eq!(SYNCS.load(SeqCst), 2);
    });
}

#[test]
fn memtrace_sync_none_stops_all_waiting() {
    isolated_with(&[("MEMTRACE_SYNC", " None ")], || {
        memtrace::register_probe(Npu::WithPeak);
        assert!(!measure("step", || ()).1.devices[0].synced);
        assert_eq!(SYNCS.load(SeqCst), 0);
    });
}

#[test]
fn with_no_subscriber_a_scope_touches_no_device() {
    isolated(|| {
        memtrace::register_probe(Npu::WithPeak);
        resource_scope!("step", {});
        assert_eq!((READS.load(SeqCst), SYNCS.load(SeqCst)), (0, 0));
    });
}

#[test]
fn without_a_mark_the_peak_is_a_lower_bound_from_inner_scopes() {
    isolated(|| {
        memtrace::register_probe(Npu::WithoutPeak);
        let ((), report) = measure("outer", || {
            measure("inner", || set(700));
            set(999);
            set(50);
        });
        let device = &report.devices[0];
        assert_eq!((device.vram_peak_bytes, device.vram_peak_exact), (700, false));
        assert_eq!(READS.load(SeqCst), 4, "nothing samples a probe that does not allow it");

        let budget = Budget::new().vram_pct(80.0);
        assert!(report.check(&budget).unwrap_err().to_string().contains("only a lower bound"));
        report.check(&budget.accept_lower_bounds()).unwrap();
        report.check(&Budget::new().vram(699).accept_lower_bounds()).unwrap_err();
    });
}

#[test]
fn the_sampler_sees_a_spike_between_the_boundaries() {
    isolated(|| {
        memtrace::register_probe(Npu::Sampled);
        let ((), report) = measure("step", || {
            set(800);
            let reads = READS.load(SeqCst);
            while READS.load(SeqCst) < reads + 2 {
                thread::yield_now();
            }
            set(0);
        });
        assert_eq!(
            (report.devices[0].vram_peak_bytes, report.devices[0].vram_peak_exact),
            (800, false)
        );
    });
}

#[test]
fn a_mark_that_cannot_be_reset_is_not_passed_off_as_the_scopes() {
    let child = isolated(|| {
        memtrace::register_probe(Npu::Unresettable);
        set(900);
        set(10);
        let device = measure("step", || set(20)).1.devices.remove(0);
        assert_eq!((device.vram_peak_bytes, device.vram_peak_exact), (20, false));
    });
    assert_eq!(child.lines_with("cannot reset the peak of npu: read-only").len(), 1);
}

#[test]
fn a_probe_that_fails_or_panics_gives_absent_figures_and_one_warning() {
    let children = [Npu::Failing, Npu::Panicking].map(|probe| {
        isolated(|| {
            memtrace::register_probe(probe);
            assert!((0..2).all(|_| measure("step", || ()).1.devices.is_empty()));
        })
    });
    for child in children {
        assert_eq!(child.lines_with("memtrace: cannot read the memory of npu").len(), 1);
    }
}

#[test]
fn a_probe_registered_or_replaced_inside_a_scope_has_no_delta() {
    isolated(|| {
        set(300);
        for probe in [Npu::WithPeak, Npu::WithoutPeak] {
            let ((), report) = measure("load", || memtrace::register_probe(probe));
            let [device] = &report.devices[..] else { panic!("{report:?}") };
            assert_eq!((device.vram_source, device.vram_delta_bytes), (VramSource::Probe, None));
            assert_eq!((device.vram_peak_bytes, device.vram_peak_exact), (300, false));
        }
    });
}

#[test]
fn a_snapshot_has_the_probe_and_leaves_an_open_scopes_peak_alone() {
    isolated(|| {
        memtrace::register_probe(Npu::WithPeak);
        let (snapshot, report) = measure("step", || {
            set(500);
            set(200);
            Snapshot::capture()
        });
        let device = &snapshot.devices[0];
        assert_eq!((device.allocated_bytes, device.reserved_bytes), (Some(200), Some(900)));
        assert_eq!(report.devices[0].vram_peak_bytes, 500);
    });
}

#[test]
fn of_several_probes_on_cuda_devices_only_a_chosen_one_is_waited_for() {
    struct Card(&'static str);
    impl Probe for Card {
        fn name(&self) -> &str {
            self.0
        }
        fn read(&self) -> Result<Reading, ProbeError> {
            Ok(Reading::new(1))
        }
        fn sync(&self) -> Result<bool, ProbeError> {
            Ok(true)
        }
    }

    isolated(|| {
        for name in ["cuda:0", "cuda:1", "npu"] {
            memtrace::register_probe(Card(name));
        }
        let reports = test_support::collect(|| {
            resource_scope!("all", { resource_scope!("one", device = 1, {}) })
        });
        let synced = |index: usize| -> Vec<_> {
            reports[index].devices.iter().map(|device| (&*device.device, device.synced)).collect()
        };
        assert_eq!(synced(0), [("cuda:1", true)]);
        assert_eq!(synced(1), [("cuda:0", false), ("cuda:1", false), ("npu", true)]);
    });
}
