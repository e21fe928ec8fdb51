//! The runtime's lock-free state under every interleaving. These are its own source files, built
//! against loom's atomics in place of `memtrace/src/base/sync.rs`.

#[path = "../../../memtrace/src/meter/heap/account.rs"]
#[expect(dead_code, reason = "only what threads share is checked here")]
mod account;
#[path = "../../../memtrace/src/context/epochs.rs"]
#[expect(dead_code, reason = "only what threads share is checked here")]
mod peaks;

mod base {
    pub(crate) use super::sync;
}

pub(crate) mod sync {
    pub(crate) use loom::sync::atomic::{AtomicBool, AtomicI64, AtomicU64};

    #[derive(Debug, Default)]
    pub(crate) struct Lock<T>(loom::sync::Mutex<T>);

    impl<T> Lock<T> {
        pub(crate) fn lock(&self) -> loom::sync::MutexGuard<'_, T> {
            self.0.lock().unwrap()
        }
    }
}

use std::sync::Arc;

use loom::thread;

use crate::account::{Account, Tally};
use crate::peaks::Watermark;

/// Runs `elsewhere` on another thread while `here` runs on this one.
fn beside<T>(watermark: &Arc<Watermark>, elsewhere: fn(&Watermark), here: impl FnOnce() -> T) -> T {
    let shared = Arc::clone(watermark);
    let other = thread::spawn(move || elsewhere(&shared));
    let result = here();
    other.join().unwrap();
    result
}

fn spike(watermark: &Watermark, bytes: i64) {
    watermark.add(bytes);
    watermark.add(-bytes);
}

#[test]
fn another_scopes_reset_never_loses_a_spike() {
    loom::model(|| {
        let watermark = Arc::new(Watermark::default());
        spike(&watermark, 5);
        let watch = watermark.watch();
        spike(&watermark, 1);
        beside(&watermark, |watermark| drop(watermark.watch()), || spike(&watermark, 100));
        assert_eq!(watch.highest(), 100);
    });
}

#[test]
fn a_peak_read_during_a_reset_is_still_whole() {
    loom::model(|| {
        let watermark = Arc::new(Watermark::default());
        let watch = watermark.watch();
        spike(&watermark, 100);
        assert_eq!(
            beside(&watermark, |watermark| drop(watermark.watch()), || watch.highest()),
            100
        );
    });
}

#[test]
fn a_scope_sees_what_is_held_as_it_opens_and_no_older_spike() {
    loom::model(|| {
        let watermark = Arc::new(Watermark::default());
        spike(&watermark, 100);
        let watch = beside(&watermark, |watermark| watermark.add(30), || watermark.watch());
        watermark.add(-30);
        assert_eq!(watch.highest(), 30);
    });
}

#[test]
fn a_watch_that_saw_a_spike_is_never_taken_for_fresh() {
    loom::model(|| {
        let watermark = Arc::new(Watermark::default());
        let watch = watermark.watch();
        spike(&watermark, 100);
        assert!(!beside(&watermark, |watermark| drop(watermark.watch()), || watch.is_fresh()));
    });
}

#[test]
fn workers_add_to_an_account_without_losing_a_byte() {
    loom::model(|| {
        let account = Account::new(Tally::allocation(1));
        let workers = [40, 20].map(|bytes| {
            let account = Arc::clone(&account);
            thread::spawn(move || account.add(Tally::allocation(bytes)))
        });
        for worker in workers {
            worker.join().unwrap();
        }
        account.add(Tally::free(60));
        assert_eq!(account.close(), Tally { net: 1, peak: 61, allocs: 3 });
    });
}

#[test]
fn an_account_closed_under_a_late_worker_is_consistent() {
    loom::model(|| {
        let account = Account::new(Tally::ZERO);
        let shared = Arc::clone(&account);
        let worker = thread::spawn(move || shared.add(Tally::allocation(40)));
        let Tally { net, peak, .. } = account.close();
        worker.join().unwrap();
        assert!([0, 40].contains(&net) && (net..=40).contains(&peak), "{net}, {peak}");
    });
}
