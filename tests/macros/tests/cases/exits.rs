//! However a scope is left, it reports once, with the right outcome.

use std::num::ParseIntError;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use memtrace::{Outcome, resource_scope, track_resources};
use test_support::collect;

use super::{block_on, cancel, paths, pause};

fn outcomes(work: impl FnOnce()) -> Vec<Option<Outcome>> {
    let reports = collect(|| drop(catch_unwind(AssertUnwindSafe(work))));
    reports.iter().map(|report| report.outcome).collect()
}

type Parsed = Result<u8, ParseIntError>;

macro_rules! leave_as_told {
    ($text:ident) => {
        match $text {
            "return" => return Ok(0),
            "panic" => resume_unwind(Box::new(())),
            _ => Ok($text.parse::<u8>()? + 1),
        }
    };
}

fn assert_every_exit_reports_once(function: impl Fn(&str) -> Parsed) {
    for (text, expected) in [("7", Some(8)), ("return", Some(0)), ("not a number", None)] {
        let mut returned = None;
        assert_eq!(outcomes(|| returned = Some(function(text).ok())), [None], "{text}");
        assert_eq!(returned, Some(expected), "{text}");
    }
    assert_eq!(outcomes(|| drop(function("panic"))), [Some(Outcome::Panicked)]);
}

#[test]
fn a_function_reports_once_on_every_exit() {
    #[track_resources]
    fn parse(text: &str) -> Parsed {
        leave_as_told!(text)
    }
    assert_every_exit_reports_once(parse);
}

#[test]
fn an_async_function_reports_once_on_every_exit() {
    #[track_resources]
    async fn parse(text: &str) -> Parsed {
        pause().await;
        leave_as_told!(text)
    }
    assert_every_exit_reports_once(|text| block_on(parse(text)));
}

#[test]
fn return_and_question_mark_in_a_block_leave_the_outer_function() {
    fn parse(text: &str) -> Parsed {
        let parsed: Parsed = resource_scope!("parse", { leave_as_told!(text) });
        assert_eq!(text, "7", "only the ordinary exit gets here");
        parsed
    }
    assert_every_exit_reports_once(parse);
}

#[test]
fn a_guard_reports_once_on_every_exit() {
    assert_every_exit_reports_once(|text| {
        let _scope = resource_scope!("parse");
        leave_as_told!(text)
    });
}

#[test]
fn an_async_block_reports_once_on_every_exit() {
    assert_every_exit_reports_once(|text| {
        block_on(resource_scope!("parse", async {
            pause().await;
            leave_as_told!(text)
        }))
    });
}

#[test]
fn break_and_continue_in_a_block_reach_the_outer_loop() {
    let mut finished = Vec::new();
    let outcomes = outcomes(|| {
        'epochs: for _ in 0..9 {
            for step in 0..9 {
                resource_scope!("step", {
                    match step {
                        1 => continue,
                        3 if finished.len() == 2 => break,
                        3 => break 'epochs,
                        _ => {}
                    }
                });
                finished.push(step);
            }
        }
    });
    assert_eq!(finished, [0, 2, 0, 2]);
    assert_eq!(outcomes, [None; 8]);
}

#[track_resources]
async fn wait() {
    pause().await;
}

#[test]
fn a_future_dropped_half_way_is_cancelled() {
    assert_eq!(outcomes(|| cancel(wait())), [Some(Outcome::Cancelled)]);
    let block = || resource_scope!("wait", async { pause().await });
    assert_eq!(outcomes(|| cancel(block())), [Some(Outcome::Cancelled)]);
}

#[test]
fn a_future_that_is_never_polled_reports_nothing() {
    assert_eq!(outcomes(|| drop(wait())), []);
    assert_eq!(outcomes(|| drop(resource_scope!("wait", async { pause().await }))), []);
}

#[test]
fn a_guard_ends_where_it_is_dropped() {
    let paths = paths(|| {
        let first = resource_scope!("first");
        resource_scope!("inside", {});
        drop(first);
        resource_scope!("after", {});
    });
    assert_eq!(paths, ["first/inside", "first", "after"]);
}
