//! Real runs in which the resident set rises and Rust's heap does not.

#![cfg(all(target_os = "linux", target_env = "gnu"))]
#![allow(unsafe_code)]

use std::hint::black_box;
use std::io::Write;
use std::os::fd::AsRawFd;

use memtrace::resource_scope;
use memtrace::summary::{Overview, Resource};
use test_support::isolated;

use crate::owners::overview_of;

const MIB: usize = 1 << 20;

#[track_caller]
fn assert_only_a_note(overview: &Overview, words: &str) {
    let text = overview.to_string();
    assert!(overview.leaks.is_empty() && !text.contains("LEAK"), "{text}");
    assert!(text.contains(&format!("note: {words}")), "{text}");
}

/// A block of the C library's, whose pages are resident.
fn malloc(bytes: usize) -> *mut libc::c_void {
    // SAFETY: the write stays within the new block.
    unsafe {
        let block = std::ptr::NonNull::new(libc::malloc(bytes)).unwrap();
        block.cast::<u8>().write_bytes(1, bytes);
        black_box(block.as_ptr())
    }
}

#[test]
fn reading_a_mapped_file_is_no_leak() {
    let child = isolated(|| {
        let mut file = tempfile::tempfile().unwrap();
        (0..64).for_each(|_| file.write_all(&vec![7; MIB]).unwrap());
        let (anywhere, descriptor) = (std::ptr::null_mut(), file.as_raw_fd());
        // SAFETY: the file has this length, nothing else writes it, and the mapping is never removed.
        let data: &[u8] = unsafe {
            let at =
                libc::mmap(anywhere, 64 * MIB, libc::PROT_READ, libc::MAP_SHARED, descriptor, 0);
            assert_ne!(at, libc::MAP_FAILED);
            std::slice::from_raw_parts(at.cast(), 64 * MIB)
        };
        let overview = overview_of(|| {
            for rows in data.chunks(MIB) {
                resource_scope!("batch", { black_box(rows.iter().step_by(4096).max()) });
            }
        });
        assert_only_a_note(&overview, "a mapped file");
    });
    assert_eq!(child.stderr, "");
}

#[test]
fn filling_a_buffer_is_no_leak() {
    let child = isolated(|| {
        let mut buffer = Vec::with_capacity(128 * MIB);
        let rows = vec![1_u8; 2 * MIB];
        let overview = overview_of(|| {
            (0..64).for_each(|_| resource_scope!("batch", { buffer.extend_from_slice(&rows) }));
        });
        assert_only_a_note(&overview, "a buffer being filled");
    });
    assert_eq!(child.stderr, "");
}

#[test]
fn what_the_allocator_retains_is_no_leak() {
    let child = isolated(|| {
        // Free memory is never given back, as in a heap that one live block at its top pins.
        // SAFETY: `mallopt` takes no pointer.
        unsafe {
            libc::mallopt(libc::M_MMAP_MAX, 0);
            libc::mallopt(libc::M_TRIM_THRESHOLD, i32::MAX);
        }
        let overview = overview_of(|| {
            for call in 1..48 {
                let _step = resource_scope!("step");
                // SAFETY: the block has just come from `malloc`.
                unsafe { libc::free(malloc(call * MIB)) };
            }
        });
        assert_only_a_note(&overview, "retained by the allocator");
    });
    assert_eq!(child.stderr, "");
}

#[test]
fn a_c_librarys_leak_is_said_to_be_native() {
    isolated(|| {
        let overview =
            overview_of(|| (0..40).for_each(|_| _ = resource_scope!("step", { malloc(MIB / 4) })));
        let [leak] = &overview.leaks[..] else { panic!("expected one leak in\n{overview}") };
        assert_eq!(leak.resource, Resource::Rss);
        assert!(leak.bytes_per_call.abs_diff(MIB as u64 / 4) < 16 << 10, "{leak}");
        assert!(leak.to_string().contains("Rust's heap is flat: native code holds it"), "{leak}");
    });
}

#[test]
fn a_c_librarys_leak_inside_one_long_call_is_not_said_to_be_given_back() {
    isolated(|| {
        let overview = overview_of(|| {
            let _serve = resource_scope!("serve");
            (0..40).for_each(|_| _ = resource_scope!("step", { malloc(MIB / 4) }));
        });
        let [leak] = &overview.leaks[..] else { panic!("expected one leak in\n{overview}") };
        assert_eq!((&*leak.path, leak.given_back), ("serve/step", false));
    });
}

#[test]
fn what_a_c_library_frees_at_the_end_of_one_long_call_was_kept() {
    isolated(|| {
        let overview = overview_of(|| {
            let _load = resource_scope!("load");
            let blocks: Vec<_> =
                (0..40).map(|_| resource_scope!("layer", { malloc(MIB) })).collect();
            // SAFETY: each came from `malloc`, and is freed once.
            blocks.into_iter().for_each(|block| unsafe { libc::free(block) });
        });
        let [kept] = &overview.kept[..] else { panic!("expected one verdict in\n{overview}") };
        assert_eq!((&*kept.path, kept.given_back, overview.leaks.len()), ("load/layer", true, 0));
    });
}

/// Each call maps one more MiB that `malloc` knows nothing of, while the heap rises and falls by 48 MiB.
fn mappings_beside_a_swinging_heap(calls: usize) -> Overview {
    overview_of(|| {
        for call in 0..calls {
            let _in_flight = black_box(Vec::<u8>::with_capacity(call % 2 * 48 * MIB));
            let _request = resource_scope!("request");
            let (access, kind) =
                (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
            // SAFETY: the write stays within the new mapping.
            unsafe {
                let at = libc::mmap(std::ptr::null_mut(), MIB, access, kind, -1, 0);
                assert_ne!(at, libc::MAP_FAILED);
                at.cast::<u8>().write_bytes(1, MIB);
            }
        }
    })
}

#[test]
fn a_rise_is_put_down_to_native_code_only_beyond_what_the_heap_has_passed_through() {
    let child = isolated(|| assert_eq!(mappings_beside_a_swinging_heap(60).leaks, []));
    assert_eq!(child.stderr, "");
    isolated(|| {
        let text = mappings_beside_a_swinging_heap(300).to_string();
        assert!(text.contains("native code holds it"), "{text}");
    });
}
