//! What holds of C's blocks, whichever allocator Rust has.

#![expect(unsafe_code, reason = "calls the C library")]

use std::ffi::c_void;
use std::hint::black_box;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::ptr::null_mut;
use std::thread;

use memtrace::layer::Summary;
use memtrace::summary::{Overview, Resource};
use memtrace::{measure, resource_scope};
use runtime_tests::{assert_mib, block, limit_address_space};
use test_support::{isolated, isolated_with, skip};
use tracing_subscriber::prelude::*;

use crate::HAS_ALLOCATOR;

const MIB: usize = 1 << 20;

fn malloc(bytes: usize) -> *mut c_void {
    // SAFETY: it has no precondition.
    black_box(unsafe { libc::malloc(bytes) })
}

/// Takes what [`malloc`] or one of its kin gave, once.
fn free(block: *mut c_void) {
    // SAFETY: as above.
    unsafe { libc::free(block) };
}

fn overview_of(program: impl FnOnce()) -> Overview {
    let summary = Summary::new();
    tracing_subscriber::registry().with(summary.clone()).init();
    program();
    summary.overview()
}

#[test]
fn each_kind_of_call_counts_once_and_so_does_rusts_own() {
    let (blocks, report) = measure("all", || {
        let mut aligned = null_mut();
        // SAFETY: the alignments are powers of two, and `realloc` is given a live block.
        let native = unsafe {
            assert_eq!(libc::posix_memalign(&raw mut aligned, 4096, MIB), 0);
            let grown = libc::realloc(malloc(100), 4 * MIB);
            [
                aligned,
                grown,
                libc::calloc(2, MIB),
                libc::aligned_alloc(64, 8 * MIB),
                malloc(16 * MIB),
            ]
        };
        (black_box(native), block(32 << 20))
    });
    assert_mib(report.heap_delta_bytes, 63);
    let ((), report) = measure("free", || blocks.0.into_iter().for_each(free));
    assert_mib(report.heap_delta_bytes, -31);
}

#[test]
fn what_the_c_library_allocates_for_itself_is_heard() {
    let text = std::ffi::CString::new(vec![b'x'; 3 * MIB]).unwrap();
    // SAFETY: the text ends in a zero.
    let (copy, report) = measure("copy", || black_box(unsafe { libc::strdup(text.as_ptr()) }));
    assert_mib(report.heap_delta_bytes, 3);
    free(copy.cast());
}

#[test]
fn a_native_leak_has_its_owner_and_the_peak_says_how_much_is_native() {
    isolated(|| {
        let overview = overview_of(|| {
            let _weights = resource_scope!("load", { block(10 << 20) });
            for _ in 0..40 {
                let _request = resource_scope!("request");
                resource_scope!("embed", { free(malloc(4 * MIB)) });
                resource_scope!("normalize", { malloc(MIB) });
            }
        });
        let [leak] = &overview.leaks[..] else { panic!("expected one leak in\n{overview}") };
        assert_eq!(
            (leak.resource, &*leak.still_live[0].path),
            (Resource::Heap, "request/normalize")
        );
        assert_mib(Some(leak.bytes_per_call), 1);
        let peak = overview.peak(Resource::Heap).unwrap();
        assert_eq!(peak.native_bytes.map(|bytes| bytes >> 20), HAS_ALLOCATOR.then_some(43));
    });
}

#[test]
fn a_mapped_file_has_the_scope_that_mapped_it() {
    isolated(|| {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        (0..60).for_each(|_| file.write_all(&vec![7; MIB]).unwrap());
        let flags = libc::MAP_PRIVATE | libc::MAP_POPULATE;
        // SAFETY: the kernel chooses the address, and the mapping is never used.
        let map = || unsafe {
            libc::mmap(null_mut(), 60 * MIB, libc::PROT_READ, flags, file.as_raw_fd(), 0)
        };
        let text = overview_of(|| _ = resource_scope!("load", { map() })).to_string();
        assert!(
            text.lines().any(|it| it.contains("60.0 MiB .tmp") && it.ends_with("mapped in load")),
            "{text}"
        );
    });
}

#[test]
fn blocks_that_one_thread_allocates_and_another_frees_leave_nothing() {
    isolated(|| {
        let level = || measure("look", || ()).1.process_heap_bytes.unwrap();
        let (before, (sender, blocks)) = (level(), std::sync::mpsc::sync_channel(64));
        thread::scope(|threads| {
            for sender in [(); 4].map(|()| sender.clone()) {
                threads.spawn(move || {
                    for round in 0..20_000 {
                        let block = resource_scope!("make", fast, { malloc(round * 7 % 70_000) });
                        sender.send(block as usize).unwrap();
                    }
                });
            }
            blocks.iter().take(80_000).for_each(|block| free(block as *mut c_void));
        });
        assert!(level().abs_diff(before) < 1 << 20, "{before} became {}", level());
    });
}

#[test]
fn a_child_that_is_forked_among_busy_threads_allocates_and_exits() {
    isolated(|| {
        for _ in 0..2 {
            thread::spawn(|| {
                (0_usize..usize::MAX)
                    .for_each(|it| resource_scope!("busy", { free(malloc(it % 3 * 40_000)) }));
            });
        }
        for _ in 0..30 {
            let mut status = -1;
            // SAFETY: the child only allocates and exits, and `status` is valid for the write.
            unsafe {
                let pid = libc::fork();
                if pid == 0 {
                    libc::alarm(60);
                    let (_, report) = measure("child", || malloc(MIB));
                    libc::_exit(i32::from(report.heap_delta_bytes < Some(1 << 20)));
                }
                libc::waitpid(pid, &raw mut status, 0);
            }
            assert_eq!(status, 0);
        }
    });
}

#[test]
fn a_refusal_gives_null_and_its_errno_and_is_reported() {
    isolated(|| {
        let overview = overview_of(|| {
            resource_scope!("warm up", {});
            limit_address_space(512 << 20);
            resource_scope!("load", {
                assert!(malloc(2048 * MIB).is_null());
                assert_eq!(std::io::Error::last_os_error().raw_os_error(), Some(libc::ENOMEM));
            });
        });
        let [refusal] = &overview.out_of_memory[..] else { panic!("{overview}") };
        assert_eq!((&*refusal.path, refusal.requested_bytes), ("load", 2048 << 20));
    });
}

#[test]
fn an_allocator_that_is_preloaded_stays_in_charge() {
    let library = format!("/usr/lib/{}-linux-gnu/libjemalloc.so.2", std::env::consts::ARCH);
    if !std::path::Path::new(&library).exists() {
        return skip("Debian's libjemalloc2 is not installed");
    }
    isolated_with(&[("LD_PRELOAD", &library)], || {
        let (_, report) = measure("native", || malloc(MIB));
        assert_mib(report.heap_delta_bytes, 1);
        // SAFETY: the block is live.
        let usable = unsafe { libc::malloc_usable_size(malloc(1)) };
        assert_eq!(usable, 8, "glibc's smallest block has 24 bytes, and jemalloc's 8");
    });
}
