//! A service on ONNX Runtime under `track_malloc!`: four threads, two handlers and one session.

use std::hint::black_box;
use std::sync::Mutex;

use memtrace::layer::Summary;
use memtrace::resource_scope;
use memtrace::summary::{Overview, Resource};
use ort::session::Session;
use ort::value::{DynValue, Tensor};
use test_support::{KIB, MIB, isolated};
use tracing_subscriber::prelude::*;

#[global_allocator]
static ALLOC: memtrace::Allocator = memtrace::Allocator::system();
memtrace::track_malloc!();

#[expect(unsafe_code, reason = "it stands for a library in C")]
unsafe extern "C" {
    safe fn malloc(bytes: usize) -> *mut u8;
}

fn infer(session: &Mutex<Session>, tokens: usize) -> DynValue {
    let _scope = resource_scope!("infer", fields(tokens));
    let input = |value: i64| Tensor::from_array(([1, tokens], vec![value; tokens])).unwrap();
    let mut session = session.lock().unwrap();
    let mut outputs = session.run(ort::inputs![input(2000), input(1), input(0)]).unwrap();
    outputs.remove("last_hidden_state").unwrap()
}

/// Serves 240 requests. `finish` is given the output of each that `rerank` handles.
fn serve(finish: fn(DynValue), check: impl FnOnce(&Overview)) {
    let Some(model) = std::env::var_os("ORT_DYLIB_PATH").and(std::env::var_os("MINILM_ONNX"))
    else {
        return test_support::skip("run `eval \"$(adapters/install onnxruntime)\"` first");
    };
    isolated(|| {
        let summary = Summary::new();
        tracing_subscriber::registry().with(summary.clone()).init();
        let environment = ort::init().build().unwrap();
        let mut builder = Session::builder(&environment).unwrap().with_intra_threads(2).unwrap();
        let session = resource_scope!("load", { builder.commit_from_file(model).unwrap() });
        memtrace_ort::track_cpu_arena(&session).unwrap();
        let session = Mutex::new(session);
        let client = |number: usize| {
            for request in 0..60 {
                let tokens = 32 + (request * 7 + number) % 32;
                if (request + number).is_multiple_of(2) {
                    resource_scope!("embed", { drop(infer(&session, tokens)) });
                } else {
                    resource_scope!("rerank", { finish(infer(&session, tokens)) });
                }
            }
        };
        std::thread::scope(|threads| (0..4).for_each(|it| _ = threads.spawn(move || client(it))));
        check(&summary.overview());
    });
}

#[test]
fn the_model_belongs_to_its_load_and_nothing_leaks() {
    serve(drop, |overview| {
        let heap = overview.peak(Resource::Heap).unwrap();
        assert!(heap.owners[0].path == "load" && heap.owners[0].bytes > 80 * MIB, "{overview}");
        assert!(heap.native_bytes > Some(heap.bytes / 10 * 9), "{overview}");
        assert!(overview.leaks.is_empty() && overview.kept.is_empty(), "{overview}");
    });
}

#[test]
fn a_native_leak_is_traced_to_its_handler() {
    let normalize = |_| _ = resource_scope!("normalize", { black_box(malloc(100 << 10)) });
    serve(normalize, |overview| {
        let [leak] = &overview.leaks[..] else { panic!("{overview}") };
        assert_eq!(leak.still_live[0].path, "rerank/normalize");
        assert!(leak.bytes_per_call.abs_diff(100 * KIB) < 10 * KIB, "{overview}");
    });
}

#[test]
fn outputs_that_are_kept_are_never_blamed_on_the_other_handler() {
    serve(std::mem::forget, |overview| {
        assert!(overview.leaks.iter().all(|leak| !leak.path.starts_with("embed")), "{overview}");
        assert!(overview.to_string().contains("cpu:ort +"), "{overview}");
    });
}
