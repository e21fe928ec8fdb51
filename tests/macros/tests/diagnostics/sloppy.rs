//! Code with much to warn of.

#![warn(clippy::pedantic, missing_docs)]

use std::future::{Future, ready};

#[cfg(feature = "tracked")]
use memtrace::resource_scope;

#[cfg(not(feature = "tracked"))]
macro_rules! resource_scope {
    ($name:expr, $block:expr) => { $block };
}

#[cfg_attr(feature = "tracked", memtrace::track_resources)]
fn never_called() {}

#[cfg_attr(feature = "tracked", memtrace::track_resources)]
async fn never_called_later() {
    ready(()).await
}

#[cfg_attr(feature = "tracked", memtrace::track_resources)]
fn Function(unused: u8, mut constant: u8, Loud: u8, list: &Vec<u8>, text: String) -> usize {
    let local = 1;
    const LATE: u8 = 2;
    return usize::from(constant + Loud + LATE) + list.len() + text.len();
}

#[cfg_attr(feature = "tracked", memtrace::track_resources)]
async fn Later(unused: u8, mut constant: u8, Loud: u8, (a, b): (u8, u8), list: &Vec<u8>) -> usize {
    let local = ready(1).await;
    const LATE: u8 = 2;
    usize::from(constant + Loud + LATE + a) + list.len()
}

#[cfg_attr(feature = "tracked", memtrace::track_resources)]
async fn unreachable() -> u8 {
    ready(1);
    return ready(1).await;
    2
}

#[cfg_attr(feature = "tracked", memtrace::track_resources)]
fn returned(unused: u8) -> impl Future<Output = ()> {
    let mut constant = 1;
    async move {
        let local = ready(constant).await;
    }
}

struct Model;

impl Model {
    #[cfg_attr(feature = "tracked", memtrace::track_resources)]
    fn ignores_self(&self) -> Option<u8> {
        Some(1)
    }

    #[cfg_attr(feature = "tracked", memtrace::track_resources)]
    async fn needless_mut(mut self) -> Self {
        ready(self).await
    }
}

fn main() {
    Function(1, 2, 3, &Vec::new(), String::new());
    Later(1, 2, 3, (4, 5), &Vec::new());
    drop((unreachable(), returned(1), Model.ignores_self(), Model.needless_mut()));
    resource_scope!("block", {
        let unused = 1;
    });
}
