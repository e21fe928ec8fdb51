//! The embedding example, as a user runs it.

use std::process::Command;

use crate::model;

/// What the example prints, or `None` if the test is skipped.
fn embed(arguments: &[&str]) -> Option<String> {
    model()?;
    // `cargo test` builds it beside the directory of the tests.
    let tests = std::env::current_exe().unwrap();
    let example = tests.ancestors().nth(2).unwrap().join("examples/embed");
    let output = Command::new(example).args(arguments).output().expect("the example is built");
    assert!(output.status.success(), "{output:?}");
    Some(String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

fn rss_mebibytes(line: &str) -> Option<f64> {
    line.split_once("RSS ")?.1.split_once(" MiB")?.0.parse().ok()
}

#[test]
fn an_arena_that_grows_for_the_whole_run_gets_no_verdict() {
    let Some(printed) = embed(&[]) else { return };
    assert!(printed.starts_with("42 embeddings of 384 numbers"), "{printed}");
    let batches = printed.lines().filter(|line| line.starts_with("batch  "));
    let rss: Vec<_> = batches.filter_map(rss_mebibytes).collect();
    assert!(rss[rss.len() - 1] > rss[1] + 32.0, "the arena should look like a leak: {rss:?}");
    assert!(!printed.contains("LEAK") && !printed.contains("VRAM"), "{printed}");
    assert!(printed.contains("note: cpu:ort keeps "), "{printed}");
    assert!(test_support::other_rss_percent(&printed) < 5, "{printed}");
}

#[test]
fn kept_outputs_get_one_verdict_which_is_on_the_arena() {
    let Some(printed) = embed(&["--leak"]) else { return };
    let (_, summary) = printed.split_once("PEAK ").expect(&printed);
    let verdicts: Vec<_> = summary.lines().filter(|line| line.starts_with("LEAK")).collect();
    let [verdict] = verdicts[..] else { panic!("{summary}") };
    assert!(verdict.starts_with("LEAK batch") && verdict.contains(": cpu:ort +"), "{summary}");
}
