//! Setting up: from the environment, or in code.

mod builder;
mod guard;
mod printing;

pub use self::builder::Builder;
pub use self::guard::InitGuard;

/// Installs a global subscriber with a console and a summary, a recorder if `MEMTRACE_RECORD` is
/// set, and scopes for the spans in `MEMTRACE_SPANS`. Dropping the guard prints the summary, and
/// so does an exit or a fatal signal that comes first.
///
/// ```
/// let _memtrace = memtrace::init();
/// memtrace::resource_scope!("load", { /* ... */ });
/// ```
///
/// The console prints other crates' `tracing` events too. `RUST_LOG` filters the console and
/// nothing else; it takes levels and targets, as in `warn,my_crate=debug`, and is `info` by default.
///
/// If there is a global subscriber already, this warns and does nothing. Add the layer from
/// [`Builder::build`] to that one instead.
pub fn init() -> InitGuard {
    builder().init()
}

/// Sets memtrace up in code. What is not set comes from the environment, as for [`init()`].
///
/// ```
/// # let directory = tempfile::tempdir()?;
/// let _memtrace = memtrace::builder()
///     .console("warn")
///     .record(directory.path().join("run.jsonl"))
///     .spans(memtrace::layer::Spans::new("candle_transformers"))
///     .init();
/// # Ok::<(), std::io::Error>(())
/// ```
pub fn builder() -> Builder {
    Builder::default()
}
