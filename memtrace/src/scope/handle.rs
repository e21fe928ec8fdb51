//! Carries a scope to worker threads.

use memtrace_core::base::guard::Unmetered;
use memtrace_core::context::{Enclosing, Joined};

/// A scope that another thread can enter, so that what it allocates counts toward that scope and
/// the scopes around it, and scopes that it opens have the right path.
///
/// ```
/// use memtrace::ScopeHandle;
///
/// #[global_allocator]
/// static ALLOC: memtrace::Allocator = memtrace::Allocator::system();
///
/// fn main() {
///     let ((), report) = memtrace::measure("load", || {
///         let handle = ScopeHandle::current();
///         std::thread::scope(|threads| {
///             threads.spawn(|| {
///                 let _entered = handle.enter();
///                 std::hint::black_box(vec![1_u8; 8 << 20]);
///             });
///         });
///     });
///     assert!(report.heap_peak_delta_bytes >= Some(8 << 20));
/// }
/// ```
///
/// A handle does not keep its scope open: work that comes after the scope has ended is not counted.
/// [`carry`] and [`carry_each`] do the same for a closure.
#[derive(Clone, Debug)]
pub struct ScopeHandle(Option<Enclosing>);

impl std::panic::UnwindSafe for ScopeHandle {}
impl std::panic::RefUnwindSafe for ScopeHandle {}

impl ScopeHandle {
    /// The innermost open scope. Outside any, a handle that does nothing.
    pub fn current() -> Self {
        Self(Unmetered::begin().and_then(|unmetered| Enclosing::here(&unmetered)))
    }

    /// Counts this thread toward the scope until the guard is dropped.
    ///
    /// A thread that is in the scope already, as one of rayon's may be, still counts once. Scopes
    /// of the thread's own that are open go on counting too.
    pub fn enter(&self) -> HandleGuard {
        let join = |calls: &Enclosing| Some(calls.join(&Unmetered::begin()?));
        HandleGuard { _joined: self.0.as_ref().and_then(join) }
    }
}

impl Drop for ScopeHandle {
    /// The last handle frees records that were allocated outside every scope's count.
    fn drop(&mut self) {
        let _unmetered = Unmetered::begin();
        self.0 = None;
    }
}

/// Keeps a thread in a [`ScopeHandle`]'s scope. It is not `Send`.
#[derive(Debug)]
#[must_use = "the thread leaves the scope when this is dropped: bind it, as in `let _entered = ...`"]
pub struct HandleGuard {
    _joined: Option<Joined>,
}

/// Makes `work` count toward the current scope, on whichever thread it runs.
///
/// ```
/// # #[global_allocator]
/// # static ALLOC: memtrace::Allocator = memtrace::Allocator::system();
/// # fn main() {
/// let (_shard, report) = memtrace::measure("load", || {
///     std::thread::spawn(memtrace::carry(|| vec![1_u8; 8 << 20])).join()
/// });
/// assert!(report.heap_delta_bytes >= Some(8 << 20));
/// # }
/// ```
///
/// It fits `tokio::task::spawn_blocking`, `rayon::join` and `rayon::spawn` too.
pub fn carry<R>(work: impl FnOnce() -> R) -> impl FnOnce() -> R {
    let scope = ScopeHandle::current();
    move || {
        let _entered = scope.enter();
        work()
    }
}

/// [`carry`] for a closure that is called on each of many items, as in rayon's
/// `files.par_iter().map(carry_each(decode))`.
pub fn carry_each<T, R>(work: impl Fn(T) -> R) -> impl Fn(T) -> R {
    let scope = ScopeHandle::current();
    move |item| {
        let _entered = scope.enter();
        work(item)
    }
}
