//! With no listener a scope waits for the default streams alone, and says so.

use std::thread;
use std::time::Duration;

use cuda_tests::client::context;
use cuda_tests::client::graph::{self, Mode};
use cuda_tests::client::stream::{self, Stream};
use cuda_tests::driver::{self, Counters};
use cuda_tests::{StandIn, simulated};
use memtrace::{Probe, ProbeError, Reading, WaitedFor, measure, resource_scope};
use test_support::Events;

use crate::{assert_no_warning, assert_one_warning, device, insisting, measured};

const WORK: Duration = Duration::from_millis(30);

fn waited_for() -> Option<WaitedFor> {
    measured(|| ()).memtrace_waited_for
}

/// Runs `work` while a non-blocking stream captures, and says whether the capture survived.
fn capture_survives(work: impl FnOnce()) -> bool {
    graph::capture(stream::create_non_blocking().unwrap(), Mode::Global, work).is_ok()
}

/// A driver with events, and one that can only sync.
fn drivers() -> [StandIn; 2] {
    [StandIn::new(""), StandIn::without("cuCtxGetId")]
}

#[test]
fn a_capture_on_a_non_blocking_stream_survives_scopes_of_every_kind_on_any_thread() {
    for stand_in in drivers() {
        stand_in.run(|| {
            context::open_primary(0).unwrap();
            let scopes = || {
                assert_eq!(waited_for(), Some(WaitedFor::DefaultStreams));
                Events::during(|| resource_scope!("deferred", sync = deferred, {}));
            };
            assert!(capture_survives(|| {
                scopes();
                thread::spawn(scopes).join().unwrap();
            }));
        });
    }
}

#[test]
fn the_time_covers_the_legacy_per_thread_and_blocking_streams_and_no_other() {
    for stand_in in drivers() {
        assert_no_warning(&stand_in.run(|| {
            context::open_primary(0).unwrap();
            let _never_waited_for = stream::occupy(stream::create_non_blocking().unwrap()).unwrap();
            for stream in [Stream::LEGACY, Stream::PER_THREAD, stream::create_blocking().unwrap()] {
                let queue = || stream::queue(stream, || thread::sleep(WORK)).unwrap();
                let ((), report) = measure("work", queue);
                assert!(device(&report).synced && report.elapsed() >= WORK, "{report:#?}");
            }
        }));
    }
}

#[test]
fn the_event_says_what_was_waited_for() {
    for (stand_in, expected) in [
        (StandIn::new(""), "\"default_streams\""),
        (StandIn::new("").with_cupti(), "\"context\""),
        (insisting(StandIn::new("")), "\"context\""),
    ] {
        assert_no_warning(&stand_in.run(|| {
            measure("start", || ());
            context::open_primary(0).unwrap();
            let events = Events::during(|| {
                resource_scope!("default", {});
                resource_scope!("deferred", sync = deferred, {});
                resource_scope!("never", sync = false, {});
            });
            let events = events.with_target("memtrace");
            let said = events.iter().map(|it| it.fields.get("memtrace_waited_for").map(|it| &**it));
            assert_eq!(said.collect::<Vec<_>>(), [Some(expected), Some(expected), None]);
        }));
    }
}

#[test]
fn the_summary_says_once_how_to_wait_for_more_and_only_where_there_is_more() {
    let stand_ins = [
        StandIn::new(""),
        StandIn::new("").env("MEMTRACE_SYNC", "deferred"),
        StandIn::new("").with_cupti(),
        insisting(StandIn::new("")),
        StandIn::new("").env("MEMTRACE_SYNC", "none"),
    ];
    let children = stand_ins.map(|stand_in| {
        stand_in.run(|| {
            let _memtrace = memtrace::init();
            context::open_primary(0).unwrap();
            for _ in 0..3 {
                resource_scope!("step", { resource_scope!("forward", {}) });
            }
        })
    });
    let notes = children.map(|child| child.lines_with("set MEMTRACE_SYNC=context").len());
    assert_eq!(notes, [1, 1, 0, 0, 0]);
}

#[test]
fn insisting_on_the_context_ruins_one_hidden_capture_with_a_warning_and_no_second() {
    let child = insisting(StandIn::new("")).run(|| {
        context::open_primary(0).unwrap();
        assert!(!capture_survives(|| assert_eq!(waited_for(), None)));
        assert_eq!(driver::take_broken_rules(), ["sync-during-capture"]);
        assert!(capture_survives(|| assert_eq!(waited_for(), Some(WaitedFor::DefaultStreams))));
    });
    assert_one_warning(&child, "MEMTRACE_SYNC=context");
}

#[test]
fn a_capture_that_is_older_than_the_listener_survives() {
    assert_no_warning(&StandIn::new("").with_cupti().run(|| {
        context::open_primary(0).unwrap();
        assert!(capture_survives(|| assert_eq!(waited_for(), Some(WaitedFor::DefaultStreams))));
        assert_eq!(Counters::now().get("subscribers"), 1);
    }));
}

#[test]
fn once_a_blocking_stream_has_captured_another_capture_may_begin_at_any_moment() {
    simulated("", || {
        context::open_primary(0).unwrap();
        let stream = stream::create_blocking().unwrap();
        graph::capture(stream, Mode::Global, || assert_eq!(waited_for(), None)).unwrap();

        // It holds a scope between its check for captures and its event.
        driver::set("delay_ms.cuEventRecord=100");
        let scope = thread::spawn(|| measured(|| ()));
        driver::wait_for("elsewhere.cuEventRecord", 1);
        graph::capture(stream, Mode::Global, || drop(scope.join().unwrap())).unwrap();
    });
}

#[test]
fn a_frameworks_own_wait_gives_way_to_one_for_the_default_streams() {
    struct Framework;
    impl Probe for Framework {
        fn name(&self) -> &'static str {
            "cuda:0"
        }

        fn read(&self) -> Result<Reading, ProbeError> {
            Ok(Reading::new(0))
        }

        fn sync(&self) -> Result<bool, ProbeError> {
            Ok(context::synchronize().is_ok())
        }
    }

    simulated("", || {
        context::open_primary(0).unwrap();
        memtrace::register_probe(Framework);
        assert!(capture_survives(|| assert_eq!(waited_for(), Some(WaitedFor::DefaultStreams))));
    });
}
