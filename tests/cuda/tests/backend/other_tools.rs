//! The listener beside a toolkit's stub, other users of CUPTI and a host that unloads it.

use std::path::PathBuf;
use std::process::Command;
use std::sync::Barrier;
use std::{env, fs, thread};

use cuda_tests::client::graph::{self, Mode};
use cuda_tests::client::stream::{self, Stream};
use cuda_tests::client::{context, memory};
use cuda_tests::cupti::{self, Subscriber};
use cuda_tests::driver::{self, Counters};
use cuda_tests::{StandIn, library};
use memtrace::{VramSource, WaitedFor, measure};
use test_support::MIB;

use crate::{assert_heard, assert_no_warning, assert_one_warning, listening, measured};

fn is_heard() {
    context::open_primary(0).unwrap();
    assert_heard(&measured(|| memory::alloc(8 * MIB).unwrap()), 8, 8, 8);
}

fn the_profiler_heard_it_too() -> bool {
    cupti::take_heard().iter().any(|call| call.bytes == Some(8 * MIB))
}

/// Inside a scenario, loads a library with the name of Python's.
fn load_python() {
    let file = PathBuf::from(env::var_os("STAND_IN").unwrap()).join("libpython3.12.so.1.0");
    fs::copy(StandIn::cupti_file(), &file).unwrap();
    library::load(&file);
}

#[test]
fn a_stub_on_the_library_path_is_not_loaded_in_the_drivers_place() {
    StandIn::without("cuInit").shadowing_a_sound_driver().with_cupti().run(|| {
        let _memtrace = memtrace::init();
        is_heard();
    });
}

#[test]
fn a_cupti_that_allows_it_is_shared_whoever_comes_first() {
    listening("cupti_shares", || {
        Subscriber::sharing_witness().unwrap();
        is_heard();
        assert!(the_profiler_heard_it_too());
    });
    StandIn::new("cupti_shares").with_cupti().run(|| {
        Subscriber::sharing_witness().unwrap();
        measure("start", || ());
        is_heard();
        assert!(the_profiler_heard_it_too());
    });
}

#[test]
fn a_cupti_that_cannot_be_asked_to_share_still_serves_the_listener() {
    StandIn::without("cuptiSubscribe_v2").run(|| {
        measure("start", || ());
        is_heard();
    });
}

#[test]
fn in_a_python_process_cupti_is_left_to_pytorchs_profiler() {
    for settings in ["", "cupti_shares"] {
        assert_no_warning(&StandIn::new(settings).with_cupti().run(|| {
            load_python();
            measure("start", || ());
            Subscriber::witness().unwrap();
            context::open_primary(0).unwrap();
            let device = measured(|| memory::alloc_async(8 * MIB, Stream::LEGACY).unwrap());
            assert_eq!(device.vram_source, VramSource::Pool);
            assert!(the_profiler_heard_it_too());
        }));
    }
}

#[test]
fn in_a_python_process_the_listener_starts_when_asked() {
    StandIn::new("").with_cupti().env("MEMTRACE_CUPTI", "on").run(|| {
        load_python();
        let _memtrace = memtrace::init();
        is_heard();
    });
}

#[test]
fn captures_that_begin_together_do_not_enable_callbacks_together() {
    listening("", || {
        let primary = context::open_primary(0).unwrap();
        driver::set("delay_ms.cuptiEnableCallback=5");
        let together = Barrier::new(2);
        let capture = || {
            context::set_current(primary).unwrap();
            let stream = stream::create_non_blocking().unwrap();
            together.wait();
            graph::capture(stream, Mode::Relaxed, || ()).unwrap();
        };
        let counters = Counters::during(|| {
            thread::scope(|threads| {
                threads.spawn(capture);
                capture();
            });
        });
        assert!(counters.calls("cuptiEnableCallback") > 0);
        assert_eq!(counters.get("broken.concurrent-enable"), 0);
    });
}

#[test]
fn after_cuptis_fatal_error_no_figure_is_the_listeners_and_no_capture_is_ruined() {
    let child = StandIn::new("").with_cupti().run(|| {
        measure("start", || ());
        is_heard();
        let (_, report) = measure("straddles", || {
            driver::set("cupti_fatal");
            memory::alloc(2048 * MIB).unwrap()
        });
        let device = &report.devices[0];
        assert_eq!((device.vram_source, device.vram_peak_exact), (VramSource::Device, false));
        assert_eq!(report.vram_own_peak_bytes, None);

        let stream = stream::create_non_blocking().unwrap();
        let scope =
            || assert_eq!(measured(|| ()).memtrace_waited_for, Some(WaitedFor::DefaultStreams));
        graph::capture(stream, Mode::Global, scope).unwrap();
    });
    assert_one_warning(&child, "lost track");
}

/// Builds `examples/plugin.rs`, which a run of this test alone would not.
fn build_plugin() -> String {
    let arguments = ["build", "--offline", "--example=plugin", "--message-format=json"];
    let build = Command::new(env!("CARGO")).args(arguments).output().unwrap();
    assert!(build.status.success(), "{}", String::from_utf8_lossy(&build.stderr));
    let messages = serde_json::Deserializer::from_slice(&build.stdout).into_iter();
    let file = |message: serde_json::Value| Some(message["filenames"][0].as_str()?.to_owned());
    messages.flatten().filter_map(file).find(|file| file.ends_with("libplugin.so")).unwrap()
}

#[test]
#[expect(unsafe_code, reason = "calls a library, and unloads it")]
fn a_host_goes_on_using_cuda_after_it_unloads_a_plugin_that_listened() {
    let plugin = env::var("PLUGIN").unwrap_or_else(|_| build_plugin());
    StandIn::new("").with_cupti().env("PLUGIN", &plugin).run(|| {
        let library = library::load(plugin.as_ref());
        // SAFETY: the library is open, and this is its export's signature.
        let measure_a_scope: extern "C" fn() -> bool =
            unsafe { std::mem::transmute(libc::dlsym(library, c"measure_a_scope".as_ptr())) };
        // A thread that lived on would keep the library loaded, for its thread-locals' destructors.
        assert!(thread::spawn(move || measure_a_scope()).join().unwrap());
        // SAFETY: nothing here calls the library again.
        assert_eq!(unsafe { libc::dlclose(library) }, 0);

        context::open_primary(0).unwrap();
        assert!(memory::alloc(MIB).is_ok());
    });
}
