//! Every shape of function compiles, returns what it did, and is measured.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::error::Error;
use std::fmt::Display;
use std::panic::{Location, catch_unwind, resume_unwind};
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;

use memtrace::track_resources;

use super::{block_on, paths, pause};

/// Defines the tests twice: for `fn`, and for `async fn`.
macro_rules! sync_and_async {
    ($module:ident, $run:ident, $($async:ident)?) => {
        #[allow(clippy::unnecessary_wraps, clippy::boxed_local, clippy::needless_pass_by_value)]
        mod $module {
            use super::*;

            #[test]
            fn opaque_return_types_are_inferred() {
                #[track_resources]
                $($async)? fn number() -> impl Display { 7 }
                #[track_resources]
                $($async)? fn digits(text: &str) -> Result<impl Iterator<Item = u32>, Box<dyn Error>> {
                    Ok(0..text.parse()?)
                }
                #[track_resources]
                $($async)? fn counter() -> impl Fn(&str) -> usize { |text: &str| text.trim().len() }

                let paths = paths(|| {
                    assert_eq!($run(number()).to_string(), "7");
                    assert_eq!($run(digits("4")).unwrap().sum::<u32>(), 6);
                    assert_eq!($run(counter())(" a "), 1);
                });
                assert_eq!(paths, ["number", "digits", "counter"]);
            }

            #[test]
            fn the_last_expression_coerces_and_infers() {
                #[track_resources]
                $($async)? fn boxed(kind: u8) -> Box<dyn Display> {
                    match kind {
                        0 => return Box::new('r'),
                        1 => Box::new(1),
                        _ => Box::new("two"),
                    }
                }
                #[track_resources]
                $($async)? fn set() -> BTreeSet<u8> { [2, 1, 2].into_iter().collect() }
                #[track_resources]
                $($async)? fn slice(array: &[u8; 2]) -> Option<&[u8]> { Some(array) }

                let paths = paths(|| {
                    assert_eq!([0, 1, 2].map(|kind| $run(boxed(kind)).to_string()), ["r", "1", "two"]);
                    assert_eq!($run(set()).len(), 2);
                    assert_eq!($run(slice(&[1, 2])), Some(&[1, 2][..]));
                });
                assert_eq!(paths, ["boxed", "boxed", "boxed", "set", "slice"]);
            }

            #[test]
            #[deny(unreachable_code)]
            fn a_function_may_never_return() {
                #[track_resources]
                $($async)? fn never() -> ! { resume_unwind(Box::new(())) }
                #[track_resources]
                $($async)? fn empty() -> Infallible { resume_unwind(Box::new(())) }

                #[allow(unreachable_code, reason = "the calls here, not the functions")]
                let paths = paths(|| {
                    assert!(catch_unwind(|| $run(never())).is_err());
                    assert!(catch_unwind(|| $run(empty())).is_err());
                });
                assert_eq!(paths, ["never", "empty"]);
            }

            #[test]
            fn a_borrow_of_a_mutable_argument_is_returned() {
                #[track_resources]
                $($async)? fn last(numbers: &mut Vec<u8>) -> &mut u8 {
                    numbers.push(0);
                    numbers.last_mut().unwrap()
                }
                let mut numbers = Vec::new();
                assert_eq!(paths(|| *$run(last(&mut numbers)) = 9), ["last"]);
                assert_eq!(numbers, [9]);
            }

            #[test]
            fn parameters_may_be_patterns() {
                struct Point { x: u8, y: u8 }
                #[track_resources]
                $($async)? fn sum<const N: usize, F: Fn(u8) -> u8>(
                    mut total: u8,
                    (ref mut a, mut b): (u8, u8),
                    &Point { x, y: renamed }: &Point,
                    whole @ [first, ..]: [u8; 2],
                    (Ok(either) | Err(either)): Result<u8, u8>,
                    #[cfg(false)] absent: Missing,
                    #[expect(unused_variables)] spare: [(); N],
                    r#fn: F,
                ) -> u8 where [(); N]: Copy {
                    *a += 1;
                    b += 1;
                    total += *a + b + x + renamed + first + whole[1] + either;
                    r#fn(total)
                }
                let point = Point { x: 4, y: 5 };
                let call = || $run(sum(1, (2, 3), &point, [6, 7], Err(8), [()], |sum| 2 * sum));
                assert_eq!(paths(|| assert_eq!(call(), 76)), ["sum"]);
            }

            #[test]
            fn every_kind_of_self_is_accepted() {
                struct Counter(u8);
                impl Counter {
                    #[track_resources]
                    $($async)? fn new() -> Self { Self(0) }
                    #[track_resources]
                    $($async)? fn shared(&self) -> &u8 { &self.0 }
                    #[track_resources]
                    $($async)? fn unique(&mut self) -> &mut u8 { &mut self.0 }
                    #[track_resources]
                    $($async)? fn owned(mut self) -> Self { self.0 += 1; self }
                    #[track_resources]
                    $($async)? fn pinned(mut self: Pin<&mut Self>) { self.0 += 1; }
                    #[track_resources]
                    $($async)? fn boxed(self: Box<Self>) -> Rc<Self> { self.into() }
                    #[track_resources]
                    $($async)? fn counted(self: Rc<Self>) -> Arc<Self> { Arc::new(Self(self.0)) }
                    #[track_resources]
                    $($async)? fn atomic(self: &Arc<Self>) -> u8 { self.0 }
                }
                let paths = paths(|| {
                    let mut counter = $run($run(Counter::new()).owned());
                    *$run(counter.unique()) += 1;
                    $run(Pin::new(&mut counter).pinned());
                    let counter = $run($run(Box::new(counter).boxed()).counted());
                    assert_eq!((*$run(counter.shared()), $run(counter.atomic())), (3, 3));
                });
                assert_eq!(paths.len(), 8);
            }

            #[test]
            fn default_and_implemented_trait_methods_are_measured() {
                trait Model {
                    $($async)? fn width(&self) -> u8;
                    #[track_resources]
                    $($async)? fn forward(&self, input: impl Into<u8>) -> u8 {
                        $run(self.width()) * input.into()
                    }
                }
                impl Model for () {
                    #[track_resources]
                    $($async)? fn width(&self) -> u8 { 3 }
                }
                assert_eq!(paths(|| assert_eq!($run(().forward(2)), 6)), ["forward/width", "forward"]);
            }

            #[test]
            #[allow(unsafe_code)]
            fn an_unsafe_function_keeps_its_unsafe_body() {
                #[track_resources]
                #[allow(unsafe_op_in_unsafe_fn)]
                $($async)? unsafe fn read(pointer: *const u8) -> u8 { *pointer }

                let byte = 5;
                // SAFETY: the pointer is to a live byte.
                let call = || $run(unsafe { read(&raw const byte) });
                assert_eq!(paths(|| assert_eq!(call(), 5)), ["read"]);
            }

            #[test]
            #[deny(unused_variables, non_snake_case, unused_doc_comments)]
            fn attributes_before_after_and_inside_still_apply() {
                /// Before.
                #[expect(non_snake_case)]
                #[track_resources]
                #[must_use]
                /// After.
                $($async)? fn Loud(unused: u8) -> u8 {
                    //! Inside.
                    #![expect(unused_variables)]
                    const ANSWER: u8 = 42;
                    ANSWER
                }
                assert_eq!(paths(|| assert_eq!($run(Loud(0)), 42)), ["Loud"]);
            }
        }
    };
}

fn identity<T>(value: T) -> T {
    value
}

sync_and_async!(plain, identity,);
sync_and_async!(asynchronous, block_on, async);

#[test]
fn track_caller_still_sees_the_caller() {
    #[track_resources]
    #[track_caller]
    fn line_of_call() -> u32 {
        Location::caller().line()
    }
    assert_eq!(paths(|| assert_eq!(line_of_call(), line!())), ["line_of_call"]);
}

#[test]
#[allow(unsafe_code)]
fn a_foreign_abi_is_kept() {
    #[track_resources]
    unsafe extern "C" fn double(number: i32) -> i32 {
        2 * number
    }
    let pointer: unsafe extern "C" fn(i32) -> i32 = double;
    // SAFETY: the function asks nothing of its caller.
    let call = || unsafe { pointer(4) };
    assert_eq!(paths(|| assert_eq!(call(), 8)), ["double"]);
}

#[test]
fn a_body_that_ends_in_punctuation_is_not_taken_for_unfinished() {
    #[track_resources]
    fn range() -> std::ops::RangeFrom<u8> {
        1..
    }
    #[track_resources]
    fn question() -> Option<u8> {
        Some(Some(1))?
    }
    #[track_resources]
    fn turbofish() -> Option<u8> {
        None::<u8>
    }
    let paths = paths(|| assert_eq!((range(), question(), turbofish()), (1.., Some(1), None)));
    assert_eq!(paths, ["range", "question", "turbofish"]);
}

#[test]
fn a_raw_name_is_reported_without_its_prefix() {
    #[track_resources]
    async fn r#loop() {
        pause().await;
    }
    assert_eq!(paths(|| block_on(r#loop())), ["loop"]);
}
