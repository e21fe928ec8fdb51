//! The models' own spans, as scopes.

use std::process::Command;

/// What a program printed on standard output, and its summary.
fn run(program: &str, arguments: &[&str], spans: &str) -> (String, String) {
    let mut command = Command::new(program);
    command.args(arguments).env("MEMTRACE_SPANS", spans).env_remove("RUST_LOG");
    let output = command.output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    assert!(output.status.success() && !stderr.contains("memtrace:"), "{stderr}");
    (stdout, stderr)
}

/// The calls in the first row with this name, indented as in the table.
fn calls(summary: &str, name: &str) -> Option<u64> {
    let (_, table) = summary.split_once("\nscope ")?;
    let row = table.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '))?;
    row.split_whitespace().next()?.parse().ok()
}

#[test]
fn bert_has_a_row_for_each_layer_and_the_same_answers() {
    if std::env::var_os("BERT_DIR").is_none() {
        return test_support::skip(r#"BERT_DIR is not set: eval "$(adapters/install bert)""#);
    }
    let program = env!("CARGO_BIN_EXE_bert");
    let (answers, summary) = run(program, &["3"], "candle_transformers");
    let rows = ["model", "    layer", "        self-attn", "          linear"];
    assert_eq!(rows.map(|row| calls(&summary, row)), [1, 6, 6, 18].map(Some), "{summary}");
    let (_, peak) = summary.split_once("PEAK heap").unwrap();
    assert!(peak.contains("in model/encoder/layer/"), "{peak}");
    assert!(peak.contains("(candle-transformers-") && peak.contains("models/bert.rs:"), "{peak}");

    let likeness: Vec<f32> =
        answers.lines().map(|line| line[..5].trim().parse().unwrap()).collect();
    assert!(likeness[1] > likeness[2] + 0.3, "these are not the trained weights: {answers}");
    let (unprofiled, summary) = run(program, &["3"], "");
    assert_eq!((unprofiled, calls(&summary, "model")), (answers, None));
}

#[test]
fn llama_has_a_row_for_each_layer_and_its_cache_is_no_leak() {
    let (_, summary) = run(env!("CARGO_BIN_EXE_llama"), &[], "candle_transformers");
    // Sixteen passes through four blocks.
    let rows = ["block", "  attn", "    attn-rot", "  mlp"];
    assert_eq!(rows.map(|row| calls(&summary, row)), [64, 64, 128, 64].map(Some), "{summary}");
    let (_, peak) = summary.split_once("PEAK heap").unwrap();
    assert!(peak.contains("%  block/attn ") && !summary.contains("LEAK"), "{summary}");
}
