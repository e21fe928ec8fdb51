//! Layers for your own subscriber. [`builder()`](crate::builder()) puts the usual ones together.
//!
//! A stock `fmt` layer prints every field of a scope's event after its message. To have the
//! one-line form instead, keep memtrace's events from it and add a [`Console`]:
//!
//! ```
//! use memtrace::layer::{Console, Summary};
//! use tracing_subscriber::{filter::filter_fn, fmt, prelude::*};
//!
//! let summary = Summary::new();
//! let others = filter_fn(|event| event.target().split("::").next() != Some("memtrace"));
//! tracing_subscriber::registry()
//!     .with(fmt::layer().with_filter(others))
//!     .with(Console::new())
//!     .with(summary.clone())
//!     .init();
//!
//! memtrace::resource_scope!("work", {});
//! assert_eq!(summary.overview().scopes[0].calls, 1);
//! ```
//!
//! None of them filters: give each the filter that you want for it.

pub(crate) mod background;
mod collector;
mod console;
pub(crate) mod directives;
#[cfg(feature = "metrics")]
mod metrics;
pub(crate) mod out_of_memory;
mod pace;
mod recorder;
mod run;
mod spans;
mod summary;

pub use self::collector::Collector;
pub use self::console::Console;
#[cfg(feature = "metrics")]
pub use self::metrics::Metrics;
pub use self::recorder::Recorder;
pub use self::spans::Spans;
pub use self::summary::Summary;
