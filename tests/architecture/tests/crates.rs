//! The rules of `docs/development.md`, on the published crates.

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
fn no_files_of_the_macros_import_each_other_in_a_circle() {
    assert_none(&imports("memtrace-macros/src/lib.rs").circles());
}
