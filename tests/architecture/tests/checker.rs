//! The checker itself, on small made-up crates.

use std::fs;

use architecture_tests::Imports;
use tempfile::TempDir;

const NONE: [&str; 0] = [];

fn imports(files: &[(&str, &str)]) -> Imports {
    let src = TempDir::new().unwrap();
    for (name, text) in files {
        let file = src.path().join(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, text).unwrap();
    }
    Imports::of(src.path().join("lib.rs"))
}

/// Checks what `a/one.rs` imports when it holds `code`.
#[track_caller]
fn assert_imports(code: &str, expected: &[&str]) {
    let imports = imports(&[
        ("lib.rs", "mod a; mod b;"),
        ("a.rs", "mod one; mod two;"),
        ("a/one.rs", &format!("mod child; {code}")),
        ("a/one/child.rs", ""),
        ("a/two.rs", ""),
        ("b/mod.rs", r#"mod deep; #[path = "other.rs"] mod moved;"#),
        ("b/deep.rs", ""),
        ("b/other.rs", ""),
    ]);
    assert_eq!(imports.by("a/one.rs"), expected, "{code}");
}

#[test]
fn a_use_imports_the_file_of_the_last_module_that_it_names() {
    assert_imports("use crate::Item;", &["lib.rs"]);
    assert_imports("use super::Item;", &["a.rs"]);
    assert_imports("use super::two::Item as Other;", &["a/two.rs"]);
    assert_imports("use super::super::b::*;", &["b/mod.rs"]);
    assert_imports("pub use child::Item;", &["a/one/child.rs"]);
    assert_imports("use self::child::Kind::Variant;", &["a/one/child.rs"]);
    assert_imports("use crate::b::moved::Item;", &["b/other.rs"]);
    assert_imports(
        "use crate::{a::two, b::{self, deep::Item}};",
        &["a/two.rs", "b/deep.rs", "b/mod.rs"],
    );
    assert_imports("fn f() { use crate::b::deep::Item; }", &["b/deep.rs"]);
    assert_imports("mod inline { use super::super::two::Item; use super::Own; }", &["a/two.rs"]);
}

#[test]
fn a_path_counts_in_code_in_macros_and_in_attributes() {
    for code in [
        "fn f() { crate::b::deep::g() }",
        "struct S(Vec<crate::b::deep::Item>);",
        "impl crate::b::deep::Trait for S {}",
        "fn f() { crate::b::deep::call!() }",
        r#"fn f() { println!("{}", (1, [crate::b::deep::g::<u8>()])) }"#,
        "wrap! { use crate::b::{deep::Item}; }",
        "macro_rules! local { () => { $crate::b::deep::g() } }",
        r#"#[serde(with = "crate::b::deep")] struct S;"#,
        "#[cfg(not(test))] use crate::b::deep::Item;",
        "#[cfg(any(test, unix))] use crate::b::deep::Item;",
    ] {
        assert_imports(code, &["b/deep.rs"]);
    }
}

#[test]
fn a_path_is_followed_through_a_module_that_a_use_brought_in() {
    for code in [
        "use crate::b; fn f() { b::deep::g() }",
        "use crate::b::{self}; fn f() { b::deep::g() }",
        "use crate::b as renamed; use renamed::deep::Item;",
        "use crate::b::*; fn f() { deep::g() }",
    ] {
        assert_imports(code, &["b/deep.rs", "b/mod.rs"]);
    }
}

#[test]
fn what_takes_nothing_from_another_file_is_no_import() {
    for code in [
        "use std::fmt; use serde; use other::*; use ::child::Item; fn f() { fmt::write() }",
        "/// [`crate::b::Item`]\nfn f() {}",
        "#[cfg(test)] mod tests { use crate::b::Item; }",
        "#[cfg(all(unix, test))] mod in_a_file_that_is_never_read;",
        "pub(in crate::a) fn f() {} pub(super) fn g() {}",
        r#"fn f(child: u8) { g(child); println!("crate::b", child); quote!(#child::g()) }"#,
        "#[macro_export] macro_rules! public { () => { $crate::b::g() } }",
    ] {
        assert_imports(code, &NONE);
    }
}

#[test]
fn each_circle_is_printed_once_with_the_paths_that_make_it() {
    let imports = imports(&[
        ("lib.rs", "mod a; mod b; mod c; mod parent; use a::A;"),
        ("a.rs", "use crate::b::B;"),
        ("b.rs", "use crate::c::C;"),
        ("c.rs", "fn f() { crate::a::g() }"),
        ("parent.rs", "mod child; pub use child::Child;"),
        ("parent/child.rs", "use super::Parent;"),
    ]);
    let expected = [
        "a.rs -> b.rs (`crate::b::B`) -> c.rs (`crate::c::C`) -> a.rs (`crate::a::g`)",
        "parent.rs -> parent/child.rs (`child::Child`) -> parent.rs (`super::Parent`)",
    ];
    assert_eq!(imports.circles(), expected);
}

#[test]
fn two_ways_to_one_file_are_no_circle() {
    let imports = imports(&[
        ("lib.rs", "mod a; mod b; mod c; use {a::A, b::B};"),
        ("a.rs", "use crate::c::C;"),
        ("b.rs", "use crate::{a::A, c::C};"),
        ("c.rs", ""),
    ]);
    assert_eq!(imports.circles(), NONE);
}

#[test]
fn a_module_must_be_in_the_order_and_import_only_from_those_before_it() {
    let imports = imports(&[
        ("lib.rs", "mod high; mod low; pub mod inline { pub use crate::high::High; }"),
        ("high.rs", "mod part; use part::Part;"),
        ("high/part.rs", "use crate::low::Low;"),
        ("low.rs", ""),
    ]);
    assert_eq!(imports.breaches_of(&["low", "high"]), NONE);
    assert_eq!(
        imports.breaches_of(&["high", "low"]),
        ["high/part.rs imports low.rs (`crate::low::Low`), which comes later"]
    );
    assert_eq!(imports.breaches_of(&["low"]), ["`high` has no place in the order"]);
}

#[test]
fn the_root_is_no_way_around_the_order() {
    let imports = imports(&[
        ("lib.rs", "mod high; mod low; pub use high::High;"),
        ("high.rs", ""),
        ("low.rs", "use crate::High;"),
    ]);
    assert_eq!(
        imports.breaches_of(&["low", "high"]),
        ["low.rs imports lib.rs (`crate::High`), which comes later"]
    );
}

#[test]
#[should_panic(expected = "gone.rs")]
fn a_file_that_cannot_be_read_is_not_passed_over() {
    imports(&[("lib.rs", "mod gone;")]);
}
