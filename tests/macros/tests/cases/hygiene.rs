//! The expansion neither depends on the names around it nor disturbs them.

use memtrace::{resource_scope, track_resources};
use test_support::collect;

use super::{block_on, paths, pause};

#[no_implicit_prelude]
#[expect(dead_code, non_camel_case_types, non_upper_case_globals, unused_macros)]
mod hostile {
    struct Box;
    struct Result;
    struct Option;
    struct Some;
    struct None;
    struct u64;
    struct bool;
    mod core {}
    mod std {}
    mod tracing {}
    mod memtrace {}
    const entry: () = ();
    const guard: () = ();
    const prepared: () = ();
    macro_rules! line {
        () => {};
    }

    #[::memtrace::track_resources(every = 1, fields(n, %n_text, ?n_debug), budget(time = "1 h"))]
    pub fn function(n: u8, n_text: u8, n_debug: u8) {
        ::memtrace::resource_scope!("block", level = "warn", device = 0, {});
    }

    #[::memtrace::track_resources]
    pub async fn future() {
        ::memtrace::resource_scope!("block", async {}).await;
    }
}

#[test]
fn no_prelude_is_needed_and_the_users_names_do_not_matter() {
    let paths = paths(|| {
        hostile::function(1, 2, 3);
        block_on(hostile::future());
    });
    assert_eq!(paths, ["function/block", "function", "future/block", "future"]);
}

#[test]
fn the_users_variables_are_not_shadowed() {
    #[track_resources(fields(entry))]
    async fn sum(entry: u8, prepared: u8, guard: u8) -> u8 {
        pause().await;
        resource_scope!("add", { entry + prepared + guard })
    }
    assert_eq!(paths(|| assert_eq!(block_on(sum(1, 2, 3)), 6)), ["sum/add", "sum"]);
}

#[test]
fn any_part_of_a_function_may_be_a_macro_fragment() {
    macro_rules! from_parts {
        ($(#[$meta:meta])* $vis:vis [$($async:ident)?] $name:ident($pattern:pat, $ty:ty) $body:block) => {
            $(#[$meta])* $vis $($async)? fn $name($pattern: $ty) -> $ty $body
        };
    }
    macro_rules! from_item {
        ($every:literal, $level:expr, $item:item) => {
            #[track_resources(every = $every, level = $level)]
            $item
        };
    }
    from_parts!(#[track_resources(fields(x))] pub(crate) [] plain(x, u8) { x + 1 });
    from_parts!(#[track_resources(fields(x))] [async] named(mut x, u8) { x += 1; x });
    from_parts!(#[track_resources(fields(y))] [async] swap((x, y), (u8, u8)) { (y, x) });
    from_item!(
        1,
        "warn",
        #[inline]
        fn whole() {}
    );

    let paths = paths(|| {
        assert_eq!((plain(1), block_on(named(2)), block_on(swap((3, 4)))), (2, 3, (4, 3)));
        whole();
    });
    assert_eq!(paths, ["plain", "named", "swap", "whole"]);
}

#[test]
fn any_part_of_a_scope_may_be_a_macro_fragment() {
    macro_rules! scope {
        ($name:expr, $field:ident, $body:expr) => {
            resource_scope!($name, fields($field), $body)
        };
    }
    let paths = paths(|| {
        let (step, name) = (3, String::from("later"));
        assert_eq!(scope!("now", step, { step + 1 }), 4);
        assert_eq!(block_on(scope!(name, step, async { step + 2 })), 5);
    });
    assert_eq!(paths, ["now", "later"]);
}

#[test]
fn two_parameters_of_one_name_stay_apart() {
    macro_rules! subtract {
        ($theirs:ident) => {
            #[track_resources]
            async fn subtract(x: u8, $theirs: u8) -> u8 {
                x - $theirs
            }
        };
    }
    subtract!(x);
    assert_eq!(paths(|| assert_eq!(block_on(subtract(5, 3)), 2)), ["subtract"]);
}

#[test]
fn an_expression_fragment_keeps_its_precedence() {
    macro_rules! doubled {
        ($sum:expr) => {{
            #[track_resources(fields(doubled = $sum * 2))]
            fn plain() -> usize {
                $sum * 2
            }
            #[track_resources]
            fn after_an_item() -> usize {
                const TWO: usize = 2;
                $sum * TWO
            }
            #[track_resources]
            async fn future(array: [u8; $sum * 2]) -> usize {
                #![allow(unused)]
                array.len().min($sum * 2) + $sum * 2 - 6
            }
            #[track_resources]
            fn returned() -> impl std::future::Future<Output = usize> {
                let doubled = $sum * 2;
                async move { doubled }
            }
            let block = resource_scope!("block", fields(doubled = $sum * 2), { $sum * 2 });
            [plain(), after_an_item(), block_on(future([0; 6])), block_on(returned()), block]
        }};
    }
    let reports = collect(|| assert_eq!(doubled!(1 + 2), [6; 5]));
    let fields = reports.iter().filter_map(|report| report.fields.get("doubled"));
    assert_eq!(fields.map(ToString::to_string).collect::<Vec<_>>(), ["6", "6"]);
}
