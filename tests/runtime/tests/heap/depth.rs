//! Deep nests of scopes, with a large block at each level.

use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};
use std::thread;

use memtrace::{Report, ScopeHandle, track_resources};
use runtime_tests::block;
use test_support::collect;

const DEPTH: i64 = 20_000;
const BLOCK: i64 = 40 << 10;

/// The reports of `work`, innermost first.
fn on_a_deep_stack(work: impl FnOnce() + Send + 'static) -> Vec<Report> {
    let deep = thread::Builder::new().stack_size(256 << 20).spawn(|| collect(work));
    deep.unwrap().join().unwrap()
}

/// Checks that the call `n` levels from the bottom held `n` blocks, and left `kept` of each.
#[track_caller]
fn assert_each_level_saw_those_below(reports: &[Report], kept: i64, slack_a_level: i64) {
    assert_eq!(reports.len(), DEPTH as usize);
    for (report, levels) in reports.iter().zip(1..) {
        let peak = report.heap_peak_delta_bytes.unwrap() as i64;
        assert!((BLOCK * levels..=(BLOCK + slack_a_level) * levels).contains(&peak), "{report:?}");
        assert_eq!(report.heap_delta_bytes, Some(kept * levels));
    }
}

#[test]
fn every_level_of_a_recursion_is_exact() {
    #[track_resources(fast)]
    fn descend(levels: i64) {
        let _held = block(BLOCK);
        if levels > 1 {
            descend(levels - 1);
        }
    }
    assert_each_level_saw_those_below(&on_a_deep_stack(|| descend(DEPTH)), 0, 0);
}

#[test]
fn every_level_is_exact_when_the_blocks_outlive_it_and_handles_are_taken() {
    #[track_resources(fast)]
    fn descend(levels: i64, kept: &mut Vec<Vec<u8>>) {
        let _entered = ScopeHandle::current().enter();
        kept.push(block(BLOCK));
        if levels > 1 {
            descend(levels - 1, kept);
        }
    }
    let reports = on_a_deep_stack(|| descend(DEPTH, &mut Vec::with_capacity(DEPTH as usize)));
    assert_each_level_saw_those_below(&reports, BLOCK, 0);
}

#[test]
fn every_level_of_an_async_recursion_is_exact_across_a_suspension() {
    #[track_resources(fast)]
    async fn descend(levels: i64) {
        let _held = block(BLOCK);
        if levels > 1 {
            return (Box::pin(descend(levels - 1)) as Pin<Box<dyn Future<Output = ()>>>).await;
        }
        let mut polls = [Poll::Pending, Poll::Ready(())].into_iter();
        std::future::poll_fn(|_| polls.next().unwrap()).await;
    }
    let reports = on_a_deep_stack(|| {
        let (mut future, mut context) = (pin!(descend(DEPTH)), Context::from_waker(Waker::noop()));
        while future.as_mut().poll(&mut context).is_pending() {}
    });
    // Each level also holds the box of the next.
    assert_each_level_saw_those_below(&reports, 0, 256);
}
