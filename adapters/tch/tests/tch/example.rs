//! The training example, as a user runs it.

use std::process::Command;

/// What the example prints on the CPU.
fn train(arguments: &[&str]) -> String {
    // `cargo test` builds it beside the directory of the tests.
    let tests = std::env::current_exe().unwrap();
    let mut example = Command::new(tests.ancestors().nth(2).unwrap().join("examples/train"));
    example.args(arguments).env("CUDA_VISIBLE_DEVICES", "");
    let output = example.output().expect("the example is built");
    assert!(output.status.success(), "{output:?}");
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

#[test]
fn the_healthy_run_learns_and_gets_no_verdict() {
    let printed = train(&[]);
    assert!(printed.contains("PEAK cpu:libtorch") && !printed.contains("LEAK"), "{printed}");
    assert!(test_support::other_rss_percent(&printed) < 5, "{printed}");
    let losses: Vec<f32> = printed.split(' ').take(4).flat_map(str::parse).collect();
    assert!(losses[1] < losses[0] / 10.0, "{printed}");
}

#[test]
fn the_leaking_runs_one_verdict_names_the_scope_that_made_the_activations() {
    let printed = train(&["--leak"]);
    let (_, summary) = printed.split_once("PEAK cpu:libtorch").expect(&printed);
    let verdicts: Vec<_> = summary.split("LEAK ").skip(1).collect();
    let [verdict] = verdicts[..] else { panic!("{summary}") };
    // A batch of 256 KiB, and a hidden layer of 1 MiB.
    assert!(
        verdict.contains("cpu:libtorch +1.2") && verdict.contains("train_step/validate"),
        "{summary}"
    );
}
