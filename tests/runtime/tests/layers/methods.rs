//! The attribute on methods of the same name.

use memtrace::layer::{Collector, Summary};
use memtrace::summary::{Overview, Resource};
use memtrace::{resource_scope, track_resources};
use runtime_tests::{MIB, assert_mib, block};
use test_support::{Events, isolated};
use tracing_subscriber::prelude::*;

trait Module {
    fn forward(&self) -> Vec<u8>;
}

struct Attention;
struct Mlp<T>(T);

impl Attention {
    #[track_resources]
    #[expect(clippy::unused_self, reason = "it stands for a layer")]
    fn forward(&self) -> Vec<u8> {
        resource_scope!("scores", { block(8 * MIB) })
    }

    #[track_resources(name = "load")]
    fn new() -> Self {
        Self
    }
}

impl<T> Module for Mlp<T> {
    #[track_resources(fast)]
    fn forward(&self) -> Vec<u8> {
        resource_scope!("scores", fast, { block(3 * MIB) })
    }
}

impl<T> Mlp<T> {
    #[track_resources(name = "load")]
    fn new(weights: T) -> Self {
        Self(weights)
    }
}

mod decoder {
    pub struct Attention;

    impl super::Module for Attention {
        #[memtrace::track_resources]
        fn forward(&self) -> Vec<u8> {
            Vec::new()
        }
    }
}

fn summed_up(work: impl FnOnce()) -> Overview {
    let summary = Summary::new();
    tracing::subscriber::with_default(tracing_subscriber::registry().with(summary.clone()), work);
    summary.overview()
}

fn rows(overview: &Overview) -> Vec<(&str, u64)> {
    overview.scopes.iter().map(|stats| (&*stats.path, stats.calls)).collect()
}

fn step() -> [Vec<u8>; 3] {
    resource_scope!("step", { [Attention.forward(), Mlp(1).forward(), Mlp("").forward()] })
}

#[test]
fn each_type_has_a_row_and_owns_its_own_memory() {
    isolated(|| {
        let overview = summed_up(|| (0..2).for_each(|_| drop(step())));
        let expected = [
            ("step", 2),
            ("step/Attention::forward", 2),
            ("step/Attention::forward/scores", 2),
            ("step/Mlp::forward", 4),
            ("step/Mlp::forward/scores", 4),
        ];
        assert_eq!(rows(&overview), expected);
        assert_mib(overview.scope("step/Mlp::forward").unwrap().heap_delta_bytes, 3);
        assert_eq!(overview.scope("step/forward").unwrap().scope, "Attention::forward");
        assert!(overview.to_string().contains("\n  Attention::forward  "), "{overview}");

        let owners = &overview.peak(Resource::Heap).unwrap().owners;
        let largest: Vec<_> = owners.iter().map(|it| (&*it.path, it.bytes >> 20)).take(2).collect();
        assert_eq!(largest, [(expected[2].0, 8), (expected[4].0, 6)]);
    });
}

#[test]
fn the_event_and_the_report_name_no_type() {
    isolated(|| {
        let (events, collector) = (Events::default(), Collector::new());
        tracing_subscriber::registry().with(events.clone()).with(collector.clone()).init();
        (0..2).for_each(|_| drop(step()));

        let call = [("scores", "step/forward/scores"), ("forward", "step/forward")];
        let expected = [&call[..], &call, &call, &[("step", "step")]].concat().repeat(2);
        let reports = collector.reports();
        let reported: Vec<_> = reports.iter().map(|it| (&*it.scope, &*it.path)).collect();
        assert_eq!(reported, expected);
        let events = events.with_target("memtrace");
        let emitted = (events.iter())
            .map(|it| (it.fields["scope"].trim_matches('"'), it.fields["path"].trim_matches('"')));
        assert_eq!(emitted.collect::<Vec<_>>(), expected);
    });
}

#[test]
fn a_method_with_no_rival_in_the_summary_keeps_its_bare_name() {
    isolated(|| {
        let first = summed_up(|| drop(Attention.forward()));
        let second = summed_up(|| drop(Mlp(0).forward()));
        for overview in [first, second] {
            assert_eq!(rows(&overview), [("forward", 1), ("forward/scores", 1)]);
        }
    });
}

#[test]
fn types_of_one_name_are_told_apart_by_their_modules_and_a_chosen_name_is_shared() {
    isolated(|| {
        let overview = summed_up(|| {
            drop((Attention::new().forward(), Mlp::new(0), decoder::Attention.forward()));
        });
        let top: Vec<_> = rows(&overview).into_iter().filter(|it| !it.0.contains('/')).collect();
        let expected = [
            ("load", 2),
            ("layers::methods::Attention::forward", 1),
            ("layers::methods::decoder::Attention::forward", 1),
        ];
        assert_eq!(top, expected);
    });
}

#[test]
fn a_leak_names_the_type() {
    let child = test_support::isolated_until(|wait_for| {
        let mut kept = Vec::new();
        let overview = summed_up(|| {
            (0..100).for_each(|_| kept.extend(step().into_iter().take(1)));
            wait_for("RISING");
        });
        assert_eq!(overview.leaks.len(), 1);
        assert!(overview.leaks[0].still_live[0].path.starts_with("step/Attention::forward"));
    });
    assert!(child.stderr.contains("step/Attention::forward"), "{}", child.stderr);
}
