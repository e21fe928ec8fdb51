//! Annotated code behaves as it did without the macros. Each case runs in two editions.

mod drop_order;
mod exits;
mod futures;
mod hygiene;
mod signatures;

use std::future::Future;
use std::pin::pin;
use std::task::{Context, Poll, Waker};

/// The paths of the scopes that `work` reports, in the order that they end.
fn paths(work: impl FnOnce()) -> Vec<String> {
    test_support::collect(work).iter().map(|report| report.path.to_string()).collect()
}

fn block_on<F: Future>(future: F) -> F::Output {
    let mut future = pin!(future);
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            return output;
        }
    }
}

/// Drops `future` at its first suspension.
fn cancel(future: impl Future) {
    assert!(pin!(future).poll(&mut Context::from_waker(Waker::noop())).is_pending());
}

/// Suspends once.
async fn pause() {
    let mut paused = false;
    std::future::poll_fn(|context| {
        context.waker().wake_by_ref();
        if std::mem::replace(&mut paused, true) { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
}
