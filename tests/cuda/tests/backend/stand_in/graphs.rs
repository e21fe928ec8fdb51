//! Captures and graphs. Contexts take nothing from the card here.

use std::thread;

use cuda_tests::client::graph::{self, Figure, Mode};
use cuda_tests::client::stream::{self, Stream};
use cuda_tests::client::{context, event, memory};
use cuda_tests::{driver, simulated};
use test_support::MIB;

fn on_stream(settings: &str, scenario: impl FnOnce(Stream)) {
    simulated(&format!("context=0,{settings}"), || {
        context::open_primary(0).unwrap();
        scenario(stream::create_non_blocking().unwrap());
    });
}

fn mib(figure: Figure) -> u64 {
    graph::memory(0, figure).unwrap() / MIB
}

fn mib_on_card() -> u64 {
    memory::used_on_card().unwrap() / MIB
}

#[test]
fn a_graphs_memory_is_taken_at_its_launch_and_stays_until_it_is_trimmed() {
    on_stream("", |stream| {
        let mut kept = 0;
        let graph = graph::capture(stream, Mode::Global, || {
            kept = memory::alloc_async(10 * MIB, stream).unwrap();
            memory::free_async(memory::alloc_async(90 * MIB, stream).unwrap(), stream).unwrap();
        });
        assert_eq!((mib(Figure::Used), mib_on_card()), (0, 0));
        graph::launch(graph.unwrap(), stream).unwrap();
        assert_eq!(graph::launch(graph.unwrap(), stream), Err(1), "a block is still allocated");
        memory::free_async(kept, stream).unwrap();
        graph::launch(graph.unwrap(), stream).unwrap();
        context::synchronize().unwrap();
        assert_eq!([mib(Figure::Used), mib(Figure::Reserved), mib_on_card()], [100, 128, 128]);

        graph::trim(0).unwrap();
        assert_eq!([mib(Figure::Used), mib(Figure::Reserved), mib_on_card()], [10, 32, 32]);
        let marks = [Figure::UsedHigh, Figure::ReservedHigh];
        assert_eq!(marks.map(mib), [100, 128]);
        assert_eq!(marks.map(|mark| graph::reset_mark(0, mark)), [Ok(()); 2]);
        assert_eq!(marks.map(mib), [10, 32]);
        driver::set("quirk=graph-memory-hidden");
        assert_eq!(mib(Figure::Used), 0);
    });
}

#[test]
fn in_a_relaxed_capture_a_plain_allocation_is_real_at_once_and_a_pools_is_not() {
    for (settings, expected) in [("", 20), ("quirk=capture-allocates-at-once", 52)] {
        on_stream(settings, |stream| {
            let capture = graph::capture(stream, Mode::Relaxed, || {
                memory::alloc(20 * MIB).unwrap();
                memory::alloc_async(32 * MIB, stream).unwrap();
                assert_eq!(mib_on_card(), expected);
            });
            capture.unwrap();
        });
    }
}

#[test]
fn the_modes_of_a_capture_and_of_a_thread_decide_who_may_allocate() {
    use Mode::{Global, Relaxed, ThreadLocal};
    on_stream("", |stream| {
        let context = context::current().unwrap();
        let allocate = move |mode| {
            context::set_current(context)?;
            graph::exchange_mode(mode)?;
            memory::alloc(1)
        };
        for (capture, thread, allowed_here, allowed_elsewhere) in [
            (Global, Global, false, false),
            (Global, ThreadLocal, false, true),
            (Global, Relaxed, true, true),
            (ThreadLocal, Global, false, true),
            (Relaxed, Global, true, true),
        ] {
            let here = graph::capture(stream, capture, || _ = allocate(thread));
            let elsewhere = graph::capture(stream, capture, || {
                _ = thread::spawn(move || allocate(thread)).join();
            });
            assert_eq!([here.is_ok(), elsewhere.is_ok()], [allowed_here, allowed_elsewhere]);
        }
        assert_eq!(driver::take_broken_rules(), ["strict-call-during-capture"]);
    });
}

#[test]
fn reads_and_a_sync_of_another_stream_are_harmless_only_in_relaxed_mode() {
    on_stream("", |stream| {
        let (event, other) = (event::create().unwrap(), stream::create_non_blocking().unwrap());
        event::record(event, other).unwrap();
        let calls: [&dyn Fn() -> _; 4] = [
            &|| stream::synchronize(other),
            &|| event::query(event),
            &|| event::elapsed_ms(event, event).map(drop),
            &|| graph::memory(0, Figure::Used).map(drop),
        ];
        for (mode, answer) in [(Mode::Relaxed, Ok(())), (Mode::Global, Err(900))] {
            graph::exchange_mode(mode).unwrap();
            for call in calls {
                let capture = graph::capture(stream, Mode::Global, || assert_eq!(call(), answer));
                assert_eq!(capture.is_ok(), answer.is_ok());
            }
        }
        assert_eq!(driver::take_broken_rules(), ["strict-call-during-capture"]);
    });
}

#[test]
fn destroying_a_stream_ends_its_capture() {
    for (settings, answer) in [("", Ok(())), ("quirk=destroy-keeps-capture", Err(900))] {
        on_stream(settings, |stream| {
            graph::begin_capture(stream, Mode::Global).unwrap();
            stream::destroy(stream).unwrap();
            assert_eq!(context::synchronize(), answer);
            assert_eq!(driver::take_broken_rules().is_empty(), answer.is_ok());
        });
    }
}

#[test]
fn captured_work_runs_at_the_launch_and_a_context_event_covers_it() {
    on_stream("", |stream| {
        let (context, event) = (context::current().unwrap(), event::create().unwrap());
        let mut busy = None;
        let graph = graph::capture(stream, Mode::Global, || busy = stream::occupy(stream).ok());
        event::record_context(event, context).unwrap();
        assert_eq!(event::query(event), Ok(()));
        graph::launch(graph.unwrap(), stream).unwrap();
        event::record_context(event, context).unwrap();
        assert_eq!(event::query(event), Err(600));
        drop(busy);
        event::synchronize(event).unwrap();
    });
}
