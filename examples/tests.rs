//! Runs the examples as a user would. `cargo test --workspace` has built them beside this test.

use std::path::{Path, PathBuf};
use std::process::Command;

fn built(path: &str) -> PathBuf {
    let this = std::env::current_exe().unwrap();
    let path = this.parent().unwrap().with_file_name(path);
    assert!(path.exists(), "build {} first, as `cargo test --workspace` does", path.display());
    path
}

fn example(name: &str) -> PathBuf {
    built(&format!("examples/{name}"))
}

/// Standard output, and then standard error.
fn run(command: &mut Command) -> String {
    let output = command.env("RUST_LOG", "info").env("MEMTRACE_RANK", "0").output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(output.status.success(), "{text}");
    text
}

#[track_caller]
fn assert_prints(text: &str, expected: &[&str]) {
    for expected in expected {
        assert!(text.contains(expected), "no {expected:?} in\n{text}");
    }
}

#[test]
fn train_learns_and_reports_each_part_of_each_step() {
    let text = run(&mut Command::new(example("train")));
    let losses: Vec<f32> =
        text.lines().filter_map(|line| line.split_once("loss ")?.1.parse().ok()).collect();
    assert!(
        losses.is_sorted_by(|earlier, later| earlier > later) && losses[7] < losses[0] / 4.0,
        "{text}"
    );
    for scope in ["", "/forward", "/backward", "/optimizer"] {
        assert_eq!(text.matches(&format!("train_step{scope}  heap +")).count(), 8, "{text}");
    }
    assert!(text.contains("heap peak") && !text.contains("LEAK"), "{text}");
}

#[test]
fn leak_is_traced_to_the_forward_pass_and_goes_away_when_fixed() {
    let text = run(&mut Command::new(example("leak")));
    assert_eq!(text.matches("LEAK train_step: heap +4.0").count(), 1, "{text}");
    // 160 MiB is in large blocks, and 640 KiB in small ones, which are estimated.
    let (_, live) = text.rsplit_once("still live: ").unwrap();
    let (mib, place) = live.trim_start_matches('≈').split_once(" MiB allocated in ").unwrap();
    assert!(["160", "161"].contains(&mib), "{text}");
    assert!(place.starts_with("train_step/forward (examples/leak.rs:"), "{text}");
    assert!(!run(Command::new(example("leak")).arg("--fixed")).contains("LEAK"));
}

#[test]
fn kv_cache_runs_out_of_pages_that_prefill_took_and_not_when_fixed() {
    let text = run(&mut Command::new(example("kv_cache")));
    let expected = [
        "OUT OF MEMORY on kv-cache in request/",
        "LEAK request: kv-cache +",
        "allocated in request/prefill",
    ];
    assert_prints(&text, &expected);
    let text = run(Command::new(example("kv_cache")).arg("--fixed"));
    assert!(text.contains("served 400 of 400") && !text.contains("LEAK"), "{text}");
}

#[test]
fn sweep_predicts_a_batch_that_fits_and_one_5_percent_larger_does_not() {
    let folder = tempfile::tempdir().unwrap();
    let recording = folder.path().join("sweep.jsonl");
    run(Command::new(example("sweep")).env("MEMTRACE_RECORD", &recording));

    let mut fit = Command::new(built("memtrace"));
    fit.arg("fit").arg(recording);
    let text = run(fit.args("--scope train_step --by batch --limit 64MiB".split(' ')));
    assert_prints(&text, &["train_step/backward"]);
    let largest = text.strip_prefix("FITS batch=").and_then(|rest| rest.split_once(':'));
    let largest: u32 = largest.expect(&text).0.parse().unwrap();

    let text = run(Command::new(example("sweep")).arg(largest.to_string()));
    assert_prints(&text, &[&format!("batch {largest}: loss")]);
    let mut too_large = Command::new(example("sweep"));
    too_large.arg((largest + largest / 20).to_string()).current_dir(&folder);
    let output = too_large.output().unwrap();
    assert!(!output.status.success());
    assert_prints(
        &String::from_utf8_lossy(&output.stderr),
        &["OUT OF MEMORY", "limit was far off"],
    );
}

#[test]
fn a_backtrace_that_is_refused_too_is_not_taken_for_the_cause_of_death() {
    let folder = tempfile::tempdir().unwrap();
    let death = |backtrace: &str| {
        let mut sweep = Command::new(example("sweep"));
        sweep.arg("15400").env("RUST_BACKTRACE", backtrace).current_dir(&folder);
        let text = String::from_utf8(sweep.output().unwrap().stderr).unwrap();
        text.lines().find(|line| line.starts_with("OUT OF MEMORY")).expect(&text).to_owned()
    };
    assert_eq!(death("1"), death("0"));
}

#[test]
fn subscriber_collects_reports_beside_an_ordinary_log() {
    let text = run(&mut Command::new(example("subscriber")));
    assert_prints(
        &text,
        &["a batch of 4096 peaks at 8962048 bytes", "evaluated", "evaluate  heap +0 B"],
    );
    assert!(!text.contains("elapsed_ns"), "{text}");
}

#[test]
fn workers_own_what_they_allocate_unless_it_is_carried_into_a_scope() {
    let text = run(&mut Command::new(example("workers")));
    assert_eq!(text.matches("evaluate/shard  heap").count(), 4);
    assert_prints(&text, &["%  (thread rayon-*) during embed"]);
}

#[test]
fn helpers_shows_each_helper() {
    let expected = [
        "training on [-1] CPU",
        "8.45K parameters",
        "after loading: ",
        "train iteration 100",
        "RAM (+",
    ];
    assert_prints(&run(&mut Command::new(example("helpers"))), &expected);
}

#[test]
fn cuda_has_exact_figures_on_the_simulated_driver() {
    let simulate = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fake-cuda/run");
    let text = run(Command::new(simulate).arg(example("cuda")));
    let expected =
        ["simulated", "load_model  ΔVRAM +3.13%", "VRAM peak on cuda:0 848 MiB is over its budget"];
    assert_prints(&text, &expected);
}
