//! The page's findings and plots, from real runs: on this machine, on the stand-in and on an H200.

use std::hint::black_box;

use memtrace::resource_scope;
use serde_json::{Value, json};
use test_support::MIB;

use crate::browser::Browser;
use crate::caches::{pad_some_batches, record, serve};
use crate::fit_sweeps::{H200_SWEEP, by_batch, linear};
use crate::page::{CHART, SHOWN_FLAME_TITLE, assert_untroubled, browse, text};
use crate::support::{Folder, assert_contains};

/// One axis of a trace in the first plot of growth.
fn plotted(browser: &mut Browser, trace: &str, axis: char) -> Value {
    browser.wait_for("document.querySelector('.growth[data-drawn]') !== null");
    browser.eval(&format!(
        "document.querySelector('.growth .chart').data.find(it => it.name === '{trace}').{axis}"
    ))
}

#[test]
fn a_leak_shows_its_ages_and_its_graph_is_of_the_moment_that_is_listed() {
    let folder = Folder::new();
    record(&folder, "run.jsonl", || {
        for _ in 0..128 {
            resource_scope!("step", { std::mem::forget(black_box(vec![1_u8; 1 << 20])) });
        }
    });
    let Some(mut browser) = browse(&folder, "run.jsonl") else { return };
    let ages = browser
        .eval("[...document.querySelectorAll('.ages i')].map(it => it.title.split(' still')[0])");
    let ages = ages.as_array().unwrap();
    assert!(
        ages.len() >= 16 && ages[1..ages.len() - 1].iter().all(|it| *it == ages[1]),
        "{ages:?}"
    );
    assert_eq!(text(&mut browser, ".landmarks [aria-pressed=true]"), "Leak");
    assert_contains(&text(&mut browser, SHOWN_FLAME_TITLE), "that the leaking scopes hold");
    assert_untroubled(&browser);
}

#[test]
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[expect(unsafe_code, reason = "calls malloc")]
fn a_verdict_on_rss_has_its_parts_and_no_graph_of_a_tiny_heap() {
    let folder = Folder::new();
    record(&folder, "run.jsonl", || {
        for _ in 0..100 {
            resource_scope!("step", {
                // SAFETY: the write stays within the new block.
                unsafe { libc::memset(black_box(libc::malloc(1 << 20)), 1, 1 << 20) }
            });
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
    });
    let Some(mut browser) = browse(&folder, "run.jsonl") else { return };
    assert_contains(&text(&mut browser, "article h2"), "LEAK step: RSS");
    assert_contains(&text(&mut browser, ".owners li:first-child"), "C and C++ (malloc)");
    assert_eq!(browser.texts(SHOWN_FLAME_TITLE), json!([]));
    assert_untroubled(&browser);
}

#[test]
fn what_was_kept_has_its_card_and_a_thread_leads_to_its_stacks() {
    let folder = Folder::new();
    record(&folder, "run.jsonl", || {
        let load = || black_box(vec![1_u8; 1 << 20]);
        let _weights: Vec<_> = (0..40).map(|_| resource_scope!("load", { load() })).collect();
        let worker = std::thread::Builder::new().name("device-0".into());
        let _buffer =
            resource_scope!("compile", { worker.spawn(|| vec![1_u8; 90 << 20]).unwrap().join() });
        (0..200).for_each(|_| resource_scope!("serve", { drop(load()) }));
    });
    let Some(mut browser) = browse(&folder, "run.jsonl") else { return };
    assert_eq!(browser.texts("article mark"), json!(["KEPT", "PEAK"]));
    assert_eq!(text(&mut browser, ".landmarks [aria-pressed=true]"), "Kept");
    browser.click(".landmarks button:nth-child(2)");
    assert_eq!(
        text(&mut browser, ".owners li:first-child button"),
        "(thread device-*) during compile"
    );
    browser.click(".owners li:first-child button");
    assert_contains(&text(&mut browser, ".stacks:not([hidden]) .flame-detail"), "90.0 MiB");
    assert_untroubled(&browser);
}

#[test]
fn what_a_cache_has_reserved_is_drawn_beside_what_is_in_use() {
    let folder = Folder::new();
    record(&folder, "run.jsonl", || serve("gpu:0", |tokens| tokens * 200_000));
    let Some(mut browser) = browse(&folder, "run.jsonl") else { return };
    assert_contains(&text(&mut browser, ".tiles [aria-pressed=true]"), "14.9 GiB reserved (93.4%)");
    let highest =
        format!("{CHART}.data.filter(it => it.line).map(it => [it.name, Math.max(...it.y)])");
    assert_eq!(
        browser.eval(&highest),
        json!([["gpu:0 VRAM", 1_u64 << 30], ["reserved", 16_043_741_824_u64]])
    );
    assert_untroubled(&browser);
}

#[test]
fn refused_calls_have_a_card_and_a_place_on_the_plot_of_growth() {
    let folder = Folder::new();
    record(&folder, "run.jsonl", pad_some_batches);
    let Some(mut browser) = browse(&folder, "run.jsonl") else { return };
    assert_contains(&text(&mut browser, "article:first-child"), "in 40 of 280 calls of embed");
    let counts = ["peaks", "refused"]
        .map(|trace| plotted(&mut browser, trace, 'x').as_array().unwrap().len());
    assert_eq!(counts, [240, 40]);
    assert_untroubled(&browser);
}

#[test]
fn a_file_for_each_batch_size_makes_one_plot() {
    let folder = Folder::new();
    for batch in [1, 2, 4, 8] {
        folder.write(&batch.to_string(), by_batch([batch; 3], linear).ended());
    }
    let Some(mut browser) = browse(&folder, "1 2 4 8") else { return };
    assert_eq!(plotted(&mut browser, "peaks", 'x'), json!([8, 4, 2, 1]));
    let answer = folder.run("fit 1 2 4 8 --scope step --by batch --json").json();
    assert_eq!(plotted(&mut browser, "fits", 'x'), json!([answer["largest"]]));
    assert_untroubled(&browser);
}

#[test]
fn the_command_under_an_h200s_sweep_gives_the_answer_that_is_plotted_beside_the_limit() {
    let folder = Folder::with(H200_SWEEP);
    let Some(mut browser) = browse(&folder, "run.jsonl") else { return };
    let largest = plotted(&mut browser, "fits", 'x')[0].take();
    let command = text(&mut browser, ".growth:first-child code");
    let ran = folder.run(&format!("{} --json", command.strip_prefix("memtrace ").unwrap())).quiet();
    assert_eq!(ran.json()["largest"], largest);
    let labels = text(&mut browser, ".growth:first-child .annotation");
    assert!(
        labels.contains("limit 140 GiB") && labels.contains(&format!("={largest} at ")),
        "{labels}"
    );
    assert_untroubled(&browser);
}

#[test]
fn an_h200s_leak_without_owners_has_its_line_and_says_how_full_the_card_got() {
    let folder = Folder::with(include_bytes!("../fixtures/h200/recording-oom.jsonl.gz"));
    let Some(mut browser) = browse(&folder, "run.jsonl") else { return };
    let cards = text(&mut browser, "article");
    assert_contains(&cards, "it is seen in train_step (src/main.rs:48)");
    assert_contains(&cards, "PEAK VRAM on cuda:0: 139 GiB (99.5% of 140 GiB)");
    assert!(!text(&mut browser, ".tiles").contains("whole card"));
    assert_untroubled(&browser);
}

#[test]
#[cfg(all(target_os = "linux", feature = "cuda"))]
fn a_card_that_runs_out_on_the_stand_in_has_its_owners_and_their_graph() {
    use cuda_tests::StandIn;
    use cuda_tests::client::{Gpu, memory};
    use tracing_subscriber::prelude::*;

    if Browser::program().is_none() {
        return;
    }
    StandIn::new("").with_cupti().run(|| {
        let folder = Folder::new();
        let recorder = memtrace::layer::Recorder::new(folder.path("run.jsonl"));
        tracing_subscriber::registry().with(recorder.clone()).init();
        let gpu = resource_scope!("open", { Gpu::open(0) });
        let _weights = resource_scope!("load", { gpu.alloc(600) });
        let _step = resource_scope!("step");
        let _activations = resource_scope!("forward", { gpu.alloc(200) });
        assert!(resource_scope!("backward", { memory::alloc(MIB * MIB) }).is_err());
        recorder.finish();

        let mut browser = browse(&folder, "run.jsonl").unwrap();
        assert_contains(
            &text(&mut browser, "article:first-child h2"),
            "OUT OF MEMORY on cuda:0 in step/backward",
        );
        assert_eq!(text(&mut browser, ".owners button"), "load\nstep/forward");
        browser.click(".owners li:nth-child(2) button");
        assert_contains(
            &text(&mut browser, ".stacks:not([hidden]) .flame-detail"),
            "200 MiB (25.0%)  forward",
        );
        assert_untroubled(&browser);
    });
}
