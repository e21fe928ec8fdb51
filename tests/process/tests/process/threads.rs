//! What a framework allocates on a thread of its own.

use std::hint::black_box;
use std::sync::mpsc;
use std::thread;

use memtrace::resource_scope;

use crate::support::Program;

#[test]
fn a_threads_leak_is_its_own_during_the_scope_that_waited_for_it() {
    let mut program = Program::new(|mode| {
        let _memtrace = memtrace::init();
        let ((queue, jobs), (done, results)) = (mpsc::channel(), mpsc::channel());
        let runner = move || {
            for bytes in jobs {
                std::mem::forget(black_box(vec![1_u8; bytes]));
                done.send(()).unwrap();
            }
        };
        thread::Builder::new().name("device-0".into()).spawn(runner).unwrap();
        if mode == "two callers" {
            let (started, start) = mpsc::channel();
            thread::spawn(move || resource_scope!("other", { (started.send(()), thread::park()) }));
            start.recv().unwrap();
        }
        for _ in 0..100 {
            let _step = resource_scope!("train_step");
            resource_scope!("forward", {});
            resource_scope!("backward", { (queue.send(512 << 10), results.recv()) }).1.unwrap();
        }
    });
    let ran = program.run("one caller").succeeded();
    ran.assert_says(
        "still live: 50.0 MiB allocated in (thread device-*) during train_step/backward",
    );
    assert!(ran.rows("backward")[0].iter().all(|cell| !cell.contains("512")), "{}", ran.stderr);

    // Either caller may have given it the work.
    let ran = program.run("two callers").succeeded();
    ran.assert_says("(thread device-*)");
    assert!(!ran.stderr.contains("during"), "{}", ran.stderr);
}
