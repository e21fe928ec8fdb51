//! CUPTI.

use std::ffi::{CStr, c_char, c_void};
use std::sync::Mutex;
use std::thread;

use cuda_tests::client::context::{self, Context};
use cuda_tests::client::graph::{self, Mode};
use cuda_tests::client::stream::{self, Stream};
use cuda_tests::client::virtual_memory::{self, Location};
use cuda_tests::client::{event, holds_after_fork, memory};
use cuda_tests::cupti::{self, DRIVER, RESOURCE, Subscriber, take_heard};
use cuda_tests::driver::{self, Counters};
use cuda_tests::{StandIn, call};
use test_support::MIB;

fn with_cupti(settings: &str, scenario: impl FnOnce()) {
    StandIn::new(settings).with_cupti().run(scenario);
}

fn heard_names() -> Vec<String> {
    take_heard().into_iter().map(|heard| heard.name).collect()
}

fn heard_ids() -> Vec<u32> {
    take_heard().iter().map(|heard| heard.id).collect()
}

#[test]
fn cupti_and_nvml_are_there_only_when_they_are_asked_for() {
    let has_nvml = || {
        // SAFETY: the name is a C string, and the library runs nothing when it is loaded.
        !unsafe { libc::dlopen(c"libnvidia-ml.so.1".as_ptr(), libc::RTLD_LAZY) }.is_null()
    };
    StandIn::new("").run(|| {
        assert_eq!(std::env::var("MEMTRACE_CUPTI").unwrap(), "off");
        assert!(!has_nvml());
    });
    StandIn::new("").with_cupti().with_nvml().run(|| {
        assert_eq!(std::env::var_os("MEMTRACE_CUPTI"), None);
        assert!(has_nvml() && StandIn::cupti_file().is_file());
    });
}

#[test]
#[should_panic(expected = "has no cuptiGetDeviceId")]
fn cupti_can_lack_a_function() {
    StandIn::without("cuptiGetDeviceId").run(|| {
        Subscriber::idle().unwrap();
        cupti::device_of(Context::default()).unwrap_err();
    });
}

#[test]
fn a_process_has_one_subscriber() {
    with_cupti("", || {
        let first = Subscriber::witness().unwrap();
        assert_eq!(Subscriber::idle().err(), Some(39));
        first.unsubscribe().unwrap();
        assert_eq!(first.unsubscribe(), Err(1));
        context::open_primary(0).unwrap();
        assert_eq!(heard_names(), [""; 0]);
        Subscriber::idle().unwrap();
        assert_eq!(Counters::now().get("subscribers"), 1);
    });
}

#[test]
fn subscribing_fails_without_a_gpu_and_under_another_tool() {
    for (settings, code) in [("devices=0", 15), ("stub", 15), ("cupti_taken", 39)] {
        with_cupti(settings, || assert_eq!(Subscriber::idle().err(), Some(code)));
    }
    StandIn::absent().with_cupti().run(|| assert_eq!(Subscriber::idle().err(), Some(15)));
}

#[test]
fn a_child_forked_after_subscribing_can_use_cuda() {
    for (settings, can) in [("", true), ("quirk=subscribe-initialises", false)] {
        with_cupti(settings, || {
            Subscriber::idle().unwrap();
            assert_eq!(Counters::now().calls_here(), 0);
            assert_eq!(holds_after_fork(|| context::open_primary(0).is_ok()), can);
        });
    }
}

#[test]
fn only_enabled_ids_are_heard_and_one_that_is_lacking_is_refused() {
    static IDS: Mutex<Vec<u32>> = Mutex::new(Vec::new());
    extern "C" fn note(_: usize, _: u32, id: u32, _: *const c_void) {
        IDS.lock().unwrap().push(id);
    }
    with_cupti("cupti_lacks=720", || {
        let subscriber = Subscriber::new(note).unwrap();
        let answers = [245, 720, 0, 9999].map(|id| subscriber.enable(DRIVER, id));
        assert_eq!(answers, [Ok(()), Err(1), Err(1), Err(1)]);
        context::open_primary(0).unwrap();
        memory::free(memory::alloc(1).unwrap()).unwrap();
        assert_eq!(*IDS.lock().unwrap(), [245, 245]);
    });
}

#[test]
fn cupti_names_its_version_and_its_codes() {
    with_cupti("", || {
        let (mut version, mut name) = (0_u32, std::ptr::null::<c_char>());
        // SAFETY: these are the functions' parameters, and the name is a static C string.
        let name = unsafe {
            call!(cuptiGetVersion(&raw mut version)).unwrap();
            call!(cuptiGetResultString(39, &raw mut name)).unwrap();
            CStr::from_ptr(name)
        };
        assert_eq!((version, name), (130_001, c"CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED"));
    });
}

#[test]
fn a_callback_has_the_calls_thread_context_parameters_and_result() {
    with_cupti("devices=2", || {
        let context = context::open_primary(1).unwrap();
        Subscriber::witness().unwrap();
        let address = memory::alloc(1000).unwrap();
        let other = thread::spawn(|| assert_eq!(memory::alloc(7), Err(201)));
        let other_id = other.thread().id();
        other.join().unwrap();
        assert_eq!(driver::take_broken_rules(), ["call-without-context"]);

        let [ours, theirs] = &take_heard()[..] else { panic!("two calls were made") };
        assert_eq!((&*ours.name, ours.result), ("cuMemAlloc_v2", 0));
        assert_eq!((ours.bytes, ours.allocated), (Some(1000), Some(address)));
        assert_eq!((ours.context, ours.context_uid, ours.device), (context, 1, Ok(1)));
        assert_eq!((ours.thread, theirs.thread), (thread::current().id(), other_id));
        assert_eq!((theirs.result, theirs.context, theirs.device), (201, Context(0), Err(2)));
    });
}

/// Makes each call that is heard once, other than the `_ptsz` twins, and ends a context.
fn make_every_call() {
    let context = context::create(0).unwrap();
    let stream = stream::create_non_blocking().unwrap();
    memory::alloc(1).unwrap();
    memory::free(memory::alloc_pitched(1, 1).unwrap()).unwrap();
    memory::alloc_managed(1).unwrap();
    memory::free_async(memory::alloc_async(1, stream).unwrap(), stream).unwrap();
    let pool = memory::create_pool(0).unwrap();
    memory::alloc_from(pool, 1, stream).unwrap();
    memory::destroy_pool(pool).unwrap();
    memory::free_pinned(memory::alloc_pinned(1).unwrap()).unwrap();
    // SAFETY: these are the function's parameters.
    unsafe { call!(cuMemAllocHost_v2(&mut 0_u64, 1_u64)) }.unwrap();
    let address = virtual_memory::reserve(2 * MIB).unwrap();
    let physical = virtual_memory::create(2 * MIB, Location::Host).unwrap();
    virtual_memory::map(address, 2 * MIB, physical).unwrap();
    virtual_memory::retain(address).unwrap();
    virtual_memory::unmap(address, 2 * MIB).unwrap();
    virtual_memory::release(physical).unwrap();
    graph::launch(graph::capture(stream, Mode::Global, || ()).unwrap(), stream).unwrap();
    graph::trim(0).unwrap();
    graph::begin_capture_to(graph::create().unwrap(), stream, Mode::Global).unwrap();
    stream::destroy(stream).unwrap();
    context::destroy(context).unwrap();
}

const EVERY_ID: [u32; 25] = [
    1, 243, 244, 245, 371, 598, 600, 607, 611, 608, 39, 38, 294, 549, 551, 565, 552, 550, 539, 497,
    514, 640, 720, 326, 2,
];

#[test]
fn every_call_is_heard_under_its_id_unless_a_quirk_hides_it() {
    let cases: [(&str, &[u32]); 7] = [
        ("", &[]),
        ("quirk=callbacks-miss-plain", &[243, 244, 245]),
        ("quirk=callbacks-miss-managed", &[371]),
        ("quirk=callbacks-miss-pool", &[598, 600, 611]),
        ("quirk=callbacks-miss-virtual", &[549, 550, 551, 552, 565]),
        ("quirk=callbacks-miss-captures", &[539, 497, 720]),
        ("quirk=callbacks-miss-context-end", &[2]),
    ];
    for (settings, missed) in cases {
        with_cupti(settings, || {
            Subscriber::witness().unwrap();
            context::init().unwrap();
            make_every_call();
            let expected: Vec<_> = EVERY_ID.into_iter().filter(|id| !missed.contains(id)).collect();
            assert_eq!(heard_ids(), expected);
        });
    }
}

#[test]
fn a_quirk_moves_callbacks_to_another_thread() {
    with_cupti("quirk=callbacks-elsewhere", || {
        Subscriber::witness().unwrap();
        context::open_primary(0).unwrap();
        assert_ne!(take_heard()[0].thread, thread::current().id());
    });
}

#[test]
fn a_ptsz_twin_has_its_own_id_and_means_the_threads_stream_by_0() {
    with_cupti("", || {
        context::open_primary(0).unwrap();
        let (pool, given) = (memory::create_pool(0).unwrap(), graph::create().unwrap());
        Subscriber::witness().unwrap();
        let (null, mode) = (Stream(0), Mode::Global);
        let (mut address, mut ended) = (0_u64, graph::Graph::default());
        // SAFETY: these are the functions' parameters.
        unsafe {
            call!(cuMemAllocAsync_ptsz(&raw mut address, 1_u64, null)).unwrap();
            call!(cuMemFreeAsync_ptsz(address, null)).unwrap();
            call!(cuMemAllocFromPoolAsync_ptsz(&raw mut address, 1_u64, pool, null)).unwrap();
            call!(cuStreamBeginCapture_v2_ptsz(null, mode)).unwrap();
            graph::end_capture(Stream::PER_THREAD).unwrap();
            call!(cuStreamBeginCaptureToGraph_ptsz(null, given, 0_usize, 0_usize, 0_usize, mode))
                .unwrap();
            call!(cuStreamEndCapture_ptsz(null, &raw mut ended)).unwrap();
            call!(cuGraphLaunch_ptsz(graph::instantiate(ended).unwrap(), null)).unwrap();
        }
        assert_eq!(ended, given);
        assert_eq!(heard_ids(), [599, 601, 612, 540, 497, 721, 498, 515]);
    });
}

#[test]
fn a_context_is_heard_to_end_by_its_last_release_or_a_reset_and_its_blocks_are_not() {
    with_cupti("", || {
        Subscriber::witness().unwrap();
        context::open_primary(0).unwrap();
        context::retain_primary(0).unwrap();
        memory::alloc(MIB).unwrap();
        context::release_primary(0).unwrap();
        assert_eq!(heard_names(), ["created", "cuMemAlloc_v2"]);
        context::release_primary(0).unwrap();
        assert_eq!(
            take_heard().iter().map(|it| (it.id, it.device)).collect::<Vec<_>>(),
            [(2, Ok(0))]
        );

        context::retain_primary(0).unwrap();
        context::reset_primary(0).unwrap();
        context::release_primary(0).unwrap();
        assert_eq!(heard_names(), ["created", "ending"]);
    });
}

#[test]
fn a_driver_call_from_a_callback_breaks_a_rule() {
    extern "C" fn meddle(_: usize, _: u32, _: u32, _: *const c_void) {
        assert_eq!(context::retain_primary(0), Err(800));
    }
    with_cupti("", || {
        Subscriber::new(meddle).unwrap().enable(RESOURCE, 1).unwrap();
        context::open_primary(0).unwrap();
        assert_eq!(driver::take_broken_rules(), ["call-in-callback"]);
    });
}

#[test]
fn another_thread_can_use_a_contexts_events_while_its_end_is_told() {
    static EVENT: Mutex<Option<event::Event>> = Mutex::new(None);
    extern "C" fn wait_for_query(_: usize, _: u32, _: u32, _: *const c_void) {
        let event = EVENT.lock().unwrap().take().unwrap();
        assert_eq!(thread::spawn(move || event::query(event)).join().unwrap(), Ok(()));
    }
    with_cupti("", || {
        Subscriber::new(wait_for_query).unwrap().enable(RESOURCE, 2).unwrap();
        context::open_primary(0).unwrap();
        *EVENT.lock().unwrap() = Some(event::create().unwrap());
        context::release_primary(0).unwrap();
        assert_eq!(*EVENT.lock().unwrap(), None);
    });
}

#[test]
fn without_books_pool_calls_only_make_their_callbacks() {
    with_cupti("books=0", || {
        context::open_primary(0).unwrap();
        Subscriber::witness().unwrap();
        let allocate = || memory::alloc_async(1000, Stream::PER_THREAD).unwrap();
        let counted = Counters::during(|| {
            let [first, second] = [allocate(), allocate()];
            assert_eq!(second, first + 1024);
            memory::free_async(second, Stream::PER_THREAD).unwrap();
            assert_eq!(allocate(), second);
            assert!(thread::spawn(allocate).join().unwrap().abs_diff(first) >= 1 << 40);
        });
        assert_eq!(counted, Counters::default());
        assert_eq!(heard_ids(), [598, 598, 600, 598, 598]);
        assert_eq!(memory::used_on_card(), Ok(300 * MIB));
    });
}
