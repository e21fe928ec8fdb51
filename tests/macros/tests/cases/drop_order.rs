//! Values drop in the same order as in a twin that has no macro.

use std::cell::RefCell;
use std::future::Future;

use memtrace::resource_scope;

use super::{block_on, cancel, paths, pause};

thread_local!(static DROPPED: RefCell<Vec<&'static str>> = RefCell::default());

struct Noisy(&'static str);

impl Noisy {
    fn len(&self) -> usize {
        self.0.len()
    }
}

impl Drop for Noisy {
    fn drop(&mut self) {
        DROPPED.with_borrow_mut(|dropped| dropped.push(self.0));
    }
}

struct Pair {
    left: Noisy,
    _right: Noisy,
}

fn pair(left: &'static str, right: &'static str) -> Pair {
    Pair { left: Noisy(left), _right: Noisy(right) }
}

macro_rules! twin {
    ($module:ident, $track:meta, $scope:ident) => {
        #[allow(unused_variables, clippy::needless_pass_by_value, clippy::toplevel_ref_arg)]
        mod $module {
            use super::*;

            #[$track]
            pub fn function(a: Noisy, b: Noisy, _: Noisy) -> usize {
                let local = Noisy("local");
                a.len() + Noisy("temporary").len()
            }

            #[$track]
            pub async fn future(a: Noisy, b: Noisy, _: Noisy) -> usize {
                let local = Noisy("local");
                pause().await;
                a.len() + Noisy("temporary").len()
            }

            #[$track]
            pub async fn patterns(
                first: Noisy,
                (_, second, _): (Noisy, Noisy, Noisy),
                Pair { left, .. }: Pair,
                ref borrowed: Noisy,
                _unused: Noisy,
            ) {
                pause().await;
                if left.len() == 0 {
                    drop(first);
                }
            }

            #[$track]
            pub fn returned(a: Noisy, b: Noisy, _: Noisy) -> impl Future<Output = usize> {
                let before = Noisy("before");
                async move {
                    let local = Noisy("local");
                    pause().await;
                    b.len() + Noisy("temporary").len()
                }
            }

            pub fn block() -> usize {
                let outer = Noisy("outer");
                let sum = $scope!("block", {
                    let local = Noisy("local");
                    Noisy("temporary").len()
                }) + Noisy("operand").len();
                sum + 1
            }

            pub struct Owner(pub Pair);

            impl Owner {
                #[$track]
                pub async fn ignore_self(self, a: Noisy) {
                    pause().await;
                }

                #[$track]
                pub async fn take_part_of_self(self, a: Noisy) {
                    let left = self.0.left;
                    pause().await;
                }
            }
        }
    };
}

macro_rules! just_the_block {
    ($name:literal, $block:block) => {
        $block
    };
}

twin!(plain, cfg(true), just_the_block);
twin!(tracked, memtrace::track_resources, resource_scope);

/// Runs `$work` with `$twin` as each module in turn, and gives the order that both drop in.
macro_rules! same_order {
    (|$twin:ident| $work:expr) => {{
        let plain = {
            use plain as $twin;
            $work;
            DROPPED.take()
        };
        let reported = paths(|| {
            use tracked as $twin;
            $work;
        });
        assert_eq!(DROPPED.take(), plain);
        assert_eq!(reported.len(), 1, "the tracked twin is measured");
        plain
    }};
}

fn local_and_temporary() -> [&'static str; 2] {
    if crate::EDITION < 2024 { ["local", "temporary"] } else { ["temporary", "local"] }
}

#[test]
fn a_function_drops_as_its_edition_says() {
    let order = same_order!(|twin| twin::function(Noisy("a"), Noisy("b"), Noisy("_")));
    assert_eq!(order[..2], local_and_temporary());
    assert_eq!(order[2..], ["_", "b", "a"]);
}

#[test]
fn an_async_function_drops_as_its_edition_says() {
    let order = same_order!(|twin| block_on(twin::future(Noisy("a"), Noisy("b"), Noisy("_"))));
    assert_eq!(order[..2], local_and_temporary());
    assert_eq!(order[2..], ["_", "b", "a"]);
}

#[test]
fn a_cancelled_async_function_drops_in_the_same_order() {
    let order = same_order!(|twin| cancel(twin::future(Noisy("a"), Noisy("b"), Noisy("_"))));
    assert_eq!(order, ["local", "_", "b", "a"]);
}

#[test]
fn an_async_function_that_is_never_polled_drops_in_the_same_order() {
    drop(plain::future(Noisy("a"), Noisy("b"), Noisy("_")));
    let plain = DROPPED.take();
    drop(tracked::future(Noisy("a"), Noisy("b"), Noisy("_")));
    assert_eq!(DROPPED.take(), plain);
}

#[test]
fn what_a_pattern_leaves_behind_drops_in_the_same_order() {
    let order = same_order!(|twin| block_on(twin::patterns(
        Noisy("first"),
        (Noisy("0"), Noisy("1"), Noisy("2")),
        pair("left", "right"),
        Noisy("borrowed"),
        Noisy("unused"),
    )));
    assert_eq!(order, ["unused", "borrowed", "left", "right", "1", "0", "2", "first"]);
}

#[test]
fn an_argument_that_a_field_reads_drops_in_the_same_order() {
    #[memtrace::track_resources(fields(a = a.len(), b = b.len(), c = c.len()))]
    async fn with_fields(a: Noisy, (_, b): (Noisy, Noisy), c: Noisy) {
        pause().await;
    }
    let reported =
        paths(|| block_on(with_fields(Noisy("a"), (Noisy("_"), Noisy("b")), Noisy("c"))));
    assert_eq!(DROPPED.take(), ["c", "b", "_", "a"]);
    assert_eq!(reported, ["with_fields"]);
}

#[test]
fn self_drops_last_whether_it_is_used_or_not() {
    let order =
        same_order!(|twin| block_on(twin::Owner(pair("left", "right")).ignore_self(Noisy("a"))));
    assert_eq!(order, ["a", "left", "right"]);
    let order = same_order!(|twin| cancel(
        twin::Owner(pair("left", "right")).take_part_of_self(Noisy("a"))
    ));
    assert_eq!(order, ["left", "a", "right"]);
}

#[test]
fn a_returned_future_captures_only_what_it_did() {
    let order = same_order!(|twin| block_on(twin::returned(Noisy("a"), Noisy("b"), Noisy("_"))));
    assert_eq!(order[..3], ["before", "_", "a"]);
}

#[test]
fn a_block_drops_as_its_edition_says() {
    let order = same_order!(|twin| twin::block());
    let by_edition = match crate::EDITION {
        2021 => ["local", "operand", "temporary", "outer"],
        _ => ["temporary", "local", "operand", "outer"],
    };
    assert_eq!(order, by_edition);
}
