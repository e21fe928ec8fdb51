//! The training example, as a user runs it.

use std::process::{Command, Output};

/// `cargo test` builds the example beside the directory of the tests.
fn run(arguments: &[&str]) -> (bool, String) {
    let example =
        std::env::current_exe().unwrap().ancestors().nth(2).unwrap().join("examples/train");
    let Output { status, stdout, stderr } =
        Command::new(example).args(arguments).output().expect("the example is built");
    (status.success(), String::from_utf8([stdout, stderr].concat()).unwrap())
}

#[test]
fn the_healthy_run_learns_and_gets_no_verdict() {
    let (succeeded, printed) = run(&[]);
    assert!(succeeded && printed.contains("Transformer contains 112."), "{printed}");
    assert!(printed.contains("  optimizer ") && !printed.contains("LEAK"), "{printed}");

    let losses: Vec<f32> = printed.split(' ').take(4).flat_map(str::parse).collect();
    assert!(losses[1] < losses[0] - 1.0, "{printed}");
}

#[test]
fn the_leaking_runs_verdict_names_the_forward_pass() {
    let (succeeded, printed) = run(&["--leak"]);
    assert!(succeeded && printed.contains("LEAK train_step: heap"), "{printed}");
    assert!(printed.contains("allocated in train_step/forward (examples"), "{printed}");
}

#[test]
fn an_unknown_argument_is_refused_by_name() {
    let (succeeded, printed) = run(&["--laek"]);
    assert!(!succeeded && printed.contains("--laek"), "{printed}");
}
