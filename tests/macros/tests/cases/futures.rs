//! A future is measured while it runs, however it is spelled, and keeps its size and its traits.

use std::cell::Cell;
use std::future::{Future, ready};
use std::pin::Pin;
use std::rc::Rc;

use async_trait::async_trait;
use memtrace::{resource_scope, track_resources};
use test_support::{collect, only};

use super::{block_on, paths, pause};

type Boxed<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// Work that is a child of the scope only if the scope covers the future's polls.
async fn work() {
    pause().await;
    resource_scope!("work", {});
}

#[async_trait]
trait Service {
    async fn call(&self, id: u8, size: (u8, u8), borrowed: &(u8, u8)) -> Box<dyn ToString>;

    #[track_resources]
    async fn provided(&mut self) {
        work().await;
    }
}

struct Server {
    port: u16,
}

#[async_trait]
impl Service for Server {
    #[track_resources(fields(id, rows, low, port = self.port))]
    async fn call(
        &self,
        mut id: u8,
        (rows, cols): (u8, u8),
        &(low, _): &(u8, u8),
    ) -> Box<dyn ToString> {
        work().await;
        id += rows * cols + low;
        Box::new(id)
    }
}

#[test]
fn an_async_trait_method_is_measured_and_its_fields_see_its_arguments() {
    let server: &dyn Service = &Server { port: 80 };
    let reports =
        collect(|| assert_eq!(block_on(server.call(1, (2, 3), &(4, 5))).to_string(), "11"));
    only(&reports, "call/work");
    let fields = only(&reports, "call").fields.iter();
    let fields: Vec<_> = fields.map(|(name, value)| format!("{name}={value}")).collect();
    assert_eq!(fields, ["id=1", "rows=2", "low=4", "port=80"]);
}

#[test]
fn an_async_trait_default_method_is_measured() {
    assert_eq!(paths(|| block_on(Server { port: 0 }.provided())), ["provided/work", "provided"]);
}

#[test]
fn a_returned_async_block_is_measured_and_the_statements_before_it_still_run_at_the_call() {
    #[track_resources]
    fn start(calls: &Cell<u8>) -> impl Future<Output = Result<u8, std::fmt::Error>> + use<> {
        calls.set(calls.get() + 1);
        let seen = calls.get();
        async move {
            work().await;
            std::fmt::write(&mut String::new(), format_args!("{seen}"))?;
            Ok(seen)
        }
    }
    let calls = Cell::new(0);
    let paths = paths(|| {
        let future = start(&calls);
        assert_eq!(calls.get(), 1);
        assert_eq!(block_on(future), Ok(1));
    });
    assert_eq!(paths, ["start/work", "start"]);
}

#[test]
fn every_boxed_future_that_a_function_returns_is_measured() {
    #[track_resources]
    fn fetch(key: u8) -> Boxed<'static, u8> {
        fn nested() -> Boxed<'static, u8> {
            #![expect(clippy::needless_return)]
            return Box::pin(ready(100));
        }
        #[expect(clippy::needless_return)]
        let closure = || -> Boxed<'static, u8> { return Box::pin(ready(10)) };
        match key {
            0 => return Box::pin(ready(0)),
            1 => return ::std::boxed::Box::pin(async move { key }),
            _ => {}
        }
        let from_closure = closure();
        std::boxed::Box::pin(async move { key + from_closure.await + nested().await })
    }
    let paths = paths(|| assert_eq!([0, 1, 2].map(|key| block_on(fetch(key))), [0, 1, 112]));
    assert_eq!(paths, ["fetch"; 3]);
}

#[test]
fn a_future_boxed_by_a_method_is_measured() {
    trait Extension: Future + Send + Sized + 'static {
        fn boxed(self) -> Boxed<'static, Self::Output> {
            Box::pin(self)
        }
    }
    impl<F: Future + Send + 'static> Extension for F {}

    #[track_resources]
    fn start() -> Boxed<'static, ()> {
        async { work().await }.boxed()
    }
    assert_eq!(paths(|| block_on(start())), ["start/work", "start"]);
}

#[test]
fn a_function_that_ends_in_a_closure_or_an_assignment_is_measured_as_a_call() {
    #[track_resources]
    fn factory() -> impl Fn() -> Boxed<'static, ()> {
        || Box::pin(async { work().await })
    }
    #[track_resources]
    #[expect(clippy::semicolon_if_nothing_returned)]
    fn store(slot: &mut Boxed<'static, ()>) {
        *slot = Box::pin(async { work().await })
    }
    let paths = paths(|| {
        let mut future = factory()();
        store(&mut future);
        block_on(future);
    });
    assert_eq!(paths, ["factory", "store", "work"]);
}

#[test]
fn a_block_may_hold_futures_that_await_for_themselves() {
    let paths = paths(|| {
        resource_scope!("outer", {
            async fn function() {
                work().await;
            }
            let closure = async |times: u8| ready(times).await;
            block_on(async move {
                function().await;
                closure(1).await;
            });
        });
    });
    assert_eq!(paths, ["outer/work", "outer"]);
}

#[test]
fn a_future_grows_by_a_constant_for_each_level() {
    async fn leaf() -> u8 {
        let buffer = [1; 1024];
        pause().await;
        std::hint::black_box(buffer)[0]
    }
    macro_rules! sizes {
        ($($outer:ident($inner:ident))*) => {{
            $(#[track_resources] async fn $outer() -> u8 { $inner().await })*
            [size_of_val(&leaf()), $(size_of_val(&$outer())),*]
        }};
    }
    let sizes = sizes!(a(leaf) b(a) c(b) d(c) e(d) f(e) g(f) h(g) i(h) j(i));
    assert!(sizes.windows(2).all(|pair| pair[1] - pair[0] <= 64), "{sizes:?}");
}

#[test]
fn a_future_that_was_send_and_sync_still_is() {
    fn send<F: Future + Send>(future: F) -> F {
        future
    }
    fn sync<F: Future + Sync>(future: F) -> F {
        future
    }
    // The argument is not `Sync`, the field and the output are not `Send`.
    #[track_resources(fields(count = ?Rc::new(count.get())))]
    async fn function(count: Cell<u8>) -> Rc<u8> {
        pause().await;
        Rc::new(count.get())
    }
    #[track_resources]
    fn returned() -> impl Future<Output = ()> + Send + Sync {
        async { pause().await }
    }
    let paths = paths(|| {
        block_on(send(function(Cell::new(1))));
        block_on(sync(send(async {
            resource_scope!("block", fields(count = ?Rc::new(1)), async { returned().await }).await;
        })));
    });
    assert_eq!(paths, ["function", "block/returned", "block"]);
}
