//! `track_malloc!` over llama.cpp, under threads.

use std::sync::Barrier;

use llama_example::{Model, gguf};
use memtrace::layer::Summary;
use memtrace::resource_scope;
use memtrace::summary::Resource;
use test_support::MIB;
use tracing_subscriber::prelude::*;

#[global_allocator]
static ALLOC: memtrace::Allocator = memtrace::Allocator::system();
memtrace::track_malloc!();

#[test]
fn the_weights_and_each_threads_cache_have_their_scopes() {
    if std::env::var_os("LLAMA_CPP").is_none() {
        return test_support::skip("run `eval \"$(adapters/install llama)\"` first");
    }
    let (summary, file) = (Summary::new(), gguf::write_model().unwrap());
    tracing_subscriber::registry().with(summary.clone()).init();
    let model = resource_scope!("load_model", { Model::load(file.path()).unwrap() });
    let all_have_one = Barrier::new(2);
    let session = |name: &str, tokens: u32| {
        let mut context = resource_scope!(name, { model.context(tokens) });
        all_have_one.wait();
        (0..12).for_each(|_| resource_scope!("decode", { context.decode(&mut [7]) }));
        summary.overview();
    };
    std::thread::scope(|threads| {
        threads.spawn(|| session("short", 2048));
        threads.spawn(|| session("long", 8192));
    });

    let overview = summary.overview();
    let owners = &overview.peak(Resource::Heap).unwrap().owners;
    for (name, tokens) in [("short", 2048), ("long", 8192)] {
        let held = owners.iter().find(|owner| owner.path == name).unwrap().bytes;
        let cache = tokens * gguf::KV_BYTES_A_TOKEN;
        assert!((cache..cache + 80 * MIB).contains(&held), "{overview}");
        assert!(overview.scope(name).unwrap().heap_live_bytes < Some(MIB), "{overview}");
    }
    let printed = overview.to_string();
    assert!(
        printed.contains(".gguf, mapped in load_model") && overview.leaks.is_empty(),
        "{printed}"
    );
    assert!(test_support::other_rss_percent(&printed) < 5, "{printed}");
}
