//! `sync = deferred`: no wait, and the device's time later.

use std::time::Duration;
use std::{env, fs, thread};

use cuda_tests::client::context;
use cuda_tests::client::graph::{self, Mode};
use cuda_tests::client::stream::{self, Stream};
use cuda_tests::driver::Counters;
use cuda_tests::{StandIn, simulated};
use memtrace::layer::Recorder;
use memtrace::resource_scope;

use test_support::{Event, Events};
use tracing_subscriber::prelude::*;

use crate::{assert_no_warning, assert_one_warning, listening};

const WORK: Duration = Duration::from_millis(20);
const TARGET: &str = "memtrace::device_time";

fn open_stream() -> Stream {
    context::open_primary(0).unwrap();
    stream::create_blocking().unwrap()
}

fn queue_work(stream: Stream) {
    stream::queue(stream, || thread::sleep(WORK)).unwrap();
}

fn later_edge() {
    resource_scope!("later", sync = false, {});
}

fn paths(events: &[Event]) -> Vec<&str> {
    events.iter().map(|event| event.fields["path"].trim_matches('"')).collect()
}

#[test]
fn it_never_waits_and_the_time_follows_at_the_first_edge_after_the_work_is_done() {
    simulated("", || {
        let (stream, events) = (open_stream(), Events::default());
        let _subscriber = tracing_subscriber::registry().with(events.clone()).set_default();
        let busy = stream::occupy(stream).unwrap();
        resource_scope!("step", sync = deferred, {
            resource_scope!("forward", sync = deferred, { queue_work(stream) });
        });
        later_edge();
        assert_eq!(events.with_target("memtrace")[0].fields["synced"], "false");
        assert_eq!(events.with_target(TARGET).len(), 0);

        drop(busy);
        stream::synchronize(stream).unwrap();
        // Whichever thread finds it ready, it goes to the scope's own subscriber.
        thread::spawn(|| memtrace::measure("elsewhere", || ())).join().unwrap();
        let times = events.with_target(TARGET);
        assert_eq!(paths(&times), ["step/forward", "step"]);
        assert_eq!(times[0].fields["scope"], "\"forward\"");
        assert_eq!(times[0].fields["device"], "\"cuda:0\"");
        let elapsed = Duration::from_nanos(times[0].fields["device_elapsed_ns"].parse().unwrap());
        assert!(elapsed >= WORK.mul_f64(0.98), "{elapsed:?}");
    });
}

#[test]
fn with_the_listener_the_time_covers_non_blocking_streams() {
    listening("", || {
        context::open_primary(0).unwrap();
        let stream = stream::create_non_blocking().unwrap();
        let events = Events::during(|| {
            resource_scope!("step", sync = deferred, { queue_work(stream) });
            stream::synchronize(stream).unwrap();
            later_edge();
        });
        let elapsed = events.with_target(TARGET)[0].fields["device_elapsed_ns"].parse().unwrap();
        assert!(Duration::from_nanos(elapsed) >= WORK.mul_f64(0.98), "{elapsed}");
    });
}

#[test]
fn the_variable_defers_the_scopes_that_would_wait_and_none_overrides_the_option() {
    for (value, timed) in [("Deferred", &["default", "asked"][..]), ("none", &[])] {
        assert_no_warning(&StandIn::new("").env("MEMTRACE_SYNC", value).run(|| {
            open_stream();
            let events = Events::during(|| {
                resource_scope!("default", {});
                resource_scope!("asked", sync = deferred, {});
                later_edge();
                later_edge();
            });
            assert_eq!(paths(&events.with_target(TARGET)), timed);
            assert!(events.with_target("memtrace").iter().all(|it| it.fields["synced"] == "false"));
        }));
    }
}

#[test]
fn the_last_time_is_recorded_before_the_end_however_the_recorder_ends() {
    for uses_init in [true, false] {
        simulated("", || {
            let path = format!("{}/run.jsonl", env::var("STAND_IN").unwrap());
            let stream = open_stream();
            let step = || resource_scope!("step", sync = deferred, { queue_work(stream) });
            if uses_init {
                #[expect(unsafe_code, reason = "changes the environment")]
                // SAFETY: no other thread uses the environment.
                unsafe {
                    env::set_var("MEMTRACE_RECORD", &path);
                }
                let _memtrace = memtrace::init();
                step();
            } else {
                let subscriber = tracing_subscriber::registry().with(Recorder::new(&path));
                tracing::subscriber::with_default(subscriber, step);
            }
            let text = fs::read_to_string(path).unwrap();
            let lines = test_support::lines_of(&text);
            let line = |kind: &str| lines.iter().find(|line| line["type"] == kind).unwrap();
            let (report, time) = (line("scope"), line("device_time"));
            for key in ["id", "scope", "path", "at"] {
                assert_eq!(time[key], report[key]);
            }
            assert!(time["ns"].as_u64().unwrap() >= 19_000_000, "{time}");
            assert_eq!(lines.last().unwrap()["type"], "end");
        });
    }
}

#[test]
fn events_are_bounded_while_the_device_lags_and_reused_when_it_catches_up() {
    simulated("", || {
        let stream = open_stream();
        let steps = |count| (0..count).for_each(|_| resource_scope!("step", sync = deferred, {}));
        let events = Events::during(|| {
            let busy = stream::occupy(stream).unwrap();
            steps(600);
            drop(busy);
            stream::synchronize(stream).unwrap();
            steps(600);
            later_edge();
        });
        assert_eq!(Counters::now().calls("cuEventCreate"), 1024);
        assert_eq!(events.with_target(TARGET).len(), 512 + 600);
    });
}

#[test]
fn a_time_whose_context_has_ended_is_dropped_without_touching_its_events() {
    for stand_in in [StandIn::new(""), StandIn::new("").with_cupti()] {
        assert_no_warning(&stand_in.run(|| {
            let events = Events::during(|| {
                open_stream();
                resource_scope!("first", sync = deferred, {});
                context::release_primary(0).unwrap();
                open_stream();
                resource_scope!("straddles", sync = deferred, {
                    context::release_primary(0).unwrap();
                    open_stream();
                });
                resource_scope!("last", sync = deferred, {});
                later_edge();
            });
            assert_eq!(paths(&events.with_target(TARGET)), ["last"]);
        }));
    }
}

#[test]
fn a_scope_inside_a_capture_has_no_time_and_an_earlier_ones_arrives_harmlessly() {
    listening("", || {
        context::open_primary(0).unwrap();
        let stream = stream::create_non_blocking().unwrap();
        let events = Events::during(|| {
            resource_scope!("before", sync = deferred, {});
            let inside = || resource_scope!("inside", sync = deferred, {});
            graph::capture(stream, Mode::Global, inside).unwrap();
            later_edge();
        });
        assert_eq!(paths(&events.with_target(TARGET)), ["before"]);
    });
}

#[test]
fn an_older_driver_gives_no_time_and_one_warning_and_is_still_not_waited_for() {
    let child = StandIn::without("cuCtxGetId").run(|| {
        let _busy = stream::occupy(open_stream()).unwrap();
        let events = Events::during(|| {
            (0..2).for_each(|_| resource_scope!("step", sync = deferred, {}));
        });
        assert_eq!(
            (events.with_target("memtrace").len(), events.with_target(TARGET).len()),
            (2, 0)
        );
    });
    assert_one_warning(&child, "12.5");
}
