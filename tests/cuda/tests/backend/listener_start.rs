//! Where CUPTI is found, when the listener starts, and what the figures are if it does not.

use std::path::{Path, PathBuf};
use std::{env, fs};

use cuda_tests::StandIn;
use cuda_tests::client::stream::Stream;
use cuda_tests::client::{Gpu, context, memory};
use cuda_tests::cupti::Subscriber;
use cuda_tests::driver::{self, Counters};
use cuda_tests::library::load;
use memtrace::{VramSource, measure};
use memtrace_cuda::{Silence, status};
use test_support::MIB;

use crate::{
    assert_exact, assert_heard, assert_lower_bound, assert_no_warning, assert_one_warning, measured,
};

/// 100 MiB from the pool, and 2 GiB beside it for a moment.
fn work() -> impl Sized {
    let gpu = Gpu::open(0);
    let held = gpu.alloc(100);
    drop(gpu.alloc_plain(2048));
    held
}

fn is_heard() {
    assert_heard(&measured(work), 100, 100, 2148);
}

fn has_the_pools_figures() {
    let (_held, report) = measure("work", work);
    assert_eq!((report.devices[0].vram_source, report.vram_allocs), (VramSource::Pool, None));
    assert_exact(&report.devices[0], 100, 100, 100);
}

/// A driver with no CUPTI on the library path, where memtrace may look for one.
fn searching() -> StandIn {
    StandIn::new("").env_remove("MEMTRACE_CUPTI")
}

/// Inside a scenario, copies the simulated CUPTI to a place under the stand-in's directory.
fn put_cupti(place: &str) -> PathBuf {
    let file = Path::new(&env::var_os("STAND_IN").unwrap()).join(place);
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::copy(StandIn::cupti_file(), &file).unwrap();
    file
}

#[expect(unsafe_code, reason = "changes the environment")]
fn set_variable(name: &str, value: impl AsRef<std::ffi::OsStr>) {
    // SAFETY: a scenario's process has no other thread that uses the environment.
    unsafe { env::set_var(name, value) };
}

#[test]
fn the_first_measured_scope_starts_it_without_initialising_the_driver() {
    assert_no_warning(&StandIn::new("").with_cupti().run(|| {
        memtrace::resource_scope!("unheard", {});
        assert!(!driver::is_loaded());
        measure("first", || ());
        let counters = Counters::now();
        assert_eq!((counters.get("subscribers"), counters.calls("cuInit")), (1, 0));
        is_heard();
    }));
}

#[test]
fn init_starts_it_unless_memtrace_is_off() {
    for (switch, subscribers) in [("on", 1), ("off", 0)] {
        StandIn::new("").with_cupti().env("MEMTRACE", switch).run(|| {
            let _memtrace = memtrace::init();
            assert_eq!(Counters::now().get("subscribers"), subscribers);
        });
    }
}

#[test]
fn it_is_found_in_a_toolkit() {
    searching().run(|| {
        let file = put_cupti("toolkit/extras/CUPTI/lib64/libcupti.so.12");
        set_variable("CUDA_HOME", file.ancestors().nth(4).unwrap());
        is_heard();
        assert_eq!(status(), &Ok(file));
    });
}

#[test]
fn it_is_found_among_the_wheels_beside_a_loaded_libtorch() {
    searching().run(|| {
        load(&put_cupti("site/torch/lib/libtorch_cpu.so"));
        let file = put_cupti("site/nvidia/cu13/lib/libcupti.so.13");
        is_heard();
        assert_eq!(
            status().as_ref().unwrap().canonicalize().unwrap(),
            file.canonicalize().unwrap()
        );
    });
}

#[test]
fn one_that_is_loaded_comes_before_the_library_path() {
    StandIn::new("").with_cupti().run(|| {
        let file = put_cupti("bundled/libcupti-1a2b3c4d.so.12");
        load(&file);
        is_heard();
        assert_eq!(status(), &Ok(file));
    });
}

#[test]
fn the_variable_names_the_file_or_its_directory() {
    for levels_up in [0, 1] {
        assert_no_warning(&StandIn::new("").with_cupti().run(|| {
            let file = put_cupti("Chosen/libcupti.so.13");
            set_variable("MEMTRACE_CUPTI", file.ancestors().nth(levels_up).unwrap());
            is_heard();
            assert_eq!(status(), &Ok(file));
        }));
    }
}

#[test]
fn the_working_directory_is_never_searched() {
    searching().run(|| {
        let file = put_cupti("here/libcupti.so.13");
        put_cupti("here/lib/libcupti.so.13");
        env::set_current_dir(file.parent().unwrap()).unwrap();
        set_variable("LD_LIBRARY_PATH", ":.:lib:");
        for name in ["CUDA_HOME", "CUDA_PATH", "LIBTORCH"] {
            set_variable(name, if name == "CUDA_HOME" { "" } else { "." });
        }
        // A toolkit on this machine may be found, but nothing in the directory is.
        let _ = status();
        assert!(!fs::read_to_string("/proc/self/maps").unwrap().contains("/here/"));
    });
}

#[test]
fn a_bad_path_in_the_variable_gets_one_warning_that_names_it_and_the_cause() {
    let cases = [
        ("/no/such/libcupti.so", "No such file"),
        ("libcupti.so.13", "absolute path"),
        ("/proc/self", "holds no libcupti.so"),
        ("/proc/self/cmdline", "cannot use"),
    ];
    let children = cases.map(|(path, _)| {
        StandIn::new("").with_cupti().env("MEMTRACE_CUPTI", path).run(has_the_pools_figures)
    });
    for (child, (path, cause)) in children.iter().zip(cases) {
        assert_one_warning(child, path);
        assert_one_warning(child, cause);
    }
}

#[test]
fn when_it_is_off_or_taken_the_figures_are_the_pools_and_nothing_is_said() {
    let with_cupti = |settings| StandIn::new(settings).with_cupti();
    for (stand_in, reason) in [
        (with_cupti("").env("MEMTRACE_CUPTI", " OFF "), "is off"),
        (with_cupti("").env("CUDA_INJECTION64_PATH", "/nsys/lib.so"), "CUDA_INJECTION64_PATH"),
        (with_cupti("cupti_taken"), "another tool"),
        (with_cupti("fail.cuptiSubscribe=35"), "error 35"),
        (with_cupti("cupti_lacks=601"), "callback 601"),
    ] {
        assert_no_warning(&stand_in.run(|| {
            has_the_pools_figures();
            assert!(status().as_ref().unwrap_err().to_string().contains(reason), "{:?}", status());
            assert_eq!(Counters::now().get("subscribers"), 0);
        }));
    }
}

#[test]
fn an_earlier_subscriber_keeps_its_place() {
    StandIn::new("").with_cupti().run(|| {
        let rival = Subscriber::idle().unwrap();
        has_the_pools_figures();
        assert_eq!(rival.unsubscribe(), Ok(()));
    });
}

#[test]
fn a_library_that_lacks_only_newer_calls_is_enough() {
    StandIn::new("cupti_lacks=720,cupti_lacks=721,cupti_lacks=801").with_cupti().run(is_heard);
}

#[test]
fn without_a_driver_cupti_is_not_even_loaded() {
    assert_no_warning(&StandIn::absent().with_cupti().run(|| {
        assert_eq!(measure("work", || ()).1.vram_allocs, None);
        assert_eq!(status(), &Err(Silence::NoDriver));
        assert!(!fs::read_to_string("/proc/self/maps").unwrap().contains("libcupti"));
    }));
}

#[test]
fn after_a_late_start_the_pool_stays_the_source_and_scopes_still_have_their_own_figures() {
    StandIn::new("").with_cupti().run(|| {
        let gpu = Gpu::open(0);
        let _before = (gpu.alloc(10), gpu.alloc_plain(500));
        let (_held, report) = measure("work", || (gpu.alloc(20), gpu.alloc_plain(40)));
        assert_eq!(report.devices[0].vram_source, VramSource::Pool);
        assert_lower_bound(&report.devices[0], 20, 30, 30);
        assert_eq!(report.vram_own_peak_bytes, Some(60 * MIB));
    });
}

#[test]
fn earlier_memory_is_noticed_in_a_pool_whose_context_has_gone_and_in_another_threads_context() {
    StandIn::new("").with_cupti().run(|| {
        context::open_primary(0).unwrap();
        memory::alloc_async(10 * MIB, Stream::LEGACY).unwrap();
        context::release_primary(0).unwrap();
        assert_eq!(measured(work).vram_source, VramSource::Pool);
    });
    StandIn::new("").with_cupti().run(|| {
        context::init().unwrap();
        let create = || (context::create(0).unwrap(), memory::alloc(10 * MIB).unwrap());
        let (earlier, _) = std::thread::spawn(create).join().unwrap();
        let adopt = || context::set_current(earlier).unwrap();
        assert_eq!(measured(adopt).vram_source, VramSource::Device);
    });
    StandIn::new("").with_cupti().with_nvml().run(|| {
        context::init().unwrap();
        std::thread::spawn(|| context::create(0).and_then(|_| memory::alloc(MIB)))
            .join()
            .unwrap()
            .unwrap();
        assert_eq!(measured(work).vram_source, VramSource::Pool);
    });
}

#[test]
fn a_driver_that_was_only_initialised_or_in_use_on_another_device_is_no_late_start() {
    StandIn::new("devices=2").with_cupti().run(|| {
        let _other = Gpu::open(1).alloc(1);
        let (_held, report) = measure("work", work);
        assert_heard(&report.devices[0], 100, 100, 2148);
        assert_eq!(report.devices[1].vram_source, VramSource::Pool);
    });
}
