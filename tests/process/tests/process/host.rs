//! Memory that is not on Rust's heap is named for what it is.

use std::hint::black_box;
use std::os::fd::AsRawFd;
use std::thread;
use std::time::Duration;

use memtrace::resource_scope;

use crate::support::{Program, Ran, forked};

const MIB: usize = 1 << 20;

/// A new mapping, with each of its pages resident.
fn map(bytes: usize, flags: i32, file: i32) {
    let access = if file < 0 { libc::PROT_READ | libc::PROT_WRITE } else { libc::PROT_READ };
    // SAFETY: the kernel chooses the address, and the mapping is never used.
    let at = unsafe {
        libc::mmap(std::ptr::null_mut(), bytes, access, flags | libc::MAP_POPULATE, file, 0)
    };
    assert_ne!(at, libc::MAP_FAILED);
}

fn pause(millis: u64) {
    thread::sleep(Duration::from_millis(millis));
}

/// The MiB on the line of the block `PEAK RSS` that ends in `part`.
#[track_caller]
fn mib_of(ran: &Ran, part: &str) -> f64 {
    let line = ran.stderr.lines().find(|line| line.ends_with(part)).expect(&ran.stderr);
    line.split_once(" MiB").expect(line).0.trim().parse().unwrap()
}

#[test]
fn the_parts_add_up_and_a_mapped_file_has_its_name() {
    let mut program = Program::new(|_| {
        let _memtrace = memtrace::init();
        std::fs::write("weights.bin", vec![7; 60 * MIB]).unwrap();
        let file = std::fs::File::open("weights.bin").unwrap();
        resource_scope!("load", { map(60 * MIB, libc::MAP_PRIVATE, file.as_raw_fd()) });
        let _rust = resource_scope!("fill", {
            // SAFETY: the write stays within the new block.
            unsafe { libc::memset(black_box(libc::malloc(100 * MIB)), 1, 100 * MIB) };
            map(20 * MIB, libc::MAP_SHARED | libc::MAP_ANONYMOUS, -1);
            black_box(vec![1_u8; 40 * MIB])
        });
        pause(1200);
    });
    let ran = program.run("").succeeded();
    for (part, mib) in
        [("C and C++ (malloc)", 100.0), ("Rust's heap", 40.0), ("pinned memory", 20.0)]
    {
        assert!((mib_of(&ran, part) - mib).abs() < 2.0, "{part}: {}", ran.stderr);
    }
    ran.assert_says("60.0 MiB weights.bin");
    ran.assert_says("next: add `memtrace::track_malloc!();`");
    assert!(test_support::other_rss_percent(&ran.stderr) < 3, "{}", ran.stderr);
    assert!(
        ran.rows("fill")[0].iter().any(|cell| ["+160 MiB", "+161 MiB"].contains(cell)),
        "{}",
        ran.stderr
    );
}

#[test]
fn a_leak_of_shared_memory_is_no_mapped_file() {
    let mut program = Program::new(|_| {
        let _memtrace = memtrace::init();
        for _ in 0..100 {
            resource_scope!("request", {
                map(2 * MIB, libc::MAP_SHARED | libc::MAP_ANONYMOUS, -1);
            });
            pause(10);
        }
    });
    let ran = program.run("").succeeded();
    ran.assert_says("LEAK request: RSS +2.0");
    ran.assert_says("it is shared or pinned memory");
}

#[test]
fn threads_that_never_end_are_counted_by_name() {
    let mut program = Program::new(|_| {
        let _memtrace = memtrace::init();
        let pump = || {
            #[expect(clippy::large_stack_arrays, reason = "it is the stack that is to grow")]
            let _frames = black_box([1_u8; 256 << 10]);
            loop {
                thread::park();
            }
        };
        for _ in 0..300 {
            let _session = resource_scope!("session");
            thread::Builder::new().name("audio-pump".into()).spawn(pump).unwrap();
            pause(8);
        }
    });
    let ran = program.run("").succeeded();
    ran.assert_says("it is the stacks of 300 threads named `audio-pump`");
    assert!(!ran.stderr.contains("native code"), "{}", ran.stderr);
}

#[test]
#[cfg(target_env = "gnu")]
fn what_the_arenas_keep_comes_with_its_remedy() {
    let mut program = Program::new(|_| {
        let _memtrace = memtrace::init();
        let (kept, done) = (std::sync::Mutex::new(Vec::new()), std::sync::Barrier::new(6));
        let scan = || {
            let mut kept = kept.lock().unwrap();
            let mut rows: Vec<_> = (0..24_000).map(|_| black_box(vec![1_u8; 1000])).collect();
            kept.extend(rows.drain(..).skip(99).step_by(100));
        };
        thread::scope(|workers| {
            for _ in 0..6 {
                workers.spawn(|| (resource_scope!("scan", { scan() }), done.wait()));
            }
        });
        resource_scope!("serve", { pause(1500) });
    });
    let ran = program.run("").succeeded();
    assert!(mib_of(&ran, "free, and kept by the allocator") > 90.0, "{}", ran.stderr);
    ran.assert_says("MALLOC_ARENA_MAX");
}

#[test]
fn a_child_counts_against_the_limit_and_a_page_that_it_shares_counts_once() {
    let mut program = Program::new(|_| {
        let _memtrace = memtrace::init();
        let _inherited = black_box(vec![1_u8; 100 * MIB]);
        let convert = || (black_box(vec![1_u8; 200 * MIB]), pause(2500)).1;
        resource_scope!("convert", { forked(convert) });
    });
    let ran = program.run("").succeeded();
    let line =
        ran.stderr.lines().find(|line| line.starts_with("peak children")).expect(&ran.stderr);
    let mib: f64 = line.split_once('≥').unwrap().1.split(' ').next().unwrap().parse().unwrap();
    assert!((200.0..270.0).contains(&mib) && line.ends_with("with this process"), "{line}");
}
