//! CPU tensors on Rust's heap. Each test has a process, since the hook is global.

use memtrace::measure;
use memtrace_tch::track_cpu_tensors;
use tch::kind::FLOAT_CPU;
use tch::{Kind, Tensor};
use test_support::{MIB, isolated};

fn ones(mebibytes: i64) -> Tensor {
    Tensor::ones([mebibytes * 256, 1024], FLOAT_CPU)
}

fn total(tensor: &Tensor) -> i64 {
    tensor.sum(Kind::Int64).int64_value(&[])
}

#[test]
fn a_scope_counts_its_tensors_to_the_byte() {
    isolated(|| {
        let (_, before) = measure("before", || ones(4));
        assert_eq!(before.heap_delta_bytes, Some(0));

        track_cpu_tensors();
        track_cpu_tensors();
        let (kept, made) = measure("make", || ones(4).exp());
        assert_eq!(made.heap_delta_bytes, Some(4 * MIB as i64));
        assert_eq!(made.heap_peak_delta_bytes, Some(8 * MIB));
        assert_eq!(made.heap_live_bytes, Some(4 * MIB));

        std::thread::spawn(|| drop(kept)).join().unwrap();
        assert_eq!(measure("make", || ()).1.heap_live_bytes, Some(0));
    });
}

#[test]
fn gradients_belong_to_the_scope_of_the_backward_pass() {
    isolated(|| {
        track_cpu_tensors();
        let weights = ones(2).set_requires_grad(true);
        let loss = weights.sin().sum(Kind::Float);
        let ((), report) = measure("backward", || loss.backward());
        assert_eq!(report.heap_live_bytes, Some(2 * MIB));
    });
}

#[test]
fn an_older_tensor_is_not_counted_as_it_goes() {
    isolated(|| {
        let older = ones(1);
        track_cpu_tensors();
        assert_eq!(total(&older), 1 << 18);
        assert_eq!(measure("drop", || drop(older)).1.heap_delta_bytes, Some(0));
    });
}

#[test]
fn racing_threads_each_count_their_own_tensors() {
    let work = |mebibytes| {
        for _ in 0..100 {
            let (_kept, report) = measure("work", || ones(mebibytes).neg());
            assert_eq!(report.heap_delta_bytes, Some(mebibytes << 20));
        }
    };
    isolated(|| {
        track_cpu_tensors();
        std::thread::scope(|threads| {
            for mebibytes in 1..=3 {
                threads.spawn(move || work(mebibytes));
            }
        });
    });
}
