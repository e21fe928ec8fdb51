//! rustc and clippy say the same of annotated code as of its twin without the macros.

use std::collections::BTreeSet;
use std::process::Command;

use build_tests::App;
use serde_json::Value;
use test_support::skip;

const TABLES: &str = r#"
[dependencies]
async-trait = "0.1"
memtrace = { path = $MEMTRACE, default-features = false }

[features]
tracked = []
"#;

/// Each diagnostic as `line:column lint: message`, as many times as it is raised.
fn diagnostics(app: &App, tool: &str, features: &str) -> Vec<String> {
    let arguments = [tool, "--offline", "--quiet", "--message-format=json", "--features", features];
    let output = app.cargo(&arguments).output().unwrap();
    let mut found: Vec<_> = (String::from_utf8_lossy(&output.stdout).lines())
        .filter_map(|line| serde_json::from_str::<Value>(line).ok())
        .filter(|line| line["reason"] == "compiler-message" && line["target"]["kind"][0] == "bin")
        .filter_map(|line| {
            let message = &line["message"];
            let span =
                message["spans"].as_array()?.iter().find(|span| span["is_primary"] == true)?;
            let (lint, text) = (message["code"]["code"].as_str()?, message["message"].as_str()?);
            Some(format!("{}:{} {lint}: {text}", span["line_start"], span["column_start"]))
        })
        .collect();
    assert!(output.status.success(), "{found:#?}\n{}", String::from_utf8_lossy(&output.stderr));
    found.sort();
    found
}

/// Checks that the twins get the same diagnostics, and returns the lints among them.
fn lints_raised_alike(tool: &str, name: &str, source: &str) -> BTreeSet<String> {
    let mut lints = BTreeSet::new();
    for edition in ["2021", "2024"] {
        let app = App::of_edition(edition, &format!("{name}-{tool}-{edition}"), TABLES, source);
        let [plain, tracked] = ["", "tracked"].map(|features| diagnostics(&app, tool, features));
        let lost: Vec<_> = plain.iter().filter(|it| !tracked.contains(it)).collect();
        let new: Vec<_> = tracked.iter().filter(|it| !plain.contains(it)).collect();
        assert!(plain == tracked, "in edition {edition}, lost {lost:#?} and gained {new:#?}");
        lints.extend(
            plain.iter().filter_map(|it| Some(it.split_once(' ')?.1.split_once(": ")?.0.into())),
        );
    }
    lints
}

fn has_clippy() -> bool {
    let version = Command::new(env!("CARGO")).args(["clippy", "--version"]).output();
    let found = version.is_ok_and(|output| output.status.success());
    if !found {
        skip("clippy is not installed");
    }
    found
}

const CLEAN: &str = include_str!("clean.rs");
const SLOPPY: &str = include_str!("sloppy.rs");

#[test]
fn clean_code_stays_clean_under_rustc() {
    assert_eq!(lints_raised_alike("check", "clean", CLEAN), [].into());
}

#[test]
fn clean_code_stays_clean_under_clippy() {
    if has_clippy() {
        assert_eq!(lints_raised_alike("clippy", "clean", CLEAN), [].into());
    }
}

#[test]
fn sloppy_code_keeps_its_warnings_from_rustc() {
    let lints = lints_raised_alike("check", "sloppy", SLOPPY);
    for lint in
        ["dead_code", "non_snake_case", "unreachable_code", "unused_mut", "unused_variables"]
    {
        assert!(lints.contains(lint), "no {lint} in {lints:?}");
    }
}

#[test]
fn sloppy_code_keeps_its_warnings_from_clippy() {
    if has_clippy() {
        let lints = lints_raised_alike("clippy", "sloppy", SLOPPY);
        for lint in
            ["items_after_statements", "needless_pass_by_value", "needless_return", "ptr_arg"]
        {
            assert!(lints.contains(&format!("clippy::{lint}")), "no {lint} in {lints:?}");
        }
    }
}
