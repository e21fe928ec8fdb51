//! Code with nothing to warn of. Under `forbid`, even an `#[allow]` in an expansion is an error.

#![no_std]
#![deny(warnings)]
#![forbid(unsafe_code, unused_braces, unused_parens, unused_qualifications)]
#![forbid(let_underscore_drop, trivial_casts, unused_mut, unused_results, unused_variables)]
#![warn(clippy::pedantic)]

extern crate std;

use core::convert::Infallible;
use core::fmt::Display;
use core::future::{Future, ready};
use std::boxed::Box;
use std::string::String;

#[cfg(feature = "tracked")]
use memtrace::resource_scope;

#[cfg(not(feature = "tracked"))]
macro_rules! resource_scope {
    ($name:expr, $($option:ident($($list:tt)*),)* { $($block:tt)* }) => {{ $($block)* }};
    ($name:expr, $future:expr) => { $future };
}

#[cfg_attr(feature = "tracked", memtrace::track_resources)]
fn empty() {}

#[cfg_attr(feature = "tracked", memtrace::track_resources(fields(x, y = %x + 1), device = 0))]
fn one_line(x: u8) -> u8 { x }

#[cfg_attr(feature = "tracked", memtrace::track_resources(budget(heap = "1 GB", time = "60 s")))]
fn items_first() -> u8 {
    use core::cmp::max;
    macro_rules! one { () => { 1 }; }
    const TWO: u8 = 2;
    fn three() -> u8 { 3 }
    max(one!() + TWO, three())
}

#[cfg_attr(feature = "tracked", memtrace::track_resources)]
async fn one_line_later(x: u8) -> u8 { ready(x).await }

#[cfg_attr(feature = "tracked", memtrace::track_resources(fields(a, text)))]
async fn arguments((a, mut b): (u8, u8), mut text: String, _: u8, _unused: u8) -> impl Display {
    b += ready(a).await;
    text.push(b.into());
    text
}

struct Point { x: u8 }

#[cfg_attr(feature = "tracked", memtrace::track_resources(fields(x)))]
async fn shorthand(Point { x }: Point) -> u8 { ready(x).await }

#[cfg_attr(feature = "tracked", memtrace::track_resources)]
#[allow(clippy::unused_async)]
async fn empty_later() {}

#[cfg_attr(feature = "tracked", memtrace::track_resources)]
async fn forever() -> ! {
    loop { ready(()).await; }
}

#[cfg_attr(feature = "tracked", memtrace::track_resources)]
async fn uninhabited() -> Infallible {
    forever().await
}

#[cfg_attr(feature = "tracked", memtrace::track_resources)]
async fn only_a_branch(x: bool) {
    if x { ready(()).await; }
}

#[cfg_attr(feature = "tracked", memtrace::track_resources)]
fn returned(x: u8) -> impl Future<Output = u8> {
    let y = x + 1;
    async move { ready(y).await }
}

#[async_trait::async_trait]
trait Service {
    #[cfg_attr(feature = "tracked", memtrace::track_resources(fields(a)))]
    async fn call(&self, (a, b): (u8, u8)) -> u8 { ready(a + b).await }
}

impl Service for () {}

fn main() {
    empty();
    let x = resource_scope!("block", fields(sum = 1 + 2), { one_line(items_first()) });
    resource_scope!("statement", { empty() });
    drop(resource_scope!("future", async { one_line_later(x).await }));
    drop((arguments((x, x), String::new(), x, x), uninhabited(), only_a_branch(true)));
    drop((returned(x), ().call((x, x)), shorthand(Point { x }), empty_later()));
}
