//! What a summary leaves on the screen.

use serde_json::json;
use test_support::{GIB, MIB, isolated_with};

use crate::support::{Folder, Story, assert_contains, card, refusal};

fn layer(number: u32) -> String {
    format!("layer {}", char::from_u32(0x4e00 + number).unwrap())
}

#[test]
fn a_model_with_300_paths_fits_on_a_screen_and_a_flag_gives_the_rest() {
    let mut story = Story::new();
    story.enter("model");
    for number in 0..100 {
        story.enter(&layer(number)).enter("attention").spike(if number == 77 { GIB } else { MIB });
        let line = json!({ "line": 2 + number });
        story.leave_with(&line).enter("mlp").leave_with(&line).leave_with(&line);
    }
    let folder = Folder::with(story.leave().ended());
    let short = folder.run("report run.jsonl").quiet().stdout;
    assert!(short.lines().count() < 30, "{short}");
    assert_contains(&short, &format!("  {} ", layer(77)));
    assert_contains(&short, "and 285 smaller scopes; for all, use `memtrace report --all`");
    assert_eq!(folder.run("report --all run.jsonl").stdout.matches("\n    mlp ").count(), 100);
}

#[test]
fn a_program_lists_all_its_scopes_when_a_variable_asks() {
    let printed = ["", "all"].map(|rows| {
        isolated_with(&[("MEMTRACE_ROWS", rows), ("RUST_LOG", "warn")], || {
            let _memtrace = memtrace::init();
            (0..40).for_each(|number| memtrace::resource_scope!(layer(number), {}));
        })
    });
    assert_contains(&printed[0].stderr, "and 24 smaller scopes; for all, set MEMTRACE_ROWS=all");
    assert_eq!(printed[1].stderr.matches("\nlayer ").count(), 40);
}

#[test]
fn a_small_peak_has_no_block_beside_a_large_one() {
    let report = |rss| {
        let mut story = Story::new();
        (story.heap, story.rss) = (0, rss);
        Folder::with(story.enter("step").spike(100 << 10).leave().ended())
            .run("report run.jsonl")
            .stdout
    };
    assert_contains(&report(4 * MIB), "PEAK heap: 100 KiB");
    let beside = report(500 * MIB);
    assert!(beside.contains("peak heap") && !beside.contains("PEAK heap"), "{beside}");
}

#[test]
fn the_gravest_finding_comes_last_and_each_ends_with_what_to_do() {
    let mut story = Story::training(40, MIB, 40 * MIB);
    story.line(&refusal(1, false, &card(&[("load", 15 * GIB)], &json!({}))));
    let report = Folder::with(story.ended()).run("report run.jsonl").quiet().stdout;
    let blocks: Vec<_> = report.split("\n\n").collect();
    let [.., leak, death] = blocks[..] else { panic!("{report}") };
    for (block, word) in [(leak, "LEAK"), (death, "OUT OF MEMORY")] {
        let last = block.lines().last().unwrap();
        assert!(block.starts_with(word) && last.starts_with("     next: "), "{report}");
    }
}
