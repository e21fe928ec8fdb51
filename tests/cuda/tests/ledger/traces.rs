//! Real programs' calls give the figures that they add up to, and that the frameworks gave.

use cuda_tests::client::context;
use cuda_tests::trace::{self, Line, Moment, Sum};
use memtrace::layer::Collector;
use memtrace::summary::{LimitKind, Overview, Resource};
use memtrace::{measure, resource_scope};

use crate::support::{by_path, heard, level, observed};

const CARD_BYTES: u64 = 150_109_880_320;

/// Plays a trace in its scopes, and checks each one's report as it closes.
fn play_in_scopes(name: &str, collector: &Collector) -> Sum {
    context::open_primary(0).unwrap();
    let (mut sum, mut guards, mut closes) = (Sum::default(), Vec::new(), 0);
    trace::play(&trace::load(name), |line| match (line, sum.add(line)) {
        (Line::Open { name }, _) => guards.push(resource_scope!(name)),
        (&Line::Close { pool_used, pool_peak, .. }, Some(scope)) => {
            guards.pop();
            closes += 1;
            let report = &collector.reports()[closes - 1];
            let device = heard(&report.devices);
            let delta = sum.now.bytes as i64 - scope.bytes_at_start as i64;
            assert_eq!(report.path, scope.path);
            assert_eq!(
                (device.vram_current_bytes, device.vram_delta_bytes, device.vram_peak_bytes),
                (Some(sum.now.bytes), Some(delta), scope.peak_bytes),
                "{scope:?}"
            );
            assert_eq!(
                (report.vram_own_delta_bytes, report.vram_own_peak_bytes, report.vram_allocs),
                (
                    Some(delta),
                    Some(scope.peak_bytes - scope.bytes_at_start),
                    Some(scope.allocations)
                ),
                "{scope:?}"
            );

            // cuBLAS takes what it holds beside the pool before any scope's peak, and keeps it.
            let cublas_bytes = sum.now.bytes - sum.pool_bytes;
            assert_eq!(device.vram_current_bytes, Some(pool_used + cublas_bytes), "{scope:?}");
            assert_eq!(device.vram_peak_bytes, pool_peak + cublas_bytes, "{scope:?}");
        }
        _ => {}
    });
    assert!(closes > 40 && guards.is_empty());
    sum
}

fn peak_in(overview: &Overview) -> Moment {
    let peak = overview.peak(Resource::Vram).unwrap();
    assert!(peak.exact);
    assert_eq!((peak.limit_bytes, peak.limit_kind), (Some(CARD_BYTES), Some(LimitKind::Card)));
    Moment { path: peak.path.clone().unwrap(), bytes: peak.bytes, owners: by_path(&peak.owners) }
}

#[test]
fn candles_leak_has_the_traces_peak_and_is_blamed_on_the_forward_pass() {
    observed("", |summary, collector| {
        let sum = play_in_scopes("candle-leak", collector);
        let overview = summary.overview();
        assert_eq!((sum.peak.bytes, &*sum.peak.path), (2_224_445_024, "train_step/backward"));
        assert_eq!(peak_in(&overview), sum.peak);
        assert_eq!(overview.out_of_memory, []);

        let [leak] = &overview.leaks[..] else { panic!("expected one leak in\n{overview}") };
        assert_eq!((leak.resource, &*leak.path), (Resource::Vram, "train_step"));
        let verdict = leak.to_string().split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(verdict.contains("allocated in train_step/forward"), "{verdict}");
    });
}

#[test]
fn candles_death_has_the_traces_peak_refusal_and_owners() {
    observed("", |summary, collector| {
        let sum = play_in_scopes("candle-oom", collector);
        let overview = summary.overview();
        assert_eq!(sum.peak.bytes, 147_431_925_824);
        assert_eq!(sum.peak.owners["train_step/forward/attention"], 71_691_141_120);
        assert_eq!(peak_in(&overview), sum.peak);

        let [death] = &overview.out_of_memory[..] else { panic!("expected one in\n{overview}") };
        let (path, owners) = (death.path.clone(), by_path(&death.owners));
        let moment = Moment { path, bytes: death.in_use_bytes, owners };
        assert_eq!((death.requested_bytes, &*death.path), (1_610_612_736, "train_step/backward"));
        assert_eq!(Some((death.requested_bytes, moment)), sum.refusal);
        assert_eq!(
            (death.limit_bytes, death.limit_kind),
            (Some(CARD_BYTES), Some(LimitKind::Card))
        );
        assert!(!death.recovered);
    });
}

/// Plays a trace with a scope after every line. At each of its `marks`, the level is the framework's
/// `figure` and what `uncounted` says that the framework leaves out.
fn assert_marks(name: &str, figure: &str, marks: usize, uncounted: fn(&Sum) -> u64) {
    observed("", |summary, _| {
        context::open_primary(0).unwrap();
        let (mut sum, mut checked) = (Sum::default(), 0);
        let ((), whole) = measure("whole", || {
            trace::play(&trace::load(name), |line| {
                sum.add(line);
                assert_eq!(level(), sum.now.bytes, "after {line:?}");
                if let Line::Mark { figures } = line
                    && let Some(bytes) = figures.get(figure)
                {
                    assert_eq!(level(), bytes + uncounted(&sum), "at {line:?}");
                    checked += 1;
                }
            });
        });
        assert_eq!((checked, heard(&whole.devices).vram_peak_bytes), (marks, sum.peak.bytes));

        let overview = summary.overview();
        assert_eq!(peak_in(&overview).bytes, sum.peak.bytes);
        let refusals = overview.out_of_memory.iter().map(|it| (it.requested_bytes, it.recovered));
        let survived = sum.refusal.map(|(bytes, _)| (bytes, true));
        assert_eq!(refusals.collect::<Vec<_>>(), survived.as_slice());
    });
}

#[test]
fn pytorchs_own_allocator_holds_what_it_reserves_beside_the_workspaces() {
    assert_marks("torch-native", "reserved", 3, |_| 134_481_920);
}

#[test]
fn pytorchs_expandable_segments_hold_what_it_reserves() {
    assert_marks("torch-expandable", "reserved", 3, |sum| sum.now.bytes - sum.virtual_bytes);
}

#[test]
fn pytorch_on_the_drivers_pool_holds_what_it_has_allocated() {
    assert_marks("torch-async", "allocated", 3, |sum| sum.now.bytes - sum.pool_bytes);
}

#[test]
fn pytorchs_capture_survives_scopes_and_its_plain_allocation_counts_at_once() {
    assert_marks("torch-graph", "reserved", 1, |_| 67_240_960);
}

#[test]
fn jax_holds_its_pool_and_its_pinned_memory_does_not_count() {
    assert_marks("jax", "pool_bytes", 1, |sum| sum.now.bytes - sum.virtual_bytes);
}
