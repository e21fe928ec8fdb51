//! Scopes on several threads and tasks at once.

use std::sync::{Barrier, Mutex, mpsc};
use std::thread;
use std::time::Duration;

use cuda_tests::client::Gpu;
use cuda_tests::{driver, simulated};
use memtrace::resource_scope;
use test_support::{MIB, collect, only};

use crate::{assert_exact, device, measured};

#[test]
fn a_scope_that_begins_on_another_thread_does_not_erase_a_peak() {
    simulated("", || {
        let gpu = Gpu::open(0);
        let first = measured(|| {
            gpu.spike(100);
            let gpu = gpu.clone();
            let second = thread::spawn(move || measured(|| gpu.spike(20))).join().unwrap();
            assert_exact(&second, 0, 0, 20);
        });
        assert_exact(&first, 0, 0, 100);
    });
}

#[test]
fn concurrent_scopes_each_see_the_whole_process() {
    simulated("", || {
        let (gpu, barrier) = (Gpu::open(0), Barrier::new(4));
        let worker = || {
            measured(|| {
                barrier.wait();
                let held = gpu.alloc(25);
                barrier.wait();
                drop(held);
                barrier.wait();
            })
        };
        thread::scope(|threads| {
            for worker in [(); 4].map(|()| threads.spawn(worker)) {
                assert_exact(&worker.join().unwrap(), 0, 0, 100);
            }
        });
    });
}

#[test]
fn no_scope_misses_its_own_spike_while_other_threads_reset_the_mark() {
    simulated("", || {
        let gpu = Gpu::open(0);
        // A spike between a read and its reset is lost, so each lasts until its scope has looked.
        let one_at_a_time = Mutex::new(());
        let worker = |size: u64| {
            for _ in 0..200 {
                let device = measured(|| {
                    let _turn = one_at_a_time.lock().unwrap();
                    let _spike = gpu.alloc(size);
                    measured(|| ());
                });
                assert!((size * MIB..=4 * MIB).contains(&device.vram_peak_bytes), "{device:#?}");
            }
        };
        thread::scope(|threads| (1..=4).for_each(|size| drop(threads.spawn(move || worker(size)))));
    });
}

#[test]
fn interleaved_tasks_keep_their_peaks() {
    simulated("", || {
        let gpu = Gpu::open(0);
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        let task = |name, spike| {
            let gpu = &gpu;
            resource_scope!(name, async move {
                gpu.spike(spike);
                tokio::task::yield_now().await;
            })
        };
        let reports = collect(|| {
            runtime.block_on(async { tokio::join!(task("early", 100), task("late", 20)) });
        });
        assert_exact(device(only(&reports, "early")), 0, 0, 100);
        assert_exact(device(only(&reports, "late")), 0, 0, 20);
    });
}

#[test]
fn a_scope_that_waits_for_the_device_holds_up_no_other() {
    simulated("", || {
        let gpu = Gpu::open(0);
        let _held = gpu.alloc(10);
        let (release, released) = mpsc::channel();
        gpu.queue(move || {
            released.recv_timeout(Duration::from_secs(20)).expect("the other scope was held up");
        });
        let waiting = thread::spawn(|| measured(|| ()));
        driver::wait_for("default-stream-events.0", 1);

        let reports = collect(|| resource_scope!("meanwhile", sync = false, { gpu.spike(5) }));
        assert_exact(device(&reports[0]), 0, 10, 15);
        release.send(()).unwrap();
        assert_exact(&waiting.join().unwrap(), 0, 10, 10);
    });
}
