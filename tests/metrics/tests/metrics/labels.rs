//! Whatever scopes are called, and however many there are.

use memtrace::{measure, resource_scope, track_resources};
use test_support::{KIB, MIB, isolated};

use crate::{Exporter, block, prometheus};

#[test]
fn any_name_is_one_series_on_one_line() {
    isolated(|| {
        let exporter = Exporter::with_the_layer();
        // Once escaped, it is too long for a label.
        let long = "\u{7}é".repeat(50);
        let names = ["a\"} 1\nforged 1", r"a\b", r"a\\b", "\"", "\\\"", "\\", "\u{1b}[2J"];
        let names = names.map(String::from).into_iter().chain([long.clone() + "1", long + "2"]);
        let _held: Vec<_> = names.map(|name| measure(name, || block(MIB))).collect();

        let page = exporter.fresh_page();
        let mut series = page.all("scope_calls_total");
        series.sort_by_key(|&(name, _)| name);
        series.dedup();
        assert_eq!((series.len(), page.sum("scope_calls_total")), (9, 9), "{}", page.0);
        assert_eq!(page.count(r#"scope_calls_total{scope="a\"} 1\\nforged 1"}"#), 1);
        assert!(!page.0.contains("\nforged") && !page.0.contains('\u{1b}'), "{}", page.0);
        prometheus::check_metrics(&page.0);
    });
}

#[test]
fn methods_with_one_name_are_told_apart_as_scopes_and_as_owners_alike() {
    struct Layer;
    struct Head;

    impl Layer {
        #[track_resources]
        fn forward() -> Vec<u8> {
            block(2 * MIB)
        }
    }

    impl Head {
        #[track_resources]
        fn forward() -> Vec<u8> {
            block(MIB)
        }
    }

    isolated(|| {
        let exporter = Exporter::with_the_layer();
        let _held = (Layer::forward(), Head::forward());
        let page = exporter.fresh_page();
        assert_eq!(page.count(r#"scope_calls_total{scope="Head::forward"}"#), 1);
        assert_eq!(page.count(r#"owner_bytes{resource="heap",owner="Head::forward"}"#), MIB);
    });
}

#[test]
fn scopes_beyond_the_bound_are_added_up() {
    isolated(|| {
        let exporter = Exporter::with_the_layer();
        // The summary gives each line of source 256 rows, and adds up the rest itself.
        for index in 0..300_u32 {
            // Names that differ only in a number would share a row.
            let letters = [index / 26, index % 26].map(|it| char::from(b'a' + it as u8));
            measure(format!("a{letters:?}"), || ());
            measure(format!("b{letters:?}"), || ());
            measure(format!("c{letters:?}"), || ());
        }
        let page = exporter.fresh_page();
        assert_eq!(page.all("scope_calls_total").len(), 512 + 1);
        assert_eq!(page.sum("scope_calls_total"), 900);
        assert_eq!(page.count(r#"scope_calls_total{scope="(other names)"}"#), 900 - 512);
    });
}

#[test]
fn small_owners_beyond_the_bound_are_added_up_and_a_late_large_one_has_its_own_series() {
    isolated(|| {
        let exporter = Exporter::with_the_layer();
        let _ballast = block(64 * MIB);
        // An update lists the 64 largest, so it takes several to use the labels up.
        for round in 0..3 {
            let hold =
                |index| measure(format!("{}-{index}", ["a", "b", "c"][round]), || block(64 * KIB));
            let _held: Vec<_> = (0..50).map(hold).collect();
            let page = exporter.fresh_page();
            assert_eq!(
                page.sum("owner_bytes"),
                page.count(r#"memory_used_bytes{resource="heap"}"#)
            );
        }
        let _late = resource_scope!("late", { block(32 * MIB) });

        let page = exporter.fresh_page();
        assert_eq!(page.all("owner_bytes").len(), 128 + ["(other owners)", "late"].len());
        assert_eq!(page.count(r#"owner_bytes{resource="heap",owner="late"}"#), 32 * MIB);
    });
}
