//! The rules of `docs/development.md`, on the published crates.

use std::path::Path;

use architecture_tests::Imports;

/// The runtime's modules. Each imports only from those before it.
const ORDER: [&str; 13] = [
    "base", "model", "context", "cuda", "meter", "analysis", "render", "publish", "scope", "layer",
    "helpers", "init", "summary",
];

fn imports(root: &str) -> Imports {
    Imports::of(Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(root))
}

#[track_caller]
fn assert_none(faults: &[String]) {
    assert!(faults.is_empty(), "\n{}\n", faults.join("\n"));
}

#[test]
fn no_files_of_the_macros_import_each_other_in_a_circle() {
    assert_none(&imports("memtrace-macros/src/lib.rs").circles());
}

#[test]
fn no_files_of_the_runtime_import_each_other_in_a_circle() {
    assert_none(&imports("memtrace/src/lib.rs").circles());
}

#[test]
fn no_files_of_the_command_line_import_each_other_in_a_circle() {
    assert_none(&imports("memtrace-cli/src/main.rs").circles());
}

#[test]
fn a_module_of_the_runtime_imports_only_from_those_before_it() {
    assert_none(&imports("memtrace/src/lib.rs").breaches_of(&ORDER));
}
