//! How a scope waits: by a polled context event, for the thread's own context, and around captures.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use cuda_tests::client::graph::{self, Mode};
use cuda_tests::client::stream::{self, Stream};
use cuda_tests::client::{Gpu, context, memory};
use cuda_tests::driver::{self, Counters};
use cuda_tests::{StandIn, simulated};
use memtrace::{Probe, ProbeError, Reading, measure};
use test_support::MIB;

use crate::{assert_heard, assert_no_warning, device, insisting, listening, measured};

const WORK: Duration = Duration::from_millis(50);

/// Whether a scope waits for work that it queues on a new stream of the current context.
fn waits_for_its_work() -> bool {
    let stream = stream::create_non_blocking().unwrap();
    let ((), report) = measure("work", || stream::queue(stream, || thread::sleep(WORK)).unwrap());
    device(&report).synced && report.elapsed() >= WORK.mul_f64(0.98)
}

#[test]
fn waiting_leaves_the_pool_its_cache_and_reuses_one_event() {
    simulated("", || {
        let gpu = Gpu::open(0);
        let counters = Counters::during(|| {
            for _ in 0..10 {
                let device = measured(|| gpu.spike(128));
                assert_eq!((device.synced, device.vram_reserved_bytes), (true, Some(128 * MIB)));
            }
        });
        assert_eq!((counters.get("cache-releases"), counters.calls("cuCtxSynchronize")), (0, 0));
        assert_eq!(counters.get("default-stream-events.0"), 20);
        let ours = Counters::during(|| drop(measured(|| ())));
        assert_eq!(ours.calls("cuEventCreate"), 0);
    });
}

#[test]
fn a_long_wait_sleeps_between_its_polls() {
    listening("", || {
        context::open_primary(0).unwrap();
        let stream = stream::create_non_blocking().unwrap();
        let polls = || Counters::now().get("elsewhere.cuEventQuery");
        let watch = move || {
            driver::wait_for("context-events.0", 2);
            thread::sleep(2 * WORK);
            let (before, started) = (polls(), std::time::Instant::now());
            thread::sleep(WORK);
            let most = started.elapsed().as_micros() as u64 / 500 + 2;
            assert!(polls() - before <= most, "by now each sleep lasts over 0.5 ms");
        };
        assert!(measured(|| stream::queue(stream, watch).unwrap()).synced);
    });
}

#[test]
fn an_older_driver_or_a_failing_event_falls_back_to_a_sync() {
    for stand_in in
        [StandIn::without("cuCtxRecordEvent"), StandIn::new("fail.cuCtxRecordEvent=801")]
    {
        assert_no_warning(&insisting(stand_in).run(|| {
            context::open_primary(0).unwrap();
            assert!(waits_for_its_work());
            assert_eq!(Counters::now().get("syncs.0"), 2);
        }));
    }
}

#[test]
fn the_threads_current_context_is_waited_for_when_it_is_not_the_primary_one() {
    for stand_in in
        [StandIn::new(""), StandIn::new("").with_cupti(), StandIn::without("cuCtxRecordEvent")]
    {
        insisting(stand_in).run(|| {
            context::open_primary(0).unwrap();
            let _never_waited_for = stream::occupy(stream::create_blocking().unwrap()).unwrap();
            let own = context::create(0).unwrap();
            assert!(waits_for_its_work());
            assert_eq!(context::current(), Ok(own));
        });
    }
}

#[test]
fn an_event_is_not_touched_after_a_new_context_has_taken_its_contexts_handle() {
    for stand_in in [StandIn::new(""), StandIn::new("").with_cupti()] {
        assert_no_warning(&stand_in.run(|| {
            for _ in 0..3 {
                context::open_primary(0).unwrap();
                assert!(measured(|| ()).synced);
                context::release_primary(0).unwrap();
            }
        }));
    }
}

#[test]
fn a_context_that_is_reset_during_a_wait_ends_it() {
    StandIn::new("").with_cupti().run(|| {
        measure("start", || ());
        context::open_primary(0).unwrap();
        let _busy = stream::occupy(stream::create_non_blocking().unwrap()).unwrap();
        let waiting = thread::spawn(|| measure("work", || ()).1);
        driver::wait_for("elsewhere.cuEventQuery", 2);
        context::reset_primary(0).unwrap();
        assert!(waiting.join().unwrap().devices.iter().all(|device| !device.synced));
        // What a scope reads next may find the context dead, but its event is left alone.
        assert!(!driver::take_broken_rules().contains(&"stale-event".to_owned()));
    });
}

#[test]
fn with_the_listener_no_capture_is_ruined_and_waits_resume_afterwards() {
    for stand_in in [StandIn::new(""), StandIn::without("cuCtxRecordEvent")] {
        assert_no_warning(&stand_in.with_cupti().run(|| {
            measure("start", || ());
            context::open_primary(0).unwrap();
            for stream in [stream::create_non_blocking().unwrap(), Stream::PER_THREAD] {
                let during = || {
                    memory::alloc_async(500 * MIB, stream).unwrap();
                    for device in
                        [measured(|| ()), thread::spawn(|| measured(|| ())).join().unwrap()]
                    {
                        assert_heard(&device, 0, 0, 0);
                        assert!(!device.synced);
                    }
                };
                graph::capture(stream, Mode::Global, during).unwrap();
                assert!(measured(|| ()).synced);
            }
        }));
    }
}

#[test]
fn a_probes_own_wait_is_left_out_during_a_capture() {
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

    listening("", || {
        context::open_primary(0).unwrap();
        memtrace::register_probe(Framework);
        let stream = stream::create_non_blocking().unwrap();
        graph::capture(stream, Mode::Global, || assert!(!measured(|| ()).synced)).unwrap();
        assert!(measured(|| ()).synced);
    });
}

#[test]
fn waits_resume_however_a_capture_ends() {
    listening("", || {
        context::open_primary(0).unwrap();
        let begin = || {
            let stream = stream::create_non_blocking().unwrap();
            graph::begin_capture_to(graph::create().unwrap(), stream, Mode::Relaxed).unwrap();
            assert!(graph::begin_capture(stream, Mode::Relaxed).is_err());
            assert!(!measured(|| ()).synced, "a second beginning that fails ends nothing");
            stream
        };
        stream::destroy(begin()).unwrap();
        assert!(measured(|| ()).synced, "its stream was destroyed");

        let stream = begin();
        assert!(context::synchronize().is_err() && graph::end_capture(stream).is_err());
        assert_eq!(driver::take_broken_rules(), ["sync-during-capture"]);
        assert!(measured(|| ()).synced, "the program ruined it");

        let own = context::create(0).unwrap();
        begin();
        context::destroy(own).unwrap();
        assert!(measured(|| ()).synced, "its context ended");
    });
}

#[test]
fn a_capture_does_not_begin_between_a_scopes_check_and_its_event() {
    listening("", || {
        context::open_primary(0).unwrap();
        memory::alloc_async(MIB, Stream::LEGACY).unwrap();
        let stream = stream::create_non_blocking().unwrap();
        // It holds a scope in the gap for long enough that captures run into it.
        driver::set("delay_ms.cuCtxRecordEvent=2");
        let is_done = AtomicBool::new(false);
        thread::scope(|threads| {
            threads.spawn(|| {
                while !is_done.load(Ordering::Relaxed) {
                    measured(|| ());
                }
            });
            for round in 1..=20 {
                driver::wait_for("context-events.0", round);
                graph::capture(stream, Mode::Global, || thread::sleep(WORK / 10)).unwrap();
            }
            is_done.store(true, Ordering::Relaxed);
        });
    });
}
