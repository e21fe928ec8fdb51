//! The runtime's lock-free state under every interleaving. These are its own source files, built
//! against loom's atomics in place of `memtrace/src/base/sync.rs`.

#[path = "../../../memtrace-core/src/context/account.rs"]
#[expect(dead_code, reason = "only what threads share is checked here")]
mod account;
#[path = "../../../memtrace-core/src/context/epochs.rs"]
#[expect(dead_code, reason = "only what threads share is checked here")]
mod epochs;
#[path = "../../../memtrace-core/src/context/tally.rs"]
#[expect(dead_code, reason = "only what threads share is checked here")]
mod tally;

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

use crate::account::Account;
use crate::epochs::Watermark;
use crate::tally::{Tallies, Tally};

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

fn allocation(bytes: u64) -> Tallies {
    Tallies::of_heap(Tally::allocation(bytes))
}

#[test]
fn workers_post_to_an_account_without_losing_a_byte() {
    loom::model(|| {
        let account = Arc::new(Account::default());
        let workers = [40, 20].map(|bytes| {
            let account = Arc::clone(&account);
            thread::spawn(move || account.post(allocation(bytes)))
        });
        let mut own = allocation(1).then(account.collect());
        for worker in workers {
            worker.join().unwrap();
        }
        own.append(account.collect());
        own.append(Tallies::of_heap(Tally::free(60)));
        assert_eq!(own.then(account.close()).heap, Tally { net: 1, peak: 61, allocs: 3 });
    });
}

#[test]
fn an_account_closed_under_a_late_worker_is_consistent() {
    loom::model(|| {
        let account = Arc::new(Account::default());
        let shared = Arc::clone(&account);
        let worker = thread::spawn(move || shared.post(allocation(40)));
        let tallies = account.close();
        worker.join().unwrap();
        assert!([Tallies::ZERO, allocation(40)].contains(&tallies), "{tallies:?}");
    });
}

#[test]
fn a_post_to_a_future_that_is_being_resumed_is_collected_or_names_its_new_home() {
    loom::model(|| {
        let account = Arc::new(Account::default());
        let shared = Arc::clone(&account);
        let worker = thread::spawn(move || shared.post(allocation(40)));
        account.set_home(7);
        let collected = account.collect();
        let home_to_tell = worker.join().unwrap();
        assert!(collected == allocation(40) || home_to_tell == 7);
    });
}
