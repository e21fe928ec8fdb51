//! A host may unload a library that has memtrace in it.

use std::ffi::{CString, c_void};
use std::os::unix::ffi::OsStringExt;
use std::sync::atomic::AtomicPtr;
use std::time::Duration;

use crate::support::Program;

fn load_run_and_unload(mode: &str) {
    let path = std::env::current_exe().unwrap().with_file_name("libplugin.so");
    let path = CString::new(path.into_os_string().into_vec()).unwrap();
    // On a thread that ends, so that no thread-local keeps the library loaded.
    let load_and_run = || {
        // SAFETY: the library is this package's, and has a function of that name and type.
        let (library, run) = unsafe {
            let library = libc::dlopen(path.as_ptr(), libc::RTLD_NOW);
            assert!(!library.is_null());
            let run = libc::dlsym(library, c"run_plugin".as_ptr());
            (library, std::mem::transmute::<*mut c_void, extern "C" fn(bool, bool)>(run))
        };
        run(mode == "guard kept", mode == "refused");
        AtomicPtr::new(library)
    };
    let library =
        std::thread::scope(|scope| scope.spawn(load_and_run).join().unwrap()).into_inner();
    // SAFETY: `run` is not called again.
    assert_eq!(unsafe { libc::dlclose(library) }, 0);
}

#[test]
fn the_host_goes_on_and_exits_and_loses_no_descriptor() {
    let mut program = Program::new(|mode| {
        let now = |_| {
            std::thread::sleep(Duration::from_millis(3));
            std::fs::read_dir("/proc/self/fd").unwrap().count()
        };
        // memtrace's thread may have a file open for a moment.
        let descriptors = || (0..20).map(now).min();
        load_run_and_unload(mode);
        let after_one = descriptors();
        (0..5).for_each(|_| load_run_and_unload(mode));
        assert_eq!(descriptors(), after_one);
        // Long enough for a thread that was left behind to wake.
        std::thread::sleep(Duration::from_millis(1200));
    });
    for mode in ["plain", "refused", "guard kept"] {
        let ran = program.run(mode).succeeded();
        assert!(!ran.calls("plugin_step").is_empty(), "{mode}: {}", ran.stderr);
        // Once for each time that it was really loaded.
        let loads = ran.stderr.matches("track_malloc!() does nothing").count();
        assert!(loads == 6 || (mode != "plain" && loads == 1), "{mode}: {}", ran.stderr);
    }
}
