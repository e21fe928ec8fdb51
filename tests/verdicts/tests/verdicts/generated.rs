//! A few of the generated runs. `docs/maintainers/benchmarks.md` has the rates of thousands.

use std::process::Command;

fn printed(arguments: &[&str]) -> String {
    let run = Command::new(env!("CARGO_BIN_EXE_verdict-rates")).args(arguments).output().unwrap();
    assert!(!run.stdout.is_empty(), "{run:?}");
    String::from_utf8(run.stdout).unwrap()
}

#[track_caller]
fn assert_wrong_at_most(most: usize, kinds: &[&str]) {
    let text = printed(&[&["0", "20"], kinds].concat());
    assert_eq!(text.matches("wrong of 20").count(), kinds.len(), "{text}");
    assert!(text.lines().filter(|line| line.starts_with('#')).count() <= most, "{text}");
}

#[test]
fn healthy_runs_get_no_verdict() {
    assert_wrong_at_most(0, &["healthy", "healthy-job", "healthy-total"]);
}

#[test]
fn leaks_get_one_verdict_with_the_right_scope() {
    assert_wrong_at_most(3, &["lone-leak", "mixed-leak", "leaking-job"]);
}

/// Each frees its leak on its way out, and then allocates outside scopes.
#[test]
fn a_leak_in_named_epochs_is_found_though_the_program_frees_it_at_the_end() {
    for seed in ["900927", "1000223"] {
        let text = printed(&[seed, "1", "leaking-job"]);
        assert_eq!(text, "leaking-job: 0 wrong of 1\n");
    }
}
