//! The rules of `docs/maintainers/development.md`, on the published crates.

use std::path::Path;

use architecture_tests::Imports;

fn imports(root: &str) -> Imports {
    Imports::of(Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(root))
}

#[track_caller]
fn assert_none(faults: &[String]) {
    assert!(faults.is_empty(), "\n{}\n", faults.join("\n"));
}

#[test]
fn no_files_of_a_crate_import_each_other_in_a_circle() {
    for name in ["", "-analysis", "-core", "-cuda", "-format", "-macros"] {
        assert_none(&imports(&format!("memtrace{name}/src/lib.rs")).circles());
    }
    assert_none(&imports("memtrace-cli/src/main.rs").circles());
}

/// Between crates, the compiler sees to it.
#[test]
fn a_module_imports_only_from_those_before_it() {
    assert_none(&imports("memtrace-core/src/lib.rs").breaches_of(&["base", "context", "heap"]));
    let order = ["spec", "meter", "publish", "scope", "layer", "helpers", "init", "summary"];
    assert_none(&imports("memtrace/src/lib.rs").breaches_of(&order));
}
