//! Context events, and the waits that they replace.

use std::os::unix::process::ExitStatusExt;
use std::thread;
use std::time::{Duration, Instant};

use cuda_tests::client::context::{self, Context};
use cuda_tests::client::event::{self, Event};
use cuda_tests::client::graph::{self, Mode};
use cuda_tests::client::memory;
use cuda_tests::client::stream::{self, Stream};
use cuda_tests::driver::{self, Counters};
use cuda_tests::{StandIn, simulated};
use test_support::{GIB, Isolated};

const NOT_READY: i32 = 600;

fn recorded(context: Context) -> Event {
    let event = event::create().unwrap();
    event::record_context(event, context).unwrap();
    event
}

fn poll(event: Event) {
    while event::query(event) == Err(NOT_READY) {
        thread::yield_now();
    }
    event::query(event).unwrap();
}

#[test]
fn a_context_event_covers_every_stream_of_a_context_that_is_not_primary() {
    simulated("", || {
        context::init().unwrap();
        let context = context::create(0).unwrap();
        let on_another_thread = || {
            let occupy = move || {
                context::set_current(context).and_then(|()| stream::occupy(Stream::PER_THREAD))
            };
            thread::spawn(occupy).join().unwrap()
        };
        let ways: [&dyn Fn() -> _; 3] = [
            &|| stream::occupy(Stream::LEGACY),
            &|| stream::occupy(stream::create_non_blocking()?),
            &on_another_thread,
        ];
        for occupy in ways {
            let busy = occupy().unwrap();
            let event = recorded(context);
            assert_eq!(event::query(event), Err(NOT_READY));
            // Neither later work nor a later stream waits for the event, nor it for them.
            let _later = stream::occupy(stream::create_non_blocking().unwrap()).unwrap();
            stream::synchronize(stream::create_non_blocking().unwrap()).unwrap();
            drop(busy);
            poll(event);
            event::destroy(event).unwrap();
        }
        let counters = Counters::now();
        assert_eq!((counters.get("context-events.0"), counters.get("events")), (3, 0));
    });
}

#[test]
fn an_event_on_the_legacy_stream_misses_only_non_blocking_streams() {
    simulated("", || {
        context::open_primary(0).unwrap();
        let event = event::create().unwrap();
        let streams =
            [(stream::create_non_blocking(), Ok(())), (stream::create_blocking(), Err(NOT_READY))];
        for (stream, answer) in streams {
            let _busy = stream::occupy(stream.unwrap()).unwrap();
            event::record(event, Stream::LEGACY).unwrap();
            assert_eq!(event::query(event), answer);
        }
    });
}

#[test]
fn quirks_make_a_context_event_miss_work() {
    for quirk in ["context-event-misses-non-blocking", "context-event-returns-early"] {
        simulated(&format!("quirk={quirk}"), || {
            let context = context::open_primary(0).unwrap();
            let _busy = stream::occupy(stream::create_non_blocking().unwrap()).unwrap();
            assert_eq!(event::query(recorded(context)), Ok(()));
        });
    }
}

#[test]
fn a_sync_releases_the_pools_cache_and_a_polled_event_does_not() {
    simulated("context=0", || {
        let context = context::open_primary(0).unwrap();
        let kept_after = |wait: &dyn Fn()| {
            let block = memory::alloc_async(GIB, Stream::LEGACY).unwrap();
            memory::free_async(block, Stream::LEGACY).unwrap();
            let counted = Counters::during(wait);
            (memory::used_on_card().unwrap(), counted.get("cache-releases"), counted.get("syncs.0"))
        };
        assert_eq!(kept_after(&|| poll(recorded(context))), (GIB, 0, 0));
        assert_eq!(kept_after(&|| event::synchronize(recorded(context)).unwrap()), (0, 1, 1));
        assert_eq!(kept_after(&|| context::synchronize().unwrap()), (0, 1, 1));
        driver::set("quirk=context-event-releases-cache");
        assert_eq!(kept_after(&|| poll(recorded(context))), (0, 1, 0));
    });
}

#[test]
fn elapsed_time_is_that_of_the_work_between_two_reached_events() {
    simulated("", || {
        let context = context::open_primary(0).unwrap();
        let began = Instant::now();
        let start = recorded(context);
        let busy = stream::occupy(Stream::PER_THREAD).unwrap();
        let end = recorded(context);
        assert_eq!(event::elapsed_ms(start, end), Err(NOT_READY));
        assert_eq!(event::elapsed_ms(start, event::create().unwrap()), Err(400));
        thread::sleep(Duration::from_millis(20));
        drop(busy);
        poll(end);
        let at_most = began.elapsed().as_secs_f32() * 1000.0;
        thread::sleep(Duration::from_millis(5));
        let elapsed = event::elapsed_ms(start, end).unwrap();
        assert!((20.0..=at_most).contains(&elapsed), "{elapsed} ms of {at_most}");
        assert_eq!(event::elapsed_ms(end, start), Ok(-elapsed));
        driver::set("quirk=elapsed-time-wrong");
        assert_eq!(event::elapsed_ms(start, end), Ok(0.0));
    });
}

#[test]
fn a_context_event_ruins_a_capture_from_any_thread_in_any_mode() {
    simulated("", || {
        let context = context::open_primary(0).unwrap();
        let (event, stream) = (event::create().unwrap(), stream::create_non_blocking().unwrap());
        let capture = graph::capture(stream, Mode::Relaxed, || {
            let record = move || {
                graph::exchange_mode(Mode::Relaxed)
                    .and_then(|_| event::record_context(event, context))
            };
            assert_eq!(thread::spawn(record).join().unwrap(), Err(900));
        });
        assert_eq!(capture, Err(901));
        assert_eq!(driver::take_broken_rules(), ["sync-during-capture"]);
    });
}

#[test]
fn an_event_is_refused_by_another_context() {
    simulated("", || {
        let primary = context::open_primary(0).unwrap();
        context::create(0).unwrap();
        assert_eq!(event::record_context(event::create().unwrap(), primary), Err(400));
    });
}

#[test]
fn any_use_of_an_event_after_its_context_breaks_a_rule() {
    simulated("", || {
        let event = recorded(context::open_primary(0).unwrap());
        assert_eq!(Counters::now().get("events"), 1);
        context::reset_primary(0).unwrap();
        assert_eq!(Counters::now().get("events"), 0);
        let elapsed = |event| event::elapsed_ms(event, event).map(drop);
        for touch in [event::query, event::synchronize, event::destroy, elapsed] {
            assert_eq!(touch(event), Err(709));
            assert_eq!(driver::take_broken_rules(), ["stale-event"]);
        }
    });
}

#[test]
fn a_stale_event_crashes_the_process_once_a_new_context_has_the_handle() {
    let Some(Isolated(mut child)) = Isolated::prepare(|| {
        let event = recorded(context::open_primary(0).unwrap());
        context::release_primary(0).unwrap();
        context::retain_primary(0).unwrap();
        println!("survived with {:?}", event::query(event));
    }) else {
        return;
    };
    let output = StandIn::new("").apply(&mut child).output().unwrap();
    assert_eq!(output.status.signal(), Some(libc::SIGABRT), "{output:?}");
    assert!(String::from_utf8_lossy(&output.stderr).contains("an event was used after"));
}

#[test]
fn an_older_driver_has_no_context_events() {
    StandIn::without("cuCtxRecordEvent").run(|| {
        assert!(driver::symbol(c"cuCtxRecordEvent").is_none());
        assert!(driver::symbol(c"cuEventRecord").is_some());
    });
}

#[test]
fn an_event_on_the_legacy_stream_ruins_a_capture_unless_its_stream_is_non_blocking() {
    simulated("", || {
        context::open_primary(0).unwrap();
        let event = event::create().unwrap();
        for (stream, recorded, ended) in [
            (stream::create_non_blocking().unwrap(), Ok(()), Ok(())),
            (stream::create_blocking().unwrap(), Err(906), Err(901)),
            (Stream::PER_THREAD, Err(906), Err(901)),
        ] {
            graph::begin_capture(stream, Mode::Relaxed).unwrap();
            assert_eq!(event::record(event, Stream::LEGACY), recorded);
            assert_eq!(graph::end_capture(stream).map(drop), ended);
        }
        assert_eq!(driver::take_broken_rules(), ["sync-during-capture"]);
    });
}
