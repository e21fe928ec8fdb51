//! Scopes that are futures.

use std::pin::Pin;
use std::task::{Context, Poll};

use pin_project_lite::pin_project;

use super::call::Call;
use super::entry::Prepared;
use memtrace_core::base::guard::Unmetered;
use memtrace_format::report::Outcome;

pin_project! {
    /// A future that is a scope from its first poll until it finishes or is dropped. The scope is
    /// current only during a poll or the drop, so tasks that interleave keep their own figures.
    #[derive(Debug)]
    #[must_use = "futures do nothing unless you `.await` or poll them"]
    pub struct Scoped<F> {
        // An `Option`, so that it can be dropped in place while the scope is current.
        #[pin]
        future: Option<F>,
        call: Option<Box<Call>>,
    }

    impl<F> PinnedDrop for Scoped<F> {
        fn drop(this: Pin<&mut Self>) {
            let mut this = this.project();
            if this.call.is_some() {
                let mut turn = Turn::for_drop(this.call);
                this.future.set(None);
                turn.next = Next::Close(Some(Outcome::Cancelled));
            }
        }
    }
}

// Wrapping a future must not take away the marker traits that it had.
impl<F: std::panic::UnwindSafe> std::panic::UnwindSafe for Scoped<F> {}
impl<F: std::panic::RefUnwindSafe> std::panic::RefUnwindSafe for Scoped<F> {}
impl std::panic::UnwindSafe for Prepared {}
impl std::panic::RefUnwindSafe for Prepared {}

impl Prepared {
    /// Makes `future` the call. If it is never polled, there was no call.
    #[inline]
    pub fn wrap<F: Future>(self, future: F) -> Scoped<F> {
        Scoped { future: Some(future), call: self.0 }
    }
}

impl<F: Future> Future for Scoped<F> {
    type Output = F::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        // Only the drop takes it.
        let Some(future) = this.future.as_pin_mut() else { return Poll::Pending };
        if this.call.is_none() {
            return future.poll(context);
        }
        let mut turn = Turn::for_poll(this.call);
        let poll = future.poll(context);
        turn.next = if poll.is_ready() { Next::Close(None) } else { Next::StayOpen };
        poll
    }
}

/// One poll or drop of the inner future, with its scope current.
struct Turn<'a> {
    call: &'a mut Option<Box<Call>>,
    next: Next,
}

enum Next {
    StayOpen,
    Close(Option<Outcome>),
}

impl<'a> Turn<'a> {
    fn for_poll(call: &'a mut Option<Box<Call>>) -> Self {
        if let (Some(call), Some(unmetered)) = (call.as_mut(), Unmetered::begin()) {
            if call.is_open { call.resume(&unmetered) } else { call.open_future(&unmetered) }
        }
        Self::begun(call)
    }

    fn for_drop(call: &'a mut Option<Box<Call>>) -> Self {
        if let (Some(call), Some(unmetered)) = (call.as_mut(), Unmetered::begin()) {
            call.resume(&unmetered);
        }
        Self::begun(call)
    }

    /// A turn that does not get to say otherwise has been cut short by a panic.
    fn begun(call: &'a mut Option<Box<Call>>) -> Self {
        Self { call, next: Next::Close(Some(Outcome::Panicked)) }
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let Next::Close(outcome) = self.next else {
            if let (Some(call), Some(unmetered)) = (self.call.as_mut(), Unmetered::begin()) {
                call.suspend(&unmetered);
            }
            return;
        };
        match self.call.take() {
            Some(call) if call.is_open => call.end_with(outcome, None),
            // It was never polled, and is freed as it was allocated: outside every scope's count.
            unopened => {
                let _unmetered = Unmetered::begin();
                drop(unopened);
            }
        }
    }
}
