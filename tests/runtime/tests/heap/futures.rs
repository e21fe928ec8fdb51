//! Async scopes on real tokio.

use std::future::pending;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Waker};
use std::thread;

use memtrace::layer::Collector;
use memtrace::{Outcome, Report, resource_scope, track_resources};
use runtime_tests::{MIB, assert_mib, block};
use test_support::{collect, isolated, only};
use tokio::runtime::Builder;
use tokio::sync::{Barrier, oneshot};
use tokio::task::yield_now;
use tracing_subscriber::prelude::*;

fn on_one_thread(work: impl Future<Output = ()>) -> Vec<Report> {
    collect(|| Builder::new_current_thread().build().unwrap().block_on(work))
}

/// Needs a process of its own, for the global subscriber.
fn on_workers(work: impl Future<Output = ()>) -> Vec<Report> {
    let collector = Collector::new();
    tracing_subscriber::registry().with(collector.clone()).init();
    Builder::new_multi_thread().worker_threads(3).build().unwrap().block_on(work);
    collector.reports()
}

async fn hold(name: &str, mib: i64) {
    resource_scope!(name, async {
        let _held = block(mib * MIB);
        yield_now().await;
        resource_scope!("inner", async {
            let _more = block(MIB);
            yield_now().await;
        })
        .await;
    })
    .await;
}

#[test]
fn a_task_keeps_its_peak_when_it_moves_to_another_worker() {
    #[track_resources]
    async fn mover(holding: oneshot::Sender<()>, spiked: oneshot::Receiver<()>) {
        let _first = block(30 * MIB);
        let began_on = thread::current().id();
        holding.send(()).unwrap();
        spiked.await.unwrap();
        while thread::current().id() == began_on {
            // Hands this worker's queue to another thread.
            tokio::task::block_in_place(|| thread::sleep(std::time::Duration::from_millis(1)));
            yield_now().await;
        }
        let _second = block(20 * MIB);
    }

    isolated(|| {
        let reports = on_workers(async {
            let ((holding, held), (spike, spiked)) = (oneshot::channel(), oneshot::channel());
            let mover = tokio::spawn(mover(holding, spiked));
            tokio::spawn(resource_scope!("spiker", async {
                held.await.unwrap();
                drop(block(100 * MIB));
                spike.send(()).unwrap();
            }))
            .await
            .unwrap();
            mover.await.unwrap();
        });
        assert_mib(only(&reports, "mover").heap_peak_delta_bytes, 50);
        assert_mib(only(&reports, "spiker").heap_peak_delta_bytes, 100);
    });
}

#[test]
fn joined_futures_keep_their_own_paths_and_add_up_in_their_parent() {
    let reports = on_one_thread(async {
        resource_scope!("both", async { tokio::join!(hold("a", 10), hold("b", 20)) }).await;
    });
    assert_mib(only(&reports, "both/a").heap_peak_delta_bytes, 11);
    assert_mib(only(&reports, "both/b").heap_peak_delta_bytes, 21);
    assert_mib(only(&reports, "both/b/inner").heap_peak_delta_bytes, 1);
    assert_mib(only(&reports, "both").heap_peak_delta_bytes, 32);
    assert_eq!(only(&reports, "both/a").parent, Some(only(&reports, "both").id));
}

#[test]
fn many_tasks_on_many_workers_each_keep_their_own_figures() {
    isolated(|| {
        let reports = on_workers(async {
            let all_hold = Arc::new(Barrier::new(40));
            let task = |mib: i64| {
                let all_hold = Arc::clone(&all_hold);
                tokio::spawn(resource_scope!(format!("task{mib}"), async move {
                    let _held = block(mib * MIB);
                    all_hold.wait().await;
                    hold("then", 1).await;
                }))
            };
            for task in (0..40).map(task).collect::<Vec<_>>() {
                task.await.unwrap();
            }
        });
        for mib in 0..40 {
            assert_mib(only(&reports, &format!("task{mib}")).heap_peak_delta_bytes, mib + 2);
            assert_mib(only(&reports, &format!("task{mib}/then/inner")).heap_delta_bytes, 0);
        }
    });
}

#[track_resources]
async fn never_done() {
    let _held = [block(7 * MIB), block(100)];
    pending::<()>().await;
}

#[test]
fn the_loser_of_a_select_is_cancelled_with_its_frees_counted() {
    let reports = on_one_thread(async {
        tokio::select! {
            biased;
            () = never_done() => unreachable!(),
            () = hold("winner", 2) => {}
        }
    });
    let loser = only(&reports, "never_done");
    assert_eq!((loser.outcome, loser.heap_delta_bytes), (Some(Outcome::Cancelled), Some(0)));
    assert_eq!(loser.heap_peak_delta_bytes, Some((7 << 20) + 100));
    assert_eq!(only(&reports, "winner").outcome, None);
}

#[test]
fn an_aborted_task_is_cancelled_and_a_panicking_one_panicked() {
    isolated(|| {
        let reports = on_workers(async {
            let (started, has_started) = oneshot::channel();
            let task = tokio::spawn(resource_scope!("aborted", async {
                started.send(()).unwrap();
                never_done().await;
            }));
            has_started.await.unwrap();
            task.abort();
            assert!(task.await.unwrap_err().is_cancelled());

            let task = tokio::spawn(resource_scope!("panicking", async { panic!("as planned") }));
            assert!(task.await.unwrap_err().is_panic());
        });
        let outcomes: Vec<_> =
            reports.iter().map(|report| (&*report.path, report.outcome)).collect();
        let (cancelled, panicked) = (Some(Outcome::Cancelled), Some(Outcome::Panicked));
        assert_eq!(
            outcomes,
            [("aborted/never_done", cancelled), ("aborted", cancelled), ("panicking", panicked)]
        );
    });
}

#[test]
fn a_suspended_future_is_not_current_and_a_poll_counts_for_the_poller_too() {
    let reports = collect(|| {
        let mut future = pin!(never_done());
        resource_scope!("poller", {
            assert!(future.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
        });
        resource_scope!("between", { drop(block(50 * MIB)) });
    });
    assert_eq!(only(&reports, "poller").heap_delta_bytes, Some(7 * MIB + 100));
    assert_mib(only(&reports, "between").heap_peak_delta_bytes, 50);
    assert_mib(only(&reports, "poller/never_done").heap_peak_delta_bytes, 7);
}
