//! The training example, as a user runs it.

use std::process::Command;

use crate::wgpu_device;

/// What the example prints, or `None` if the test is skipped.
fn train(arguments: &[&str]) -> Option<String> {
    wgpu_device()?;
    // `cargo test` builds it beside the directory of the tests.
    let tests = std::env::current_exe().unwrap();
    let example = tests.ancestors().nth(2).unwrap().join("examples/train");
    let output = Command::new(example).args(arguments).output().expect("the example is built");
    assert!(output.status.success(), "{output:?}");
    Some(String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn the_healthy_run_learns_and_gets_no_verdict() {
    let Some(printed) = train(&[]) else { return };
    assert!(printed.contains("ΔVRAM") && !printed.contains("LEAK"), "{printed}");
    // burn allocates on its device's thread, with no `carry`.
    assert!(
        printed.lines().any(|it| it.contains("(thread ") && it.contains(") during train_step")),
        "{printed}"
    );
    let losses: Vec<f32> = printed.split(' ').take(4).flat_map(str::parse).collect();
    assert!(losses[1] < losses[0], "{printed}");
}

#[test]
fn the_leaking_runs_verdict_is_a_batch_for_each_step() {
    let Some(printed) = train(&["--leak"]) else { return };
    assert!(printed.contains("LEAK train_step: VRAM on burn:0 +1.00 MiB a call"), "{printed}");
}
